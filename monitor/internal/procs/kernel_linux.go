package procs

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CPUClock returns the time that a process has run, to the nanosecond, or zero
// if it is gone. It needs no permission and never blocks. The call is raw because
// the disk collector makes it between samples: see package alarm.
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
