//go:build !linux

package keyed

import "golang.org/x/sys/unix"

func rawPread(fd int, into []byte, offset int64) (int, error) { return unix.Pread(fd, into, offset) }
