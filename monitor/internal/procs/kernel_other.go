//go:build !linux

package procs

import "time"

func cpuClock(int) time.Duration { return 0 }

func sameMemory(int, int) bool { return false }
