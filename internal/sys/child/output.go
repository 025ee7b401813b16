package child

import (
	"bytes"
	"context"
	"io"
	"os"
	"syscall"
	"time"
)

const maxOutputBytes = 1 << 20

// ExitError is the end of a command that did not succeed.
type ExitError struct {
	Code Code
	// Output is the start of what it printed: to stderr, or else to stdout.
	Output string
}

func (e *ExitError) Error() string {
	if e.Output == "" {
		return e.Code.String()
	}
	return e.Code.String() + ": " + e.Output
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
	out, message := stdout.finish(), stderr.finish()
	if err != nil || code == 0 {
		return out, err
	}
	if len(message) == 0 {
		message = out
	}
	message = bytes.TrimSpace(message[:min(len(message), 512)])
	return out, &ExitError{Code: code, Output: string(bytes.ToValidUTF8(message, nil))}
}

// capture collects what is written to in.
type capture struct {
	in, out *os.File
	text    chan []byte
}

func newCapture() (*capture, error) {
	out, in, err := OutputPipe()
	if err != nil {
		return nil, err
	}
	c := &capture{in: in, out: out, text: make(chan []byte, 1)}
	go func() {
		// The only error is finish's deadline, and what came before it stands.
		text, _ := io.ReadAll(io.LimitReader(out, maxOutputBytes))
		_, _ = io.Copy(io.Discard, out)
		c.text <- text
	}()
	return c, nil
}

func (c *capture) finish() []byte {
	defer c.out.Close()
	c.in.Close()
	// A descendant that left the group may hold the pipe open for ever.
	_ = c.out.SetReadDeadline(time.Now().Add(250 * time.Millisecond))
	return c.withRemainder(<-c.text)
}

// withRemainder appends what is in the pipe now. In a throttled cgroup the
// deadline can pass before the reader has had its turn.
func (c *capture) withRemainder(text []byte) []byte {
	raw, err := c.out.SyscallConn()
	if err != nil {
		return text
	}
	_ = raw.Control(func(fd uintptr) { // fails only once out is closed
		var chunk [4096]byte
		for len(text) < maxOutputBytes {
			n, _ := syscall.Read(int(fd), chunk[:min(len(chunk), maxOutputBytes-len(text))])
			if n <= 0 {
				return
			}
			text = append(text, chunk[:n]...)
		}
	})
	return text
}
