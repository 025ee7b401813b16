package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

const fetchTimeout = time.Minute

// fetch copies a local file, or one served on loopback, into the sandbox.
func fetch(sandbox string, uri mesos.CommandInfo_URI) error {
	name := cmp.Or(uri.GetOutputFile(), path.Base(uri.Value))
	if !filepath.IsLocal(name) {
		return fmt.Errorf("the output file %q is outside the sandbox", name)
	}
	if uri.GetExtract() && !uri.GetExecutable() && isArchive(name) {
		return errors.New("the embedded agent does not unpack archives: set extract to false, and unpack it in the command")
	}
	source, err := openURI(uri.Value)
	if err != nil {
		return err
	}
	defer source.Close()
	target := filepath.Join(sandbox, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if uri.GetExecutable() {
		mode = 0o755
	}

	// A child forked meanwhile would hold the file open for writing until its
	// exec, and running the file would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return errors.Join(err, file.Close())
}

func isArchive(name string) bool {
	switch path.Ext(name) {
	case ".tar", ".tgz", ".tbz2", ".txz", ".gz", ".zip":
		return true
	}
	return strings.HasSuffix(name, ".tar.bz2") || strings.HasSuffix(name, ".tar.xz")
}

func openURI(uri string) (io.ReadCloser, error) {
	if local := strings.TrimPrefix(uri, "file://"); filepath.IsAbs(local) {
		return os.Open(local)
	}
	client := &http.Client{
		Timeout:   fetchTimeout,
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, Proxy: onlyLoopback},
	}
	response, err := client.Get(uri)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	return response.Body, nil
}

// onlyLoopback is a Transport.Proxy that names no proxy. It is asked before
// each request, redirects included, and refuses those that leave the machine.
func onlyLoopback(r *http.Request) (*url.URL, error) {
	host := r.URL.Hostname()
	if ip, err := netip.ParseAddr(host); host == "localhost" || err == nil && ip.IsLoopback() {
		return nil, nil
	}
	return nil, &net.AddrError{Addr: host, Err: "the embedded agent fetches only absolute paths and URLs on loopback"}
}
