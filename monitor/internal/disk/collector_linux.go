package disk

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Collector measures one directory. Any call into a file system may hang, so
// the measuring is done by goroutines that the methods can leave behind.
type Collector struct {
	config Config

	mu      sync.Mutex // held by whichever goroutine is using sampler
	sampler *sampler   // nil if the directory could not be opened, and after Close
}

// New opens the directory, so call it before the task can replace that. If it
// cannot, it logs why, and the Collector has no readings.
func New(config Config) *Collector {
	if config.CPUBudget <= 0 {
		config.CPUBudget = DefaultCPUBudget
	}
	if config.Log == nil {
		config.Log = zap.NewNop()
	}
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
// also reports an overrun, or a change of 1% of the limit, that the tripwire
// finds. It calls report on the caller's goroutine.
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

func (c *Collector) use(work func(*sampler)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sampler != nil {
		work(c.sampler)
	}
}

// schedule is the one loop, with one timer, behind scheduled samples and the
// tripwire.
func (c *Collector) schedule(ctx context.Context, s *sampler, readings chan<- Reading) {
	var (
		limit, interval = c.config.LimitBytes, c.config.Interval
		due             = time.Now()
		reported        Reading
		warned          bool
	)
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for ctx.Err() == nil {
		woke := time.Now()
		why := scheduled
		if woke.Before(due) {
			why = s.tripped()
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
			case why == scheduled || isNews(reading, reported, limit):
				reported = reading
				select {
				case readings <- reading:
				case <-ctx.Done():
				}
			}
		}
		if why == scheduled {
			due = due.Add((time.Since(due)/interval + 1) * interval)
		}

		wait := time.Until(due)
		if limit > 0 {
			wait = min(wait, tripwirePeriod-time.Since(woke))
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// isNews says whether an unscheduled reading is worth a record.
func isNews(now, before Reading, limit int64) bool {
	change := now.UsedBytes - before.UsedBytes
	return now.Overrun != before.Overrun || max(change, -change) > limit/100
}
