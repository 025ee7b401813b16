package records

import (
	"context"
	"time"
)

// The pause between polls grows from the first to the second while a task is quiet.
const (
	shortestPause = 2 * time.Millisecond
	longestPause  = 100 * time.Millisecond
)

// Until polls until ended reports true, and then drains. It asks before each
// poll, and at once whenever wake delivers; wake may be nil. An error from ended
// is returned, as are those of Poll.
func (f *Follower) Until(ctx context.Context, wake <-chan struct{}, ended func() (bool, error)) error {
	for pause := shortestPause; ; {
		if over, err := ended(); err != nil {
			return err
		} else if over {
			return f.Drain(ctx)
		}
		began := time.Now()
		progress, err := f.Poll(ctx)
		if err != nil {
			return err
		}
		if progress {
			pause = shortestPause
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		// With thousands of quiet processes, polling still takes little of a core.
		case <-time.After(max(pause, min(20*time.Since(began), time.Second))):
		}
		pause = min(2*pause, longestPause)
	}
}
