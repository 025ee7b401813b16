//go:build !linux

package procs

import "time"

// CPUClock is unknown on this system.
func CPUClock(int) time.Duration { return 0 }

func sameMemory(int, int) bool { return false }
