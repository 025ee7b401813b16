package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/mesos/transport"
)

func (l *Link) initClient() (err error) {
	cfg := &l.cfg
	// The scheme is http under TLS too, since dial does the handshake. There is
	// no proxy, and no timer on an idle connection.
	l.client = transport.Client{Scheme: "http", Timeout: cfg.callTimeout, Token: *cfg.token, Transport: &http.Transport{
		DialContext:         l.dial,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 1,
		ReadBufferSize:      transport.BufferBytes,
		WriteBufferSize:     transport.BufferBytes,
	}}
	if cfg.tls != nil {
		host, _, _ := net.SplitHostPort(cfg.endpoint) // FromEnv has checked it
		l.tls, err = cfg.tls.load(host)
	}
	return err
}

// call makes any call but SUBSCRIBE.
func (l *Link) call(call *executor.Call) error {
	return wrapStatus(l.client.Call(l.ctx, l.request(call)))
}

func (l *Link) request(call *executor.Call) transport.Request {
	call.FrameworkID.Value, call.ExecutorID.Value = l.cfg.FrameworkID, l.cfg.ExecutorID
	return transport.Request{Address: l.cfg.endpoint, Path: l.cfg.path, Call: call}
}

// An agentError is an HTTP error from the agent, worded for the executor's log.
type agentError transport.StatusError

func wrapStatus(err error) error {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		return (*agentError)(status)
	}
	return err
}

func (e *agentError) Error() string {
	text := fmt.Sprintf("the agent answered %d %s: %.300q", e.Code, http.StatusText(e.Code), e.Body)
	if e.Code == http.StatusUnauthorized {
		text += "; check that " + tokenVariable + " reaches the executor"
	}
	return text
}

// permanentError returns the agentError in err if a retry would not help. An
// agent that is starting answers 404 until its routes are set up.
func permanentError(err error) *agentError {
	e, ok := errors.AsType[*agentError](err)
	if !ok || e.Code == http.StatusNotFound || e.Code == http.StatusRequestTimeout || e.Code == http.StatusTooManyRequests ||
		e.Code >= http.StatusInternalServerError && e.Code != http.StatusNotImplemented {
		return nil
	}
	return e
}

func (l *Link) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if path := l.cfg.socket; path != "" {
		return (&net.Dialer{Timeout: l.cfg.callTimeout}).DialContext(ctx, "unix", path)
	}
	return l.dialTCP(ctx, address)
}

func (l *Link) dialTCP(ctx context.Context, address string) (net.Conn, error) {
	// The transport lets a dial outlive its request.
	ctx, cancel := context.WithTimeout(ctx, l.cfg.callTimeout)
	defer cancel()
	// The agent is on this machine, whose kernel tells us when it dies.
	dialer := &net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil || l.tls == nil {
		return conn, err
	}
	secure := tls.Client(conn, l.tls)
	if err = secure.HandshakeContext(ctx); err == nil {
		return secure, nil
	}
	conn.Close()
	if l.cfg.tls.downgrade {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return nil, fmt.Errorf("TLS handshake with the agent: %w", err)
}
