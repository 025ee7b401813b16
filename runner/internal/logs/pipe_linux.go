package logs

import "golang.org/x/sys/unix"

func splice(pipe, file, limit int) (int, error) {
	n, err := unix.Splice(pipe, nil, file, nil, limit, unix.SPLICE_F_NONBLOCK)
	return int(n), err
}

// tee copies from one pipe to another, and leaves the first as it is.
func tee(from, to, limit int) (int, error) {
	n, err := unix.Tee(from, to, limit, unix.SPLICE_F_NONBLOCK)
	return int(n), err
}

// unread returns how many bytes a pipe holds. Either end will do.
func unread(pipe int) int {
	n, _ := unix.IoctlGetInt(pipe, unix.TIOCINQ) // zero for what is no pipe
	return n
}
