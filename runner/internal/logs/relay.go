package logs

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/child"
)

// RelayThreads is how many goroutines a Relay keeps in system calls: one for each stream, and Flush.
const RelayThreads = 3

// ErrStalled is the warning of a caller that has given up waiting for the console.
var ErrStalled = errors.New("the task had to stop before its stdout and stderr were read to the end, so they miss its last output")

// Relay stands between a task and the console, with a pipe for stdout and one for
// stderr. It is the one writer that waits for the console, which may be a slow logger's pipe.
// And a process that held the console itself would erase the output of the others by
// opening /dev/stderr.
//
// The pipes are the runner's stdout and stderr, and the executor empties them, so
// a runner's death loses nothing. The runner does so only if the executor dies.
type Relay struct {
	// Stdout and Stderr are the ends to write to. They are nil in the runner.
	Stdout, Stderr *os.File
	streams        [2]relayedStream
	warn           func(error)
	closed         chan struct{}
}

type relayedStream struct {
	pipe, console *os.File

	mu     sync.Mutex // Flush and run take turns
	warned bool
}

// StartRelay relays to the caller's stdout and stderr. A console that is slow makes
// the writers wait. Output that it refuses is dropped, and warn is told once.
func StartRelay(warn func(error)) (*Relay, error) {
	stdoutPipe, stdout, err := child.OutputPipe()
	if err != nil {
		return nil, err
	}
	stderrPipe, stderr, err := child.OutputPipe()
	if err != nil {
		return nil, errors.Join(err, stdoutPipe.Close(), stdout.Close())
	}
	r := ResumeRelay([4]*os.File{stdoutPipe, os.Stdout, stderrPipe, os.Stderr}, warn)
	r.Stdout, r.Stderr = stdout, stderr
	return r, nil
}

// Files returns what another process needs to call ResumeRelay.
func (r *Relay) Files() [4]*os.File {
	return [4]*os.File{r.streams[0].pipe, r.streams[0].console, r.streams[1].pipe, r.streams[1].console}
}

// ResumeRelay carries on the work of a Relay whose process has died.
func ResumeRelay(files [4]*os.File, warn func(error)) *Relay {
	r := &Relay{warn: warn, closed: make(chan struct{})}
	for i := range r.streams {
		s := &r.streams[i]
		s.pipe, s.console = files[2*i], files[2*i+1]
		go r.run(s)
	}
	return r
}

// Flush copies what is in the pipes now, and closes the channel when the console has it.
func (r *Relay) Flush() <-chan struct{} {
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		for i := range r.streams {
			for moved, n := 0, 1; n > 0 && moved < largestPipe; moved += n {
				n = r.move(&r.streams[i])
			}
		}
	}()
	return flushed
}

// Close closes the caller's ends. The relay stops when no writer is left.
func (r *Relay) Close() {
	r.Stdout.Close()
	r.Stderr.Close()
	close(r.closed)
}

// run waits in poll, not in read, so that Flush can have its turn. Go's poller is
// of no use, since a descriptor that is passed to a child becomes blocking.
func (r *Relay) run(s *relayedStream) {
	for {
		if hungUp := s.poll(-1)&unix.POLLHUP != 0; r.move(s) == 0 && hungUp {
			break
		}
	}
	<-r.closed // until then the caller may be using Files
	s.pipe.Close()
}

// poll returns the pipe's events. One that run has closed counts as hung up.
func (s *relayedStream) poll(timeoutMillis int) int16 {
	state := []unix.PollFd{{Events: unix.POLLIN, Revents: unix.POLLHUP}}
	if raw, err := s.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			state[0].Fd, state[0].Revents = int32(fd), 0
			for {
				if _, err := unix.Poll(state, timeoutMillis); !errors.Is(err, unix.EINTR) {
					return
				}
			}
		})
	}
	return state[0].Revents
}

// move copies one chunk, and returns zero if the pipe is empty.
func (r *Relay) move(s *relayedStream) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.poll(0)&unix.POLLIN == 0 {
		return 0
	}
	buffer := buffers.Get().(*[chunkBytes]byte)
	defer buffers.Put(buffer)
	n, _ := s.pipe.Read(buffer[:]) // the only error is the end of the stream
	if _, err := s.console.Write(buffer[:n]); err != nil && !s.warned {
		s.warned = true
		r.warn(fmt.Errorf("the console is missing some of the task's output: %w", err))
	}
	return n
}
