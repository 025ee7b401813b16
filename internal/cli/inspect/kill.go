package inspect

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/records/index"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/ansi"
)

const killPoll = 50 * time.Millisecond

var errNotFIFO = errors.New("not the FIFO that the executor made")

// Kill asks a task's executor to stop it gracefully. With wait, it then prints
// each state that the task enters, and returns when it has ended.
func Kill(stdout io.Writer, t *index.Task, wait bool) error {
	if !t.Active() {
		return alreadyEnded(t)
	}
	if err := sendControl(t, "kill\n"); err != nil {
		if t = t.Reload(); !t.Active() {
			return alreadyEnded(t)
		}
		return explainSendError(t, err)
	}
	s := ansi.ScreenOf(stdout)
	if err := printLines(s, stdout, styled(ansi.Plain, "Asked the executor to stop %s.", t.ID)); err != nil || !wait {
		return err
	}

	asked, shown := time.Now(), checkpoint.TaskActive
	for t = t.Reload(); t.Active(); t = t.Reload() {
		if t.State != shown {
			shown = t.State
			if err := printLines(s, stdout, append(stateCell(t), styled(ansi.Dim, " %s", stage(shown))...)); err != nil {
				return err
			}
		}
		// No end will show in a damaged checkpoint, but the executor's exit does.
		if t.Err != nil && sendControl(t, "") != nil {
			return fmt.Errorf("the executor of task %s has gone, but how the task ended is unknown: %w", t.ID, t.Err)
		}
		time.Sleep(killPoll)
	}
	cause, _, _ := strings.Cut(t.Cause, "\n")
	return printLines(s, stdout, append(stateCell(t), styled(ansi.Plain, " %s", joinNonEmpty(": ", "after "+wholeSeconds(time.Since(asked)), cause))...))
}

func stage(state checkpoint.TaskState) string {
	if state == checkpoint.TaskFinalizing {
		return "while its final processes run"
	}
	return "while its processes stop"
}

func alreadyEnded(t *index.Task) error {
	return fmt.Errorf("task %s has already ended: it is %v, so there is nothing to kill", t.ID, t.State)
}

func explainSendError(t *index.Task, err error) error {
	const scheduler = "kill the task through its scheduler"
	switch {
	case t.Thermos:
		return fmt.Errorf(`task %s is run by Thermos, which takes no requests from Dewar; use "aurora job kill" or "thermos kill"`, t.ID)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("permission denied to kill task %s; try as root, or as the user that its executor runs as", t.ID)
	case errors.Is(err, unix.ENXIO):
		return fmt.Errorf("task %s has no executor to take the request; a runner that has lost its executor stops the task by itself", t.ID)
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("the executor of task %s is not reading requests; %s", t.ID, scheduler)
	}
	return fmt.Errorf("cannot reach the executor of task %s: %w; %s", t.ID, err, scheduler)
}

// sendControl writes to the executor's control FIFO or directory, without ever blocking.
// The task can put anything under that name and the caller may be root, so it follows no
// link, and looks before it opens: opening a device can be enough to act on it.
func sendControl(t *index.Task, request string) error {
	sandbox, err := dirfd.Open(t.Sandbox)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	dir, err := sandbox.Sub(strings.Split(checkpoint.RecordDir(t.ID), "/")...)
	if err != nil {
		return err
	}
	defer dir.Close()
	if requests, notDir := dir.Sub(checkpoint.ControlFile); notDir == nil {
		defer requests.Close()
		err = leaveRequest(requests, request != "")
	} else {
		err = writeFIFO(int(dir.File().Fd()), checkpoint.ControlFile, request)
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: checkpoint.RecordDir(t.ID) + "/" + checkpoint.ControlFile, Err: err}
	}
	return nil
}

// leaveRequest fails as a FIFO would if no executor is there.
func leaveRequest(requests *dirfd.Dir, kill bool) error {
	if unix.Flock(int(requests.File().Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		return unix.ENXIO
	}
	if !kill {
		return nil
	}
	file, err := requests.Create(checkpoint.KillFile, os.O_WRONLY, 0o644)
	if err != nil {
		return errors.Unwrap(err)
	}
	return file.Close()
}

func writeFIFO(dir int, name, request string) error {
	var stat unix.Stat_t
	// A second hard link may be someone else's FIFO.
	isFIFO := func() bool { return stat.Mode&unix.S_IFMT == unix.S_IFIFO && stat.Nlink == 1 }
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	} else if !isFIFO() {
		return errNotFIFO
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	} else if !isFIFO() {
		return errNotFIFO
	}
	_, err = unix.Write(fd, []byte(request))
	return err
}
