package procs

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CPUClock returns the time that a process has run, to the nanosecond, or zero
// if it is gone. It needs no permission and never blocks.
func CPUClock(pid int) time.Duration {
	const schedulerClock = 2
	var now unix.Timespec
	// The id is the one that clock_getcpuclockid(3) makes.
	id := ^pid<<3 | schedulerClock
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(id), uintptr(unsafe.Pointer(&now)), 0); errno != 0 {
		return 0
	}
	return time.Duration(now.Nano())
}

// sameMemory reports whether two processes are known to have one address
// space, as they do between vfork and exec.
func sameMemory(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// rawOpen takes a path that ends with a NUL.
func rawOpen(dirfd int, path []byte) (int, error) {
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(dirfd), uintptr(unsafe.Pointer(&path[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	return result(fd, errno)
}

func rawReadDirent(fd int, into []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_GETDENTS64, uintptr(fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	return result(n, errno)
}

// rawClose is for a file in /proc, whose closing waits for no other process.
func rawClose(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func result(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}
