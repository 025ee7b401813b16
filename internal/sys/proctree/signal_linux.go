package proctree

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Signal signals the process, unless it has gone: never another with its pid.
func (s Stat) Signal(sig syscall.Signal) {
	pidfd, err := unix.PidfdOpen(s.PID, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	// Checked after the open, so that the descriptor is known to be its.
	if !s.Exists() {
		return
	}
	if err != nil || unix.PidfdSendSignal(pidfd, sig, nil, 0) != nil {
		_ = unix.Kill(s.PID, sig) // before Linux 5.3; an error means that it has just gone
	}
}
