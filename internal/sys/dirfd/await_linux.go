package dirfd

import "golang.org/x/sys/unix"

// signalOn asks for SIGIO at these events in d, until d is closed. A kernel may be
// built without this, which is dnotify.
func (d *Dir) signalOn(events uintptr) bool {
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, d.file.Fd(), unix.F_NOTIFY, events)
	return errno == 0
}
