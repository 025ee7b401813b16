package engine

import (
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// The runner must never need a new thread once the task runs: see package threads.
// So it reserves one for each goroutine that can be in a system call at a time.

// loopThreads is for the loop, the reader of orders, the receiver of signals, Go's
// poller, and its one processor.
const loopThreads = 5

// outputThreads returns how many more the task's output needs.
func outputThreads(spec *wire.Spec) (n int) {
	if spec.Piped() {
		n += logs.PumpThreads
	}
	if spec.Relayed() {
		n += logs.RelayThreads
	}
	return n
}
