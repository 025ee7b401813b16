// Package transport is an HTTP client for Mesos's v1 APIs: calls, errors, TLS
// and RecordIO event streams.
//
// It replaces mesos-go's clients. Those hide the HTTP status, stop at an event
// above 4 MiB, silently repeat a refused call, send credentials to any
// HTTP_PROXY, and follow a redirect for SUBSCRIBE but not for later calls.
package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gogo/protobuf/proto"
)

const (
	// StreamHeader carries the id of a scheduler's subscription.
	StreamHeader = "Mesos-Stream-Id"
	// MaxResponseBytes is the size of the largest response.
	MaxResponseBytes = 256 << 20

	protobuf    = "application/x-protobuf"
	dialTimeout = 5 * time.Second
)

// ErrTimeout means that the server did not answer in time.
var ErrTimeout = errors.New("no answer")

// A Client is safe for concurrent use. It never follows a redirect, so that its
// caller decides where credentials go.
type Client struct {
	Transport *http.Transport
	Scheme    string
	// Timeout bounds each request but Subscribe.
	Timeout time.Duration
	// Token is an executor's. Others authenticate with Principal and Secret.
	Token, Principal, Secret string
}

// NewClient returns a client for remote masters and agents, which uses no proxy.
func NewClient(scheme, principal, secret string) *Client {
	return &Client{Scheme: scheme, Timeout: 15 * time.Second, Principal: principal, Secret: secret, Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     TLSConfig(),
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     30 * time.Second,
	}}
}

// DescribeDenial completes a sentence about a server that has answered 401.
func (c *Client) DescribeDenial() string {
	if c.Secret == "" {
		return "wants credentials; give --principal and --secret-file"
	}
	return fmt.Sprintf("does not accept the principal %q with that secret", c.Principal)
}

// TLSConfig returns Go's secure ciphers, and the only two of Mesos's defaults
// that Go has. Go offers those only on request, since they use RSA key exchange.
func TLSConfig() *tls.Config {
	suites := []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA}
	for _, suite := range tls.CipherSuites() {
		suites = append(suites, suite.ID)
	}
	return &tls.Config{CipherSuites: suites}
}

// A Request is a POST of Call, or a GET if Call is nil.
type Request struct {
	Address, Path string
	Call          proto.Marshaler
	StreamID      string
	// Anonymous leaves out the credentials.
	Anonymous bool
	// JSON asks for the response to a Call in JSON.
	JSON bool
}

// Call makes a call that Mesos answers with 202 and no body.
func (c *Client) Call(ctx context.Context, r Request) error {
	_, err := c.read(ctx, r, http.StatusAccepted)
	return err
}

// Fetch returns the body of the response.
func (c *Client) Fetch(ctx context.Context, r Request) ([]byte, error) {
	return c.read(ctx, r, http.StatusOK)
}

// Query decodes the response, which is in protobuf.
func (c *Client) Query(ctx context.Context, r Request, response proto.Unmarshaler) error {
	data, err := c.Fetch(ctx, r)
	if err != nil {
		return err
	}
	return Unmarshal(data, response)
}

// Stream passes the body of the response to read, so that a long one need not be held whole.
func (c *Client) Stream(ctx context.Context, r Request, read func(body io.Reader) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, ErrTimeout)
	defer cancel()
	response, err := c.do(ctx, r, http.StatusOK)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err = read(response.Body); err == nil {
		// The connection is used again only if the body was read to its end.
		_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	}
	return err
}

// Subscribe returns a stream of records of up to maxBytes, and its id if it has
// one. The stream is closed when ctx ends.
func (c *Client) Subscribe(ctx context.Context, r Request, maxBytes int64) (records *Reader, streamID string, err error) {
	response, err := c.do(ctx, r, http.StatusOK)
	if err != nil {
		return nil, "", err
	}
	context.AfterFunc(ctx, func() { response.Body.Close() })
	return NewReader(response.Body, maxBytes), response.Header.Get(StreamHeader), nil
}

func (c *Client) read(ctx context.Context, r Request, wantStatus int) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, ErrTimeout)
	defer cancel()
	response, err := c.do(ctx, r, wantStatus)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if wantStatus == http.StatusAccepted {
		return nil, nil
	}
	return io.ReadAll(io.LimitReader(response.Body, MaxResponseBytes))
}

func (c *Client) do(ctx context.Context, r Request, wantStatus int) (_ *http.Response, err error) {
	method, body, header := http.MethodGet, []byte(nil), http.Header{}
	if r.Call != nil {
		if body, err = r.Call.Marshal(); err != nil {
			return nil, err
		}
		method, header = http.MethodPost, http.Header{"Content-Type": {protobuf}, "Accept": {protobuf}}
		if r.JSON {
			header.Set("Accept", "application/json")
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Scheme+"://"+r.Address+r.Path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	if r.StreamID != "" {
		header.Set(StreamHeader, r.StreamID)
	}
	switch {
	case r.Anonymous:
	case c.Token != "":
		header.Set("Authorization", "Bearer "+c.Token)
	case c.Secret != "":
		request.SetBasicAuth(c.Principal, c.Secret)
	}
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err
	} else if err != nil || response.StatusCode == wantStatus {
		return response, err
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(io.LimitReader(response.Body, 8<<10)) // the status is enough if this fails
	text := strings.TrimSpace(string(body))
	if _, credentials, sent := strings.Cut(header.Get("Authorization"), " "); sent {
		text = strings.ReplaceAll(text, credentials, "[token]")
	}
	return nil, &StatusError{Code: response.StatusCode, Body: text, Location: response.Header.Get("Location")}
}

// A StatusError is a response with an unexpected status.
type StatusError struct {
	Code int
	// Body never holds the value of the request's Authorization header.
	Body, Location string
}

func (e *StatusError) Error() string {
	status := fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code))
	// An authenticator may quote the secret that it decoded.
	if e.Body == "" || e.Code == http.StatusUnauthorized {
		return status
	}
	return fmt.Sprintf("%s: %.300s", status, strings.Join(strings.Fields(e.Body), " "))
}

// StatusCode returns the code of the StatusError in err, or 0.
func StatusCode(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}
