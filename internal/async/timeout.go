package async

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

// Forever is a wait that never ends, yet can be added to a clock reading
// without overflow.
const Forever = 100 * 365 * 24 * time.Hour

// WithTimeout calls do, and reports whether it returned in time. If it
// did not, it is left running.
func WithTimeout(timeout time.Duration, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

// ErrStalled means that a write has outlasted a TimeoutWriter's timeout.
var ErrStalled = errors.New("it is not taking any")

// TimeoutWriter drops data for as long as an earlier write is stalled. It is safe for
// concurrent use.
type TimeoutWriter struct {
	To      io.Writer
	Timeout time.Duration

	mu      sync.Mutex
	stalled chan error // the result of the write that outlasted Timeout
}

func (w *TimeoutWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled != nil && len(w.stalled) == 0 {
		return 0, ErrStalled
	}
	w.stalled = nil
	result, own := make(chan error, 1), bytes.Clone(data)
	if !WithTimeout(w.Timeout, func() {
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
