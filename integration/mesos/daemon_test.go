//go:build mesos && linux

package mesos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/mesos/transport"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// A daemon is the process of a master or an agent, with a directory and a port.
type daemon struct {
	name, dir               string
	hostname, port, address string
	client                  *transport.Client

	args, env []string
	// user is nil for root.
	user    *syscall.Credential
	process *os.Process
	exited  chan struct{}
}

// daemons numbers them. Every port is free in the suite's network namespace.
var daemons atomic.Int32

// newDaemon makes a daemon that uses TLS if certs is not nil.
func newDaemon(kind, program string, certs *certificates) *daemon {
	number := daemons.Add(1)
	name, port := fmt.Sprint(kind, number), fmt.Sprint(5050+number)
	d := &daemon{
		name: name, dir: filepath.Join(os.Getenv(scratchVariable), name),
		hostname: "localhost", port: port, address: "127.0.0.1:" + port,
		client: transport.NewClient("http", "", ""),
		env:    []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LIBPROCESS_IP=127.0.0.1"},
	}
	d.args = []string{program, "--ip=127.0.0.1", "--port=" + port, "--hostname=" + d.hostname, "--work_dir=" + d.workDir()}
	if path := os.Getenv("LD_LIBRARY_PATH"); path != "" {
		d.env = append(d.env, "LD_LIBRARY_PATH="+path)
	}
	if certs != nil {
		d.env = append(d.env, certs.env()...)
		d.client.Scheme, d.client.Transport.TLSClientConfig.RootCAs = "https", certs.pool
	}
	return d
}

func (d *daemon) workDir() string { return filepath.Join(d.dir, "work") }

// set adds flags, each in place of any other of its name, since Mesos refuses a
// flag that is given twice.
func (d *daemon) set(flags ...string) {
next:
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		for i, arg := range d.args {
			if strings.HasPrefix(arg, name+"=") {
				d.args[i] = flag
				continue next
			}
		}
		d.args = append(d.args, flag)
	}
}

// listenOn moves the daemon from loopback to another address of the suite's.
func (d *daemon) listenOn(ip string) {
	d.set("--ip=" + ip)
	d.address = ip + ":" + d.port
	d.env = append(d.env, "LIBPROCESS_IP="+ip)
}

func credential(t *testing.T, name string) *syscall.Credential {
	t.Helper()
	found, err := user.Lookup(name)
	testenv.Must(t, err)
	uid, err := strconv.Atoi(found.Uid)
	testenv.Must(t, err)
	gid, err := strconv.Atoi(found.Gid)
	testenv.Must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// start runs the program, and waits until ready returns no error.
func (d *daemon) start(ready func() error) error {
	if err := os.MkdirAll(d.dir, 0o755); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(d.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(d.args[0], d.args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.dir, d.env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: d.user}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // The log says why.
		close(exited)
	}()
	for deadline := time.After(testenv.Timeout); ; {
		if err = ready(); err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("%s has exited; its log ends:\n%s", d.name, d.log())
		case <-deadline:
			d.stop(syscall.SIGKILL)
			return fmt.Errorf("%s is not ready: %w; its log ends:\n%s", d.name, err, d.log())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// stop signals the process, and waits for its exit.
func (d *daemon) stop(sig syscall.Signal) {
	_ = d.process.Signal(sig) // It may have ended.
	select {
	case <-d.exited:
	case <-time.After(testenv.Timeout):
		_ = d.process.Kill()
		<-d.exited
	}
}

// stopWith stops the daemon when the test ends.
func (d *daemon) stopWith(t testing.TB, sig syscall.Signal) {
	t.Cleanup(func() { d.stop(sig) })
}

func (d *daemon) get(path string) ([]byte, error) {
	return d.client.Fetch(context.Background(), transport.Request{Address: d.address, Path: path})
}

// wantMetric returns an error unless the metric is 1.
func (d *daemon) wantMetric(name string) error {
	text, err := d.get("/metrics/snapshot")
	if err != nil {
		return err
	}
	var metrics map[string]float64
	if err := json.Unmarshal(text, &metrics); err != nil {
		return err
	}
	if metrics[name] != 1 {
		return fmt.Errorf("%s is %v", name, metrics[name])
	}
	return nil
}

// log returns the last lines of the log, of those that have any of the words.
func (d *daemon) log(words ...string) string {
	text, err := os.ReadFile(filepath.Join(d.dir, "log"))
	if err != nil {
		return err.Error()
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		keep := len(words) == 0
		for _, word := range words {
			keep = keep || strings.Contains(line, word)
		}
		isStackFrame := strings.HasPrefix(strings.TrimSpace(line), "@") // dozens follow the cause of a crash
		if keep && !isStackFrame {
			lines = append(lines, fmt.Sprintf("%.300s\n", strings.TrimSpace(line)))
		}
	}
	return strings.Join(lines[max(0, len(lines)-20):], "")
}
