// Package impatient keeps a caller from waiting for ever on a pipe that nobody
// reads, or on a file system that hangs. What it gives up on is left running.
package impatient

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

// Within calls do, and reports whether it returned in time.
func Within(patience time.Duration, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

// ErrStalled says that a write has outlasted a Writer's patience.
var ErrStalled = errors.New("it is not taking any")

// Writer drops data for as long as an earlier write is stalled. It is safe for
// concurrent use.
type Writer struct {
	To       io.Writer
	Patience time.Duration

	mu      sync.Mutex
	stalled chan error // the result of the write that outlasted Patience
}

func (w *Writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled != nil && len(w.stalled) == 0 {
		return 0, ErrStalled
	}
	w.stalled = nil
	result, own := make(chan error, 1), bytes.Clone(data)
	if !Within(w.Patience, func() {
		_, err := w.To.Write(own)
		result <- err
	}) {
		w.stalled = result
		return 0, ErrStalled
	}
	if err := <-result; err != nil {
		return 0, err
	}
	return len(data), nil
}
