//go:build !linux

package child

import (
	"os"

	"golang.org/x/sys/unix"
)

// Self returns the path of the running binary.
func Self() (string, error) { return os.Executable() }

// Adopt does nothing: only Linux has subreapers.
func Adopt() error { return nil }

func unblockSignals() (restore func()) { return func() {} }

// Peek returns a child that has ended, if any. Here it also reaps it.
func Peek() (exit Exit, ok bool) {
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
	switch {
	case err != nil || pid <= 0:
		return Exit{}, false
	case status.Signaled():
		return Exit{PID: pid, Code: Code(-status.Signal())}, true
	}
	return Exit{PID: pid, Code: Code(status.ExitStatus())}, true
}

// Childless reports true: without subreapers, no unknown child can exist.
func Childless() bool { return true }

func isChild(pid int) bool { return unix.Kill(pid, 0) == nil }

// Disown has nothing to undo here.
func Disown() {}
