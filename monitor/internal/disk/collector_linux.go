package disk

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/monitor/internal/alarm"
)

// Collector measures one directory. Any call into a file system may hang, so
// the measuring is done by goroutines that the methods can leave behind.
type Collector struct {
	config Config

	mu      sync.Mutex // held by whichever goroutine is using sampler
	sampler *sampler   // nil if the directory could not be opened, and after Close
	broken  bool       // sampler is fit only to be closed
}

// New opens the directory, so call it before the task can replace that. If it
// cannot, it logs why, and the Collector has no readings.
func New(config Config) *Collector {
	config.CPUBudget = cmp.Or(max(0, config.CPUBudget), DefaultCPUBudget)
	config.Origin = cmp.Or(config.Origin, time.Now())
	config.Log = cmp.Or(config.Log, zap.NewNop())
	if config.PIDs == nil {
		config.PIDs = func() []int { return nil }
	}
	sampler, err := newSampler(config)
	if err != nil {
		config.Log.Warn("disk use will be neither measured nor enforced", zap.Error(err))
	}
	return &Collector{config: config, sampler: sampler}
}

// Run samples at once and then every Interval, until ctx ends. Between those it
// also reports an overrun, or a change of 1% of the limit, that a poll finds. It calls report on the caller's goroutine.
func (c *Collector) Run(ctx context.Context, report func(Reading)) {
	readings := make(chan Reading)
	go c.use(func(s *sampler) { c.schedule(ctx, s, readings) })
	for {
		select {
		case reading := <-readings:
			report(reading)
		case <-ctx.Done():
			return
		}
	}
}

// Last takes an unpaced sample, once Run's context has ended. It returns false
// if that fails or ctx ends first.
func (c *Collector) Last(ctx context.Context) (Reading, bool) {
	result := make(chan Reading, 1)
	go func() {
		defer close(result)
		c.use(func(s *sampler) {
			if c.broken {
				return
			}
			if reading, err := s.sample(ctx, final); err == nil {
				result <- reading
			}
		})
	}()
	select {
	case reading, ok := <-result:
		return reading, ok
	case <-ctx.Done():
		return Reading{}, false
	}
}

// Close releases the descriptors and watches, once Run's context has ended. It
// does not wait: the kernel takes milliseconds to close an inotify instance.
func (c *Collector) Close() {
	go c.use(func(s *sampler) {
		s.close()
		c.sampler = nil
	})
}

// use keeps a bug in work from ending the task. The totals cannot be trusted
// after one, so nothing more is measured.
func (c *Collector) use(work func(*sampler)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			c.broken = true
			c.config.Log.Warn("disk use is no longer measured or enforced, because of a bug in Dewar: please report it",
				zap.Any("panic", cause), zap.Stack("stack"))
		}
	}()
	if c.sampler != nil {
		work(c.sampler)
	}
}

// schedule is the one loop, with one timer, behind scheduled samples and polls.
func (c *Collector) schedule(ctx context.Context, s *sampler, readings chan<- Reading) {
	var (
		limit, interval = c.config.LimitBytes, c.config.Interval
		due             = time.Now()
		reported        Reading
		warned          bool
	)
	clock := alarm.New(ctx)
	defer clock.Close()
	for ctx.Err() == nil {
		woke := time.Now()
		why := scheduled
		if woke.Before(due) {
			why = s.poll()
		}
		if why != noReason {
			reading, err := s.sample(ctx, why)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				if !warned {
					c.config.Log.Warn("cannot measure disk use", zap.Error(err))
				}
				warned = true
			case why == scheduled || worthRecording(reading, reported, limit):
				reported = reading
				select {
				case readings <- reading:
				case <-ctx.Done():
				}
			}
		}
		if why == scheduled {
			due = alarm.Next(c.config.Origin, interval, woke.Add(max(time.Since(woke), interval/2)))
		}

		next := due
		if poll := alarm.Next(c.config.Origin, pollPeriod, woke); limit > 0 && poll.Before(due) {
			next = poll
		}
		clock.Wait(next)
	}
}

// worthRecording says whether an unscheduled reading is worth a record.
func worthRecording(now, before Reading, limit int64) bool {
	change := now.UsedBytes - before.UsedBytes
	return now.Overrun != before.Overrun || max(change, -change) > limit/100
}
