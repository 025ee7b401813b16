//go:build !linux

package procs

import (
	"time"

	"golang.org/x/sys/unix"
)

// CPUClock is unknown on this system.
func CPUClock(int) time.Duration { return 0 }

func sameMemory(int, int) bool { return false }

func rawOpen(int, []byte) (int, error) { return -1, unix.ENOSYS }

func rawReadDirent(int, []byte) (int, error) { return -1, unix.ENOSYS }

func rawClose(fd int) { unix.Close(fd) }
