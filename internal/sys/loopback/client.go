// Package loopback talks to a task's own ports, and to nothing else: it uses no
// proxy, and follows no redirect that leads off the machine. It looks up only the
// names that redirects give.
//
// It has its own HTTP client. Health endpoints are often a line of shell, whose
// replies net/http refuses but Thermos or Mesos accepts, and one refused reply can
// end a task. testdata/README.md says how the client is compared with theirs.
package loopback

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"time"
)

// Response is the last reply to a request, after any redirects. A redirect that
// is not followed, such as one that leads off the machine, is the last reply.
type Response struct {
	Status int
	// Body has no ASCII white space at either end.
	Body string
	// Truncated means that Body is only the start of the body.
	Truncated bool
	// Unfollowed is a sentence that says which redirect was not followed, and why.
	Unfollowed string
}

// request is one HTTP request on a connection of its own.
type request struct {
	method string
	url    URL
	// header is the client's own header line.
	header string
	// idleTimeout bounds the connect, and each read and write. 0 means no timeout.
	idleTimeout time.Duration
}

// send makes the request, and calls read with the reply. It closes the
// connection when read returns, or earlier if ctx ends.
func (r request) send(ctx context.Context, read func(*replyReader) error) error {
	dialCtx := ctx
	if r.idleTimeout > 0 {
		var cancel context.CancelFunc
		dialCtx, cancel = context.WithTimeout(ctx, r.idleTimeout)
		defer cancel()
	}
	conn, err := dialAny(dialCtx, r.url.address(), r.url.ips)
	if err != nil {
		return err
	}
	return r.exchange(ctx, conn, read)
}

func (r request) exchange(ctx context.Context, socket net.Conn, read func(*replyReader) error) error {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	var conn net.Conn = lenientConn{socket, r.idleTimeout}
	if r.url.parsed.Scheme == "https" {
		conn = tls.Client(conn, tlsConfig(r.url.parsed.Hostname()))
	}
	_, err := io.WriteString(conn, r.text())
	if err == nil {
		err = read(newReplyReader(conn))
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (r request) text() string {
	text := r.method + " " + r.url.target() + " HTTP/1.1\r\nHost: " + r.url.parsed.Host +
		"\r\nUser-Agent: dewar\r\nConnection: close\r\n" + r.header + "\r\n"
	if r.method == http.MethodPost {
		text += "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 0\r\n"
	}
	return text + "\r\n"
}

// tlsConfig takes any certificate, since a task's is for its public name, and any
// version or cipher that Go has, since nothing secret is sent.
func tlsConfig(host string) *tls.Config {
	config := &tls.Config{ServerName: host, InsecureSkipVerify: true, MinVersion: tls.VersionTLS10, Renegotiation: tls.RenegotiateOnceAsClient}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	return config
}

// lenientConn treats a reset as an ordinary close. A server that replies and
// closes without reading the request resets the connection or not, depending on
// when the request arrives, and the verdict must not depend on that race.
type lenientConn struct {
	net.Conn
	idleTimeout time.Duration
}

func (c lenientConn) Read(p []byte) (int, error) {
	c.extendDeadline()
	n, err := c.Conn.Read(p)
	if isReset(err) {
		err = io.EOF
	}
	return n, err
}

func (c lenientConn) Write(p []byte) (int, error) {
	c.extendDeadline()
	n, err := c.Conn.Write(p)
	if isReset(err) {
		return len(p), nil
	}
	return n, err
}

func (c lenientConn) extendDeadline() {
	if c.idleTimeout > 0 {
		// This fails only on a closed connection, which the next call reports.
		_ = c.SetDeadline(time.Now().Add(c.idleTimeout))
	}
}
