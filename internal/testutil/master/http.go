package master

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/gogo/protobuf/proto"
)

const protobuf = "application/x-protobuf"

// A Realm holds the secret of each principal that may enter. A nil one is open.
type Realm map[string]string

type principalKey struct{}

// Guard lets only the realm's principals through.
func (realm Realm) Guard(next http.HandlerFunc) http.HandlerFunc {
	if realm == nil {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		principal, secret, _ := r.BasicAuth()
		if want, known := realm[principal]; !known || secret != want {
			w.Header().Set("WWW-Authenticate", `Basic realm="mesos"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r.WithContext(context.WithValue(r.Context(), principalKey{}, principal)))
	}
}

// Serve starts a server on loopback. Its TLS is that of Mesos by default.
func Serve(handler http.Handler, withTLS bool) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // a failed handshake is the client's to report
	if withTLS {
		// Of Mesos's default ciphers Go has only these, and TLS 1.3 is off by default.
		server.TLS = &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA}}
		server.StartTLS()
	} else {
		server.Start()
	}
	return server
}

// ifLeader serves only while the i'th master leads.
func (c *Cluster) ifLeader(i int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		leader := c.leader
		c.mu.Unlock()
		switch leader {
		case i:
			next(w, r)
		case NoLeader:
			http.Error(w, "No leader elected", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Location", "//"+c.Address(leader)+r.URL.RequestURI())
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	}
}

// readCall decodes a request of any of the v1 APIs, or refuses it.
func (c *Cluster) readCall(w http.ResponseWriter, r *http.Request, call proto.Unmarshaler) bool {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return false
	}
	accept := r.Header.Get("Accept")
	switch contentType := r.Header.Get("Content-Type"); {
	case r.Method != http.MethodPost:
		c.refuse(w, http.StatusMethodNotAllowed, "Expecting one of { 'POST' }, but received '"+r.Method+"'")
	case contentType == "":
		c.refuse(w, http.StatusBadRequest, "Expecting 'Content-Type' to be present")
	case contentType != protobuf:
		c.refuse(w, http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of "+protobuf)
	case !strings.Contains(accept, protobuf) || strings.Contains(accept, "json") || strings.Contains(accept, "*"):
		c.refuse(w, http.StatusNotAcceptable, "Expecting 'Accept' to allow only '"+protobuf+"': Mesos answers in JSON wherever it may")
	case call.Unmarshal(body) != nil:
		c.refuse(w, http.StatusBadRequest, "Failed to parse body into Call protobuf")
	default:
		return true
	}
	return false
}

// refuse answers a faulty request. The caller does not hold c.mu.
func (c *Cluster) refuse(w http.ResponseWriter, code int, message string) {
	c.mu.Lock()
	c.addViolation("%d: %s", code, message)
	c.mu.Unlock()
	http.Error(w, message, code)
}

// Respond answers a call in protobuf.
func Respond(w http.ResponseWriter, response proto.Marshaler) {
	body, err := response.Marshal()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", protobuf)
	_, _ = w.Write(body) // the client may have left
}
