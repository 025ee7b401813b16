package submit

import (
	"bytes"
	"context"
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
	protobuf = "application/x-protobuf"
	// callPatience is how long a master or an agent has to answer.
	callPatience = 15 * time.Second
	dialPatience = 5 * time.Second
	// maxMessageBytes is the size of the largest event or response.
	maxMessageBytes = 256 << 20
)

// A client speaks Mesos's v1 APIs with mesos-go's messages, but not through its
// httpsched. That follows a redirect for SUBSCRIBE alone and sends later calls to
// the master that does not lead; it silently repeats a call that was refused; it
// takes no event over 4 MiB; and it hands the secret to any HTTP_PROXY.
type client struct {
	*http.Client
	scheme            string
	principal, secret string
}

func newClient(p *Plan) *client {
	return &client{
		Client: &http.Client{
			Transport: &http.Transport{
				DialContext:         (&net.Dialer{Timeout: dialPatience}).DialContext,
				TLSHandshakeTimeout: dialPatience,
				IdleConnTimeout:     30 * time.Second,
			},
			// Callers decide where the secret may go.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		scheme:    p.masters.scheme,
		principal: p.cfg.Principal,
		secret:    p.secret,
	}
}

// A refusal is an answer other than success.
type refusal struct {
	code           int
	text, location string
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", r.code, http.StatusText(r.code), r.text), ": ")
}

// codeOf returns the status of a refusal, and 0 for anything else.
func codeOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	return 0
}

// A request is a POST of a call, or a GET if it has none.
type request struct {
	address, path string
	call          proto.Marshaler
	streamID      string
	// anonymous leaves out the credentials.
	anonymous bool
}

// open returns a successful response, which the caller closes.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	method, body := http.MethodGet, []byte(nil)
	if r.call != nil {
		var err error
		if body, err = r.call.Marshal(); err != nil {
			return nil, err
		}
		method = http.MethodPost
	}
	out, err := http.NewRequestWithContext(ctx, method, c.scheme+"://"+r.address+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.call != nil {
		out.Header.Set("Content-Type", protobuf)
		out.Header.Set("Accept", protobuf)
	}
	if r.streamID != "" {
		out.Header.Set(streamHeader, r.streamID)
	}
	if c.secret != "" && !r.anonymous {
		out.SetBasicAuth(c.principal, c.secret)
	}
	response, err := c.Do(out)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return nil, cause.Err // without the URL
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusAccepted {
		return response, nil
	}
	defer response.Body.Close()
	refused := &refusal{code: response.StatusCode, location: response.Header.Get("Location")}
	// An authenticator may quote what it was sent.
	if refused.code != http.StatusUnauthorized {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300)) // the code says enough
		refused.text = strings.Join(strings.Fields(string(text)), " ")
	}
	return nil, refused
}

// exchange returns the whole answer to a request.
func (c *client) exchange(ctx context.Context, r request) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callPatience, errNoAnswer)
	defer cancel()
	response, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
}

var errNoAnswer = errors.New("no answer")

// ask is exchange for an answer in protobuf.
func (c *client) ask(ctx context.Context, r request, answer proto.Unmarshaler) error {
	data, err := c.exchange(ctx, r)
	if err != nil {
		return err
	}
	return unmarshal(data, answer)
}

func unmarshal(data []byte, message proto.Unmarshaler) (err error) {
	defer func() {
		// The generated decoder trusts the lengths of fields that it skips.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged message: %v", cause)
		}
	}()
	return message.Unmarshal(data)
}

// describeDenial says what to do about a 401.
func (c *client) describeDenial() string {
	if c.secret == "" {
		return "wants credentials; give --principal and --secret-file"
	}
	return fmt.Sprintf("does not accept the principal %q with that secret", c.principal)
}
