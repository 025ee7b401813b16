//go:build mesos && linux

package mesos

import (
	"crypto/x509"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// certificates is one self-signed certificate for loopback and the host on Docker's bridge, with its key.
type certificates struct {
	dir, certFile, keyFile string
	pool                   *x509.CertPool
}

// newCertificates makes an RSA key, which Mesos's default ciphers need.
func newCertificates(t *testing.T) *certificates {
	t.Helper()
	dir := harness.New(t).Dir
	c := &certificates{dir, filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), x509.NewCertPool()}
	output, err := exec.Command(testenv.Program(t, "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1",
		"-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:"+bridgeIP, "-keyout", c.keyFile, "-out", c.certFile).CombinedOutput()
	if err != nil || !c.pool.AppendCertsFromPEM([]byte(testenv.Read(t, c.certFile))) {
		t.Fatalf("openssl made no certificate (%v):\n%s", err, output)
	}
	return c
}

// env turns TLS on in Mesos, with no way round it, and leaves the ciphers alone.
func (c *certificates) env() []string {
	return []string{
		"LIBPROCESS_SSL_ENABLED=1", "LIBPROCESS_SSL_VERIFY_SERVER_CERT=1", "LIBPROCESS_SSL_VERIFY_IPADD=1",
		"LIBPROCESS_SSL_HOSTNAME_VALIDATION_SCHEME=openssl",
		"LIBPROCESS_SSL_CERT_FILE=" + c.certFile, "LIBPROCESS_SSL_KEY_FILE=" + c.keyFile, "LIBPROCESS_SSL_CA_FILE=" + c.certFile,
	}
}

// executorFlag gives executors the same settings, which they do not inherit.
func (c *certificates) executorFlag(t *testing.T) string {
	t.Helper()
	variables := map[string]string{}
	for _, variable := range c.env() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	text, err := json.Marshal(variables)
	testenv.Must(t, err)
	return "--executor_environment_variables=" + string(text)
}
