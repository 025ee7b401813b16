package logs

import "golang.org/x/sys/unix"

func splice(pipe, file, limit int) (int, error) {
	n, err := unix.Splice(pipe, nil, file, nil, limit, unix.SPLICE_F_NONBLOCK)
	return int(n), err
}
