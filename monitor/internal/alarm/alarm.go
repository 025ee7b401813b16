// Package alarm wakes a goroutine at little cost to an idle program.
//
// A Go timer that expires wakes three threads: the poller, the runtime's
// monitor, and a spare that looks for work. A timerfd wakes the poller alone,
// until the goroutine makes an ordinary system call, which wakes the monitor.
// So raw calls pay only in a wake-up that makes no other kind: not in a sample,
// which writes files. BenchmarkWake measures this.
package alarm

import (
	"context"
	"time"
)

// Next returns the first time after t that is a whole number of periods from
// origin, which may lie on either side of t. Schedules that share an origin
// share their wake-ups, and never drift apart.
func Next(origin time.Time, period time.Duration, t time.Time) time.Time {
	past := t.Sub(origin) % period
	if past < 0 {
		return t.Add(-past)
	}
	return t.Add(period - past)
}

// sleep is Alarm.Wait by a Go timer.
func sleep(ctx context.Context, due time.Time) bool {
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
