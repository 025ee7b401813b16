package alarm

import (
	"context"
	"math"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	origin := time.Now()
	for after, want := range map[time.Duration]time.Duration{-11: -10, -10: -5, -1: 0, 0: 5, 4: 5, 5: 10, 61: 65} {
		if got := Next(origin, 5, origin.Add(after)).Sub(origin); got != want {
			t.Errorf("after %d: got %d, want %d", after, got, want)
		}
	}
}

func TestWaitIsNeverEarlyAndEndsWithItsContext(t *testing.T) {
	for name, open := range map[string]func(context.Context) *Alarm{
		"usual":             New,
		"without a timerfd": func(ctx context.Context) *Alarm { return &Alarm{ctx: ctx} },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		a := open(ctx)
		for _, delay := range []time.Duration{-time.Hour, 0, 1, time.Millisecond, time.Microsecond, 20 * time.Millisecond} {
			if due := time.Now().Add(delay); !a.Wait(due) || time.Now().Before(due) {
				t.Errorf("%s: did not wait for %v", name, delay)
			}
		}
		time.AfterFunc(10*time.Millisecond, cancel)
		if a.Wait(time.Now().Add(math.MaxInt64)) || a.Wait(time.Now()) {
			t.Errorf("%s: rang after its context ended", name)
		}
		a.Close()
	}
}
