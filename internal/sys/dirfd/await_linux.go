package dirfd

import "golang.org/x/sys/unix"

// signalOnCreate asks for SIGIO at each new name in d, until d is closed. A kernel
// may be built without this, which is dnotify.
func (d *Dir) signalOnCreate() bool {
	const create, multishot = 0x4, 0x80000000 // DN_CREATE and DN_MULTISHOT
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, d.file.Fd(), unix.F_NOTIFY, create|multishot)
	return errno == 0
}
