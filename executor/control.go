package executor

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// control is how "dewar kill" and "dewar restart" reach the executor. Unlike a signal it works across
// PID namespaces, and unlike a socket at any path length. Only root and the user who
// owns Dewar's files can use it.
type control struct {
	killRequests    chan struct{}
	restartRequests chan string
	layout          checkpoint.Layout

	// These are nil while it is not listening.
	file *os.File // the FIFO or the directory
	stop func()
}

func newControl(layout checkpoint.Layout) *control {
	return &control{killRequests: make(chan struct{}, 1), restartRequests: make(chan string, 64), layout: layout}
}

// listen starts to take requests in the task's record directory, unless it does already.
func (c *control) listen(records *dirfd.Dir) error {
	if c.file != nil && records.Holds(checkpoint.ControlFile, c.file) {
		return nil
	}
	c.close()
	dir, err := records.Sub()
	if err != nil {
		return err
	}
	listen := c.listenOnFIFO
	if c.layout == checkpoint.LayoutMesos {
		// The task works above the records, and "grep -R" or "cp -L" would hang on a FIFO.
		listen = c.listenInDirectory
	}
	stop, err := listen(dir)
	if err != nil {
		dir.Close()
		return err
	}
	c.stop = func() {
		stop()
		dir.Close()
	}
	return nil
}

func (c *control) close() {
	if c.stop != nil {
		c.stop()
	}
	c.file, c.stop = nil, nil
}

func (c *control) requestKill() {
	select {
	case c.killRequests <- struct{}{}:
	default:
	}
}

// maxRequestBytes has room for the longest name of a process.
const maxRequestBytes = 512

func (c *control) requestRestart(process string) {
	select {
	case c.restartRequests <- process:
	default: // the sender sees that nothing happens
	}
}

func (c *control) listenOnFIFO(dir *dirfd.Dir) (stop func(), err error) {
	path := filepath.Join(dir.Path(), checkpoint.ControlFile)
	_ = os.Remove(path) // if it is there and stays, Mkfifo says so
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	// The executor is a writer too, so it never reads EOF.
	fifo, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	c.file = fifo
	go func() {
		for lines := bufio.NewReaderSize(fifo, maxRequestBytes); ; {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			if string(line) == "kill" {
				c.requestKill()
			} else if process, ok := strings.CutPrefix(string(line), "restart "); ok {
				c.requestRestart(process)
			}
		}
	}()
	return func() {
		// A FIFO without a writer would hang whoever reads the sandbox's files.
		_ = dir.Remove(checkpoint.ControlFile)
		fifo.Close()
	}, nil
}

func (c *control) listenInDirectory(dir *dirfd.Dir) (stop func(), err error) {
	requests, err := dir.Mkdir(0o755, checkpoint.ControlFile)
	if err != nil {
		return nil, err
	}
	// The lock tells "dewar kill" that someone is listening. It is free, as the directory is new.
	_ = unix.Flock(int(requests.File().Fd()), unix.LOCK_EX|unix.LOCK_NB)
	ctx, cancel := context.WithCancel(context.Background())
	c.file = requests.File()
	go func() {
		defer requests.Close()
		defer func() { <-ctx.Done() }() // listen compares it with what has its name
		for requests.Await(ctx, checkpoint.KillFile, checkpoint.RestartFile) && !requests.Exists(checkpoint.KillFile) {
			if c.takeRestartFile(requests) != nil {
				requests.Await(ctx, checkpoint.KillFile) // the name stays taken, so only a kill can follow
				break
			}
		}
		if ctx.Err() == nil {
			c.requestKill()
		}
	}()
	return func() {
		cancel()
		_ = dir.RemoveDir(checkpoint.ControlFile)
	}, nil
}

// takeRestartFile fails if the request cannot be removed.
func (c *control) takeRestartFile(requests *dirfd.Dir) error {
	file, openErr := requests.OpenFile(checkpoint.RestartFile, os.O_RDONLY)
	if err := requests.Remove(checkpoint.RestartFile); err != nil || openErr != nil {
		file.Close()
		return err
	}
	defer file.Close()
	if process, err := io.ReadAll(io.LimitReader(file, maxRequestBytes)); err == nil {
		c.requestRestart(string(process))
	}
	return nil
}
