package monitor

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/monitor/internal/alarm"
)

// firstSampleDelay is the longest wait for a collector's first sample, so that
// viewers soon have something to show.
const firstSampleDelay = time.Second

// startCollector sets a collector up at once, and runs it on a goroutine of its own.
func (m *Monitor) startCollector(ctx context.Context, name string, setUp func() (run func(context.Context))) {
	defer recoverPanic(name, m.warn)
	run := setUp()
	m.collectors.Go(func() {
		defer recoverPanic(name, m.warn)
		run(ctx)
	})
}

// recoverPanic, when deferred, keeps a bug in the monitor from ending the task.
func recoverPanic(name string, warn func(string, ...zap.Field)) {
	if cause := recover(); cause != nil {
		warn("the monitor's "+name+" figures stop here, because of a bug in Dewar: please report it",
			zap.Any("panic", cause), zap.Stack("stack"))
	}
}

// every calls sample at each interval until ctx ends. A late sample skips
// ticks, and the next is always at least half an interval away.
func (m *Monitor) every(ctx context.Context, interval time.Duration, sample func()) {
	clock := alarm.New(ctx)
	defer clock.Close()
	for due := m.started.Add(min(interval, firstSampleDelay)); clock.Wait(due); {
		sample()
		due = alarm.Next(m.origin(), interval, time.Now().Add(interval/2))
	}
}

// origin is a time at which every collector is due, so that they wake together.
func (m *Monitor) origin() time.Time { return m.started.Add(firstSampleDelay) }
