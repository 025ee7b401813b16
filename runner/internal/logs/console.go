package logs

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// errConsoleFull means that a pump's output has to stay in its pipe for now.
var errConsoleFull = errors.New("the console is full")

// console is the runner's stdout or stderr, which for a task with pumps is a Relay's pipe.
type console struct {
	file *os.File
	// turn is held by the one pump that waits for room. The others queue for it, so a flood
	// starves no other process, and a stalled console keeps only one thread.
	turn chan struct{}
}

func newConsole(file *os.File) *console { return &console{file: file, turn: make(chan struct{}, 1)} }

// show copies what fits from a pipe, without taking it from there, and never waits. It
// returns zero at the end of the stream, or with EAGAIN if the pipe is empty.
func (c *console) show(pipe int) (int, error) {
	held := unread(pipe)
	n, err := tee(pipe, int(c.file.Fd()), chunkBytes)
	if errors.Is(err, syscall.EAGAIN) && held > 0 {
		return 0, errConsoleFull
	}
	return max(n, 0), err
}

func (c *console) awaitRoom() {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.file.Fd()), Events: unix.POLLOUT}}, -1) // show finds out
}
