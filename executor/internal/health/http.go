package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/dewar/dewar/executor/internal/loopback"
)

// maxBody is how much of a response is read. A longer body never matches the
// expected response.
const maxBody = 64 << 10

// endpoint is a URL on loopback.
type endpoint struct {
	client  *http.Client
	request *http.Request
}

func newEndpoint(scheme, host string, port int, path string) (endpoint, error) {
	if err := checkPort(port); err != nil {
		return endpoint{}, err
	}
	request, err := http.NewRequest(http.MethodGet, loopback.URL(scheme, host, port, path), nil)
	if err != nil {
		return endpoint{}, fmt.Errorf("the health check's path is not valid in a URL: %w", err)
	}
	return endpoint{loopback.Client(), request}, nil
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("the health check's port is %d, but must be from 1 to 65535", port)
	}
	return nil
}

// get returns the status and up to maxBody+1 bytes of the body.
func (e endpoint) get(ctx context.Context) (int, []byte, error) {
	response, err := e.client.Do(e.request.WithContext(ctx))
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the caller names the URL
	}
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	return response.StatusCode, body, err
}
