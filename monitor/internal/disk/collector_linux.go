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
	peak   peak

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
	c := &Collector{config: config}
	var err error
	if c.sampler, err = newSampler(config, &c.peak); err != nil {
		config.Log.Warn("disk use will be neither measured nor enforced", zap.Error(err))
	}
	return c
}

// Run samples at once and then every Interval, until ctx ends. Between those it
// polls, and reports an overrun or a change of 1% of the limit. It calls report
// on the caller's goroutine.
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
func (c *Collector) Last(ctx context.Context) (last Reading, ok bool) {
	results := make(chan Reading, 1)
	go func() {
		defer close(results)
		c.use(func(s *sampler) {
			if c.broken {
				return
			}
			if reading, err := s.sample(ctx, final); err == nil {
				results <- reading
			}
		})
	}()
	select {
	case last, ok = <-results:
	case <-ctx.Done():
	}
	return last, ok
}

// Peak never waits for a sample in progress.
func (c *Collector) Peak() Peak { return c.peak.get() }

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

// schedule is the one loop behind scheduled samples and polls.
func (c *Collector) schedule(ctx context.Context, s *sampler, readings chan<- Reading) {
	var (
		origin, interval = c.config.Origin, c.config.Interval
		due, pollDue     time.Time
		latest, reported Reading
		warned           bool
	)
	clock := alarm.New(ctx)
	defer clock.Close()
	for ctx.Err() == nil {
		woke := time.Now()
		why, regular := scheduled, !woke.Before(pollDue)
		if woke.Before(due) {
			why = s.poll(regular)
		}

		report := false
		if why != noReason {
			switch reading, err := s.sample(ctx, why); {
			case ctx.Err() != nil:
				return
			case err == nil:
				latest, report = reading, why == scheduled || reading.Overrun != reported.Overrun
			case !warned:
				c.config.Log.Warn("cannot measure disk use", zap.Error(err))
				warned = true
			}
		}
		if report || regular && latest.Method != "" && s.worthRecording(reported, latest) {
			reported = latest
			select {
			case readings <- latest:
			case <-ctx.Done():
				return
			}
			if latest.Overrun && c.config.OverrunOnce {
				s.dropLimit()
			}
		}

		if why == scheduled {
			due = alarm.Next(origin, interval, woke.Add(max(time.Since(woke), interval/2)))
		}
		pollDue = alarm.Next(origin, pollPeriod, woke)
		next := alarm.Next(origin, s.nextPeriod(), time.Now())
		if pollDue.Before(next) {
			next = pollDue
		}
		if due.Before(next) {
			next = due
		}
		clock.Wait(next)
	}
}

// worthRecording says whether a change between scheduled samples is reported.
func (s *sampler) worthRecording(before, now Reading) bool {
	limit := s.config.LimitBytes
	far := func(a, b int64) bool { return max(a-b, b-a) > limit/100 || (a > limit) != (b > limit) }
	return limit > 0 && (far(before.UsedBytes, now.UsedBytes) || far(before.SandboxBytes(), now.SandboxBytes()))
}
