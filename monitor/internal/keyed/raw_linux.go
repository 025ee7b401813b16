package keyed

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func rawPread(fd int, into []byte, offset int64) (int, error) {
	if unsafe.Sizeof(uintptr(0)) < 8 { // the offset takes two registers there
		return unix.Pread(fd, into, offset)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), uintptr(offset), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
