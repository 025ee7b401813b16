package agent

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Files in the runtime directory.
const (
	socketName = "agent.sock"
	certName   = "cert.pem"
	keyName    = "key.pem"
)

// prepareRuntimeDir makes a directory whose path, unlike the work directory's,
// is short enough for a socket.
func (a *Agent) prepareRuntimeDir() (err error) {
	if !a.cfg.DomainSocket && !a.cfg.TLS {
		return nil
	}
	if a.runtimeDir, err = os.MkdirTemp("", "dewar-agent-"); err != nil {
		return err
	}
	// An executor may run as another user.
	if err := os.Chmod(a.runtimeDir, 0o711); err != nil {
		return err
	}
	if a.cfg.TLS {
		if a.tls, err = selfSign(a.runtimeDir); err != nil {
			return fmt.Errorf("make the agent's certificate: %w", err)
		}
	}
	return nil
}

// selfSign writes one throwaway certificate that serves as the authority's,
// the agent's and the executors'.
func selfSign(dir string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "localhost"},
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(certPEM)
	config := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certDER}, PrivateKey: key}},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    authority,
		MaxVersion:   tls.VersionTLS12,
	}
	return config, errors.Join(
		os.WriteFile(filepath.Join(dir, certName), certPEM, 0o644),
		os.WriteFile(filepath.Join(dir, keyName), keyPEM, 0o644),
	)
}

// listen starts to serve. The caller holds a.control, or is Start.
func (a *Agent) listen() error {
	tcp, err := listenTCP(a.address)
	if err != nil {
		return fmt.Errorf("serve the executor API: %w", err)
	}
	if a.address != tcp.Addr().String() {
		a.address = tcp.Addr().String()
	}
	if a.tls != nil {
		tcp = tls.NewListener(tcp, a.tls)
	}
	listeners := []net.Listener{tcp}
	if a.cfg.DomainSocket {
		socket, err := listenUnix(filepath.Join(a.runtimeDir, socketName))
		if err != nil {
			return errors.Join(fmt.Errorf("serve the executor API: %w", err), tcp.Close())
		}
		listeners = append(listeners, socket)
	}
	server := &http.Server{
		Handler: http.HandlerFunc(a.serveCall),
		// A failed handshake is for the executor to report.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	a.server, a.listeners = server, listeners
	for _, listener := range listeners {
		a.work.Go(func() { _ = server.Serve(listener) }) // Ends when the listener is closed.
	}
	return nil
}

// stopServing closes the listeners and every connection. The caller holds
// a.control.
func (a *Agent) stopServing() {
	if a.server == nil {
		return
	}
	// The server closes only those listeners that Serve has already reached.
	for _, listener := range a.listeners {
		listener.Close()
	}
	a.server.Close()
	a.server, a.listeners = nil, nil
}

// listenTCP retries while a child, between fork and exec, still holds a copy
// of the previous listener.
func listenTCP(address string) (net.Listener, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(time.Millisecond) {
		listener, err := net.Listen("tcp4", address)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return listener, err
		}
	}
}

func listenUnix(path string) (net.Listener, error) {
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func portOf(address string) int32 {
	return int32(netip.MustParseAddrPort(address).Port())
}
