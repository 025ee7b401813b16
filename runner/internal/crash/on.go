//go:build faults

// Package crash marks the moments at which the fault campaign kills a runner.
package crash

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var remaining atomic.Int64

// Arm reads DEWAR_CRASH_AT, a list such as "7,2": the first runner dies at its
// seventh point, its successor at its second, and the next one lives.
func Arm(predecessors int) {
	counts := strings.Split(os.Getenv("DEWAR_CRASH_AT"), ",")
	if predecessors < len(counts) {
		count, _ := strconv.ParseInt(counts[predecessors], 10, 64) // anything else is never
		remaining.Store(count)
	}
}

// Point kills the process if its time has come.
func Point() {
	if remaining.Add(-1) == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
