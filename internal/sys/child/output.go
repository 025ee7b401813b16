package child

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// Of each stream, the first maxOutputBytes and the last tailBytes are kept.
	maxOutputBytes, tailBytes = 1 << 20, 128 << 10
	// messageBytes is how much of the output an error's message has.
	messageBytes = 512
)

// ExitError is the end of a command that did not succeed.
type ExitError struct {
	Code Code
	// Output is the end of what it printed: to stderr, or else to stdout. It may be
	// long, and has any terminal codes in it.
	Output string
}

func (e *ExitError) Error() string {
	if e.Output == "" {
		return e.Code.String()
	}
	return e.Code.String() + ": " + strings.ToValidUTF8(e.Output[max(0, len(e.Output)-messageBytes):], "")
}

// ExitCode returns the code as os/exec's error does.
func (e *ExitError) ExitCode() int { return int(e.Code) }

// Output runs c to its end and returns the first MiB of its stdout. When ctx
// ends it kills c's group, and waits for c's death, so that calls to a command
// that hangs cannot pile up.
func (r *Reaper) Output(ctx context.Context, c Command) ([]byte, error) {
	stdout, err := newCapture()
	if err != nil {
		return nil, err
	}
	stderr, err := newCapture()
	if err != nil {
		stdout.finish()
		return nil, err
	}
	c.Files = []*os.File{nil, stdout.in, stderr.in}
	var code Code
	p, err := r.Start(c)
	if err == nil {
		release := context.AfterFunc(ctx, p.Kill)
		code = p.Wait()
		if !release() && code != 0 {
			err = ctx.Err()
		}
	}
	out := stdout.finish()
	stderr.finish()
	if err != nil || code == 0 {
		return out, err
	}
	message := bytes.TrimSpace(stderr.kept.tail)
	if len(message) == 0 {
		message = bytes.TrimSpace(stdout.kept.tail)
	}
	return out, &ExitError{Code: code, Output: string(message)}
}

// ends is a writer that keeps the start and the end of a stream.
type ends struct{ head, tail []byte }

func (e *ends) Write(p []byte) (int, error) {
	e.head = append(e.head, p[:min(len(p), maxOutputBytes-len(e.head))]...)
	if excess := len(e.tail) + len(p) - tailBytes; excess > 0 {
		e.tail = slices.Delete(e.tail, 0, min(excess, len(e.tail)))
	}
	e.tail = append(e.tail, p[max(0, len(p)-tailBytes):]...)
	return len(p), nil
}

// capture collects what is written to in.
type capture struct {
	in, out *os.File
	// kept belongs to the reader until that sends on done.
	kept ends
	done chan struct{}
}

func newCapture() (*capture, error) {
	out, in, err := OutputPipe()
	if err != nil {
		return nil, err
	}
	c := &capture{in: in, out: out, done: make(chan struct{}, 1)}
	go func() {
		// The only error is finish's deadline, and what came before it stands.
		_, _ = io.Copy(&c.kept, out)
		c.done <- struct{}{}
	}()
	return c, nil
}

// finish stops reading, and returns the start of the stream.
func (c *capture) finish() []byte {
	defer c.out.Close()
	c.in.Close()
	// A descendant that left the group may hold the pipe open for ever.
	_ = c.out.SetReadDeadline(time.Now().Add(250 * time.Millisecond))
	<-c.done
	c.readRemainder()
	return c.kept.head
}

// readRemainder reads what is in the pipe now. In a throttled cgroup the
// deadline can pass before the reader has had its turn.
func (c *capture) readRemainder() {
	raw, err := c.out.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // fails only once out is closed
		var chunk [4096]byte
		for range maxOutputBytes / len(chunk) { // a descendant may write for ever
			n, _ := syscall.Read(int(fd), chunk[:])
			if n <= 0 {
				return
			}
			_, _ = c.kept.Write(chunk[:n])
		}
	})
}
