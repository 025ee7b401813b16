package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Process is a running dewar command.
type Process struct {
	PID int

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	done           chan struct{}
}

// Result is how a command ended.
type Result struct {
	// Code is -1 after death by a signal.
	Code           int
	Stdout, Stderr string

	t    testing.TB
	args []string
}

// StartCommand starts cmd, and collects whichever of its stdout and stderr is
// not set. If the command outlasts the test it is interrupted until it ends.
func (m *Machine) StartCommand(cmd *exec.Cmd) *Process {
	m.t.Helper()
	return m.start(cmd, nil)
}

// start takes screen, if there is one, for the command's stdout.
func (m *Machine) start(cmd *exec.Cmd, screen io.Reader) *Process {
	m.t.Helper()
	p := &Process{t: m.t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	m.must(cmd.Start())
	p.PID = cmd.Process.Pid
	go func() {
		if screen != nil {
			_, _ = io.Copy(&p.stdout, screen) // a terminal ends with an error
		}
		_ = cmd.Wait() // ProcessState has it
		close(p.done)
	}()
	m.t.Cleanup(p.stop)
	return p
}

func (p *Process) stop() {
	for deadline := time.Now().Add(testenv.Timeout); time.Now().Before(deadline); {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		select {
		case <-p.done:
			return
		case <-time.After(time.Second):
		}
	}
	p.t.Errorf("%q does not end on SIGTERM", p.cmd.Args)
	_ = p.cmd.Process.Kill()
}

// Signal signals the command alone.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal %v: %v\n%v", sig, err, p.snapshot())
	}
}

// Stdout returns what the command has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the command has written there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Done is closed when the command has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Await waits until text is on the command's stdout or stderr.
func (p *Process) Await(text string) {
	p.t.Helper()
	for deadline, ended := time.Now().Add(testenv.Timeout), false; ; {
		if strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) {
			return
		}
		if ended || time.Now().After(deadline) {
			p.t.Fatalf("never saw %q from %v", text, p.snapshot())
		}
		select {
		case <-p.done:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Wait waits for the command to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(testenv.Timeout):
		p.t.Fatalf("never saw the end of %v", p.snapshot())
	}
	result := p.snapshot()
	result.Code = p.cmd.ProcessState.ExitCode()
	return result
}

func (p *Process) snapshot() Result {
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), t: p.t, args: p.cmd.Args[1:]}
}

// String is for a failing test's message.
func (r Result) String() string {
	end := func(text string) string { return text[max(0, len(text)-8000):] }
	return fmt.Sprintf("dewar %q\n--- stdout:\n%s--- stderr:\n%s", r.args, end(r.Stdout), end(r.Stderr))
}

// Expect ends the test unless the command exited with that code and has each
// text on its stderr. It fails the test if "dewar run" saw its executor break a rule.
func (r Result) Expect(code int, onStderr ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("exit code %d, want %d, from %v", r.Code, code, r)
	}
	for _, text := range onStderr {
		if !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("no %q on the stderr of %v", text, r)
		}
	}
	if strings.Contains(r.Stderr, "warning: the executor broke") || strings.Contains(r.Stderr, "outlived the executor") {
		r.t.Errorf("the executor misbehaved under %v", r)
	}
	return r
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
