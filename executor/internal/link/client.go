package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/client"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
)

// bufferBytes is the size of each buffer. Most calls and events fit in it.
const bufferBytes = 1024

// A caller makes single calls to the agent. It is safe for concurrent use.
type caller struct {
	cfg       Config
	tls       *tls.Config
	transport *http.Transport
	client    *httpcli.Client
}

func newCaller(cfg Config) (*caller, error) {
	c := &caller{cfg: cfg}
	if cfg.tls != nil {
		host, _, err := net.SplitHostPort(cfg.endpoint)
		if err != nil {
			return nil, err
		}
		if c.tls, err = cfg.tls.load(host); err != nil {
			return nil, err
		}
	}
	// No proxy, and no timer on an idle connection.
	c.transport = &http.Transport{
		DialContext:         c.dial,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 1,
		ReadBufferSize:      bufferBytes,
		WriteBufferSize:     bufferBytes,
	}
	// The scheme stays http under TLS too, which dial sees to.
	endpoint := url.URL{Scheme: "http", Host: cfg.endpoint, Path: cfg.path, RawPath: cfg.path}
	c.client = httpcli.New(httpcli.Endpoint(endpoint.String()), httpcli.Do(c.transport.RoundTrip), httpcli.HandleResponse(c.handle))
	if cfg.token != nil {
		c.client.With(httpcli.DefaultHeader("Authorization", "Bearer "+*cfg.token))
	}
	return c, nil
}

// call makes a call that has no answer but its acceptance.
func (c *caller) call(ctx context.Context, call *executor.Call) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.callTimeout)
	defer cancel()
	_, err := c.send(ctx, call, client.ResponseClassNoData)
	return err
}

// subscribe returns the stream of events, which lasts as long as ctx.
func (c *caller) subscribe(ctx context.Context, call *executor.Call) (mesos.Response, error) {
	return c.send(ctx, call, client.ResponseClassAuto)
}

func (c *caller) send(ctx context.Context, call *executor.Call, class client.ResponseClass) (mesos.Response, error) {
	call.FrameworkID.Value, call.ExecutorID.Value = c.cfg.FrameworkID, c.cfg.ExecutorID
	return c.client.Send(client.RequestSingleton(call), class, httpcli.Context(ctx))
}

// handle stands in for mesos-go's handler, whose errors hide the status and
// whose reader stops for good at an event above 4 MiB.
func (c *caller) handle(response *http.Response, class client.ResponseClass, err error) (mesos.Response, error) {
	if err != nil {
		return nil, err
	}
	if class != client.ResponseClassNoData && response.StatusCode == http.StatusOK {
		return &httpcli.Response{Closer: response.Body, Decoder: newDecoder(response.Body)}, nil
	}
	defer response.Body.Close()
	if class == client.ResponseClassNoData && response.StatusCode == http.StatusAccepted {
		return nil, nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10)) // The status is enough, if need be.
	reason := strings.TrimSpace(string(body))
	if c.cfg.token != nil {
		reason = strings.ReplaceAll(reason, *c.cfg.token, "[token]")
	}
	return nil, &refusal{response.StatusCode, reason}
}

// A refusal is an HTTP error from the agent.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("the agent answered %d %s: %.300q", r.status, http.StatusText(r.status), r.reason)
	if r.status == http.StatusUnauthorized {
		text += "; check that " + tokenVariable + " reaches the executor"
	}
	return text
}

// finalRefusal returns the refusal in err if asking again would not help. An
// agent that is starting answers 404 until its routes are set up.
func finalRefusal(err error) *refusal {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return nil
	}
	switch r.status {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return nil
	case http.StatusNotImplemented:
		return r
	}
	if r.status >= http.StatusInternalServerError {
		return nil
	}
	return r
}

func (c *caller) dial(ctx context.Context, _, address string) (net.Conn, error) {
	// The transport lets a dial outlive its request.
	ctx, cancel := context.WithTimeout(ctx, c.cfg.callTimeout)
	defer cancel()
	// The agent is on this machine, whose kernel tells us when it dies.
	dialer := &net.Dialer{KeepAlive: -1}
	if c.cfg.socket != "" {
		return dialSocket(ctx, dialer, c.cfg.socket)
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil || c.tls == nil {
		return conn, err
	}
	secure := tls.Client(conn, c.tls)
	if err = secure.HandshakeContext(ctx); err == nil {
		return secure, nil
	}
	conn.Close()
	if c.cfg.tls.downgrade {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return nil, fmt.Errorf("TLS handshake with the agent: %w", err)
}

// dialSocket connects to a Unix socket whose path may be too long for an
// address, as one in a sandbox is.
func dialSocket(ctx context.Context, dialer *net.Dialer, path string) (net.Conn, error) {
	if len(path) < len(syscall.RawSockaddrUnix{}.Path) {
		return dialer.DialContext(ctx, "unix", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	short := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	// An executor starts in its sandbox, and from there needs no /proc.
	if here, err := os.Stat("."); err == nil {
		if there, err := dir.Stat(); err == nil && os.SameFile(here, there) {
			short = "./" + filepath.Base(path)
		}
	}
	conn, err := dialer.DialContext(ctx, "unix", short)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", path, err)
	}
	return conn, nil
}
