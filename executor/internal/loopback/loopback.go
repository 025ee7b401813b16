// Package loopback talks to a task's own ports, and to nothing else: it uses no
// proxy and no resolver, and follows no redirect that leads off the machine.
package loopback

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
)

// Localhost is dialled as 127.0.0.1, and as ::1 if that fails.
const Localhost = "localhost"

const maxRedirects = 10

// URL returns the address of a path, which may carry a query.
func URL(scheme, host string, port int, path string) string {
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)) + "/" + strings.TrimPrefix(path, "/")
}

// Client returns an HTTP client that keeps no connection between requests.
// A redirect to another machine is returned as the response.
func Client() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return Dial(ctx, address)
			},
			// A task's certificate is for its public name, not for loopback.
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true},
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 256 << 10,
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(addresses(next.URL.Hostname())) == 0 {
				return http.ErrUseLastResponse
			}
			if len(via) > maxRedirects {
				return fmt.Errorf("stopped after %d redirects", maxRedirects)
			}
			return nil
		},
	}
}

// Dial connects to a TCP port of Localhost or of a loopback address.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var firstErr error
	for _, ip := range addresses(host) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip, port))
		if err == nil {
			return conn, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr == nil {
		firstErr = fmt.Errorf("%s is not a loopback address", host)
	}
	return nil, firstErr
}

func addresses(host string) []string {
	if strings.EqualFold(host, Localhost) {
		return []string{"127.0.0.1", "::1"}
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsLoopback() {
		return []string{host}
	}
	return nil
}
