package executor

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// control is how "dewar kill" and "dewar restart" reach the executor. Unlike a signal it works across
// PID namespaces, and unlike a socket at any path length. Only the executor's user,
// and root, can use it.
type control struct {
	killRequests    chan struct{}
	restartRequests chan string
	close           func()
}

// openControl also creates the task's record directory, which the monitor needs
// before there is a runner.
func openControl(sandbox, taskID string, layout checkpoint.Layout) (*control, error) {
	top, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	dir, err := top.MkdirAll(checkpoint.RecordDir(taskID))
	if err != nil {
		return nil, err
	}
	c := &control{killRequests: make(chan struct{}, 1), restartRequests: make(chan string, 64)}
	listen := c.listenOnFIFO
	if layout == checkpoint.LayoutMesos {
		// The task works above the records, and "grep -R" or "cp -L" would hang on a FIFO.
		listen = c.listenInDirectory
	}
	stop, err := listen(dir)
	if err != nil {
		dir.Close()
		return nil, err
	}
	c.close = sync.OnceFunc(func() {
		stop()
		dir.Close()
	})
	return c, nil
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
	go func() {
		defer requests.Close()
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
