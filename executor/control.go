package executor

import (
	"bufio"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// control is the FIFO through which "dewar kill" reaches the executor. Unlike a
// signal it works across PID namespaces, and unlike a socket at any path length.
// Only the executor's user, and root, can write to it.
type control struct {
	killRequests chan struct{}
	close        func()
}

// openControl creates the FIFO, and with it the task's record directory, which
// the monitor needs before there is a runner.
func openControl(sandbox, taskID string) (*control, error) {
	top, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	dir, err := top.MkdirAll(checkpoint.RecordDir(taskID))
	if err != nil {
		return nil, err
	}
	fifo, err := makeFIFO(filepath.Join(dir.Path(), checkpoint.ControlFile))
	if err != nil {
		dir.Close()
		return nil, err
	}
	c := &control{killRequests: make(chan struct{}, 1)}
	c.close = sync.OnceFunc(func() {
		// A FIFO without a writer would hang whoever reads the sandbox's files.
		_ = dir.Remove(checkpoint.ControlFile)
		dir.Close()
		fifo.Close()
	})
	go c.read(fifo)
	return c, nil
}

func makeFIFO(path string) (*os.File, error) {
	_ = os.Remove(path) // if it is there and stays, Mkfifo says so
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	// The executor is a writer too, so it never reads EOF.
	return os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
}

func (c *control) read(fifo *os.File) {
	lines := bufio.NewReaderSize(fifo, 64)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		if string(line) == "kill" {
			select {
			case c.killRequests <- struct{}{}:
			default:
			}
		}
	}
}
