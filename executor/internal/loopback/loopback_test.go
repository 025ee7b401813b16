package loopback

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

// The guards are asked directly, so that a fault in one sends nothing anywhere.
func TestOnlyLoopbackIsAllowed(t *testing.T) {
	for host, allowed := range map[string]bool{
		"localhost": true, "LocalHost": true, "127.0.0.1": true, "127.8.9.1": true, "::1": true,
		"": false, "0.0.0.0": false, "192.0.2.1": false, "localhost.invalid": false, "127.0.0.1.invalid": false,
	} {
		next := &http.Request{URL: &url.URL{Scheme: "http", Host: net.JoinHostPort(host, "80")}}
		refused := errors.Is(Client().CheckRedirect(next, nil), http.ErrUseLastResponse)
		if refused == allowed || len(addresses(host)) > 0 != allowed {
			t.Errorf("%q: want allowed = %v", host, allowed)
		}
	}
	if Client().Transport.(*http.Transport).Proxy != nil {
		t.Error("the client would use a proxy")
	}
}

func TestLocalhostFallsBackToIPv6(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
	server.Start()
	defer server.Close()
	response, err := Client().Get(URL("http", Localhost, listener.Addr().(*net.TCPAddr).Port, "/"))
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
}

func FuzzPathCannotChangeHost(f *testing.F) {
	for _, path := range []string{"/health?full=1", "@other.invalid/", "//other.invalid", "0/x"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if u, err := url.Parse(URL("http", Localhost, 80, path)); err == nil && u.Host != "localhost:80" {
			t.Errorf("%q leads to %s", path, u.Host)
		}
	})
}
