package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/mesos/transport"
)

const sslPrefix = "LIBPROCESS_SSL_"

// tlsSettings are libprocess's settings for the client's side of TLS.
type tlsSettings struct {
	certFile, keyFile string
	caFile, caDir     string
	verify            bool
	// verifyIP accepts a certificate for the IP address in place of a name.
	verifyIP bool
	// reverseDNS is the "legacy" scheme, which looks up the agent's name.
	reverseDNS bool
	// needName refuses an agent whose name cannot be looked up.
	needName bool
	// depth is how many intermediate authorities a chain may have.
	depth      int
	downgrade  bool
	minVersion uint16
	// olderPrefix is set if TLS was turned on by SSL_ENABLED.
	olderPrefix bool
}

// tlsSettings returns nil if TLS is off.
func (e *environment) tlsSettings() *tlsSettings {
	// libprocess still honours its older prefix, SSL_.
	name := func(setting string) string {
		if e.getenv(sslPrefix+setting) == "" && e.getenv("SSL_"+setting) != "" {
			return "SSL_" + setting
		}
		return sslPrefix + setting
	}
	text := func(setting string) string { return e.getenv(name(setting)) }
	on := func(setting string) bool { return e.boolean(name(setting)) }

	// An image may have an SSL_ENABLED of its own. libprocess's comes with a key.
	foreign := name("ENABLED") == "SSL_ENABLED" && text("KEY_FILE") == ""
	if foreign || !on("ENABLED") {
		return nil
	}
	s := &tlsSettings{
		certFile:   text("CERT_FILE"),
		keyFile:    text("KEY_FILE"),
		caFile:     text("CA_FILE"),
		caDir:      text("CA_DIR"),
		needName:   on("REQUIRE_CLIENT_CERT") || on("REQUIRE_CERT"),
		downgrade:  on("SUPPORT_DOWNGRADE"),
		minVersion: tls.VersionTLS12,
	}
	s.olderPrefix = name("ENABLED") == "SSL_ENABLED"
	s.verify = on("VERIFY_SERVER_CERT") || on("VERIFY_CERT") || s.needName
	switch scheme := text("HOSTNAME_VALIDATION_SCHEME"); scheme {
	case "", "legacy":
		s.reverseDNS, s.verifyIP = true, on("VERIFY_IPADD")
	case "openssl":
		s.verifyIP = true
	default:
		e.fail(name("HOSTNAME_VALIDATION_SCHEME"), fmt.Errorf("%q is neither legacy nor openssl", scheme))
	}
	var err error
	if s.depth, err = strconv.Atoi(cmp.Or(text("VERIFY_DEPTH"), text("VERIFICATION_DEPTH"), "4")); err != nil {
		e.fail(name("VERIFY_DEPTH"), errors.New("it must be a whole number"))
	}
	if on("ENABLE_TLS_V1_0") {
		s.minVersion = tls.VersionTLS10
	} else if on("ENABLE_TLS_V1_1") {
		s.minVersion = tls.VersionTLS11
	}
	return s
}

// load reads the key and the authorities, for a connection to host.
func (s *tlsSettings) load(host string) (*tls.Config, error) {
	config := transport.TLSConfig()
	config.MinVersion = s.minVersion
	// libprocess's rules for names are not Go's: see VerifyConnection.
	config.InsecureSkipVerify = true
	if s.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return nil, fmt.Errorf("load %[1]sCERT_FILE and %[1]sKEY_FILE: %[2]w", sslPrefix, err)
		}
		config.Certificates = []tls.Certificate{certificate} // for openPort
		// Go would hold back a certificate whose issuer the agent does not list.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	if s.verify {
		roots, err := s.loadRootCAs()
		if err != nil {
			return nil, err
		}
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if err := s.verifyAgent(state.PeerCertificates, roots, host); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		}
	}
	return config, nil
}

// loadRootCAs returns nil for the system's.
func (s *tlsSettings) loadRootCAs() (*x509.CertPool, error) {
	if s.caFile == "" && s.caDir == "" {
		return nil, nil
	}
	pool, found := x509.NewCertPool(), false
	if s.caFile != "" {
		text, err := os.ReadFile(s.caFile)
		if err != nil {
			return nil, fmt.Errorf("%sCA_FILE: %w", sslPrefix, err)
		}
		found = pool.AppendCertsFromPEM(text)
	}
	if s.caDir != "" {
		entries, err := os.ReadDir(s.caDir)
		if err != nil {
			return nil, fmt.Errorf("%sCA_DIR: %w", sslPrefix, err)
		}
		for _, entry := range entries {
			// The directory may hold other things, such as keys we may not read.
			if text, err := os.ReadFile(filepath.Join(s.caDir, entry.Name())); err == nil {
				found = pool.AppendCertsFromPEM(text) || found
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("neither %[1]sCA_FILE nor %[1]sCA_DIR holds a PEM certificate", sslPrefix)
	}
	return pool, nil
}

func (s *tlsSettings) verifyAgent(presented []*x509.Certificate, roots *x509.CertPool, host string) error {
	certificate, intermediates := presented[0], x509.NewCertPool()
	for _, intermediate := range presented[1:] {
		intermediates.AddCert(intermediate)
	}
	chains, err := certificate.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	if err != nil {
		return fmt.Errorf("%w: check %sCA_FILE", err, sslPrefix)
	}
	if !slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool { return len(chain)-2 <= s.depth }) {
		return fmt.Errorf("its chain is longer than %sVERIFY_DEPTH allows", sslPrefix)
	}
	var names []string
	switch {
	case net.ParseIP(host) == nil:
		names = []string{host}
	case s.verifyIP && certificate.VerifyHostname(host) == nil:
		return nil
	case s.reverseDNS:
		names, err = net.DefaultResolver.LookupAddr(context.Background(), host)
		if err != nil && !s.verifyIP && !s.needName {
			return nil // As libprocess, which then has nothing to compare.
		}
	}
	for _, name := range names {
		name = strings.TrimSuffix(name, ".")
		if certificate.VerifyHostname(name) == nil || s.reverseDNS && certificate.Subject.CommonName == name {
			return nil
		}
	}
	return fmt.Errorf("it was not issued for the agent at %s, known as %q", host, names)
}
