package child

import "sync/atomic"

var (
	forks     atomic.Uint64
	exclusive atomic.Bool
)

// ClaimForks promises that this process starts children only through Start.
func ClaimForks() { exclusive.Store(true) }

// Forks returns a number that changes after each call of Start, and when the Reaper
// has reaped an orphan, which may have left others. It is complete only after ClaimForks.
func Forks() (count uint64, complete bool) { return forks.Load(), exclusive.Load() }
