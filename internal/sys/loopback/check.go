package loopback

import (
	"context"
	"fmt"
	"net/http"
)

// CheckTCP is Mesos's TCP check: it passes if the address accepts a connection.
func CheckTCP(ctx context.Context, address string) error {
	conn, err := Dial(ctx, address)
	if err == nil {
		conn.Close()
	}
	return err
}

// CheckHTTP is Mesos's HTTP check: it passes if a GET has a status from 200 to 399.
func CheckHTTP(ctx context.Context, url URL) error {
	status, err := Curl(ctx, url)
	if err != nil {
		return fmt.Errorf("%s: %.200w", url, err)
	}
	if status < http.StatusOK || status >= http.StatusBadRequest {
		return fmt.Errorf("Unexpected HTTP response code: %d %s", status, http.StatusText(status)) //nolint:staticcheck // Mesos's words
	}
	return nil
}
