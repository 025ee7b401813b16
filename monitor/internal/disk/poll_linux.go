package disk

import (
	"context"
	"sync"
	"time"
)

const (
	// pollPeriod leaves time, of the two seconds that are promised, to confirm an
	// overrun and stop the task. It divides the default intervals, so that the
	// collectors share their wake-ups.
	pollPeriod = 1250 * time.Millisecond
	// Quick polls come in between, until quickFor after the figure last moved.
	quickPeriod = pollPeriod / 5
	quickFor    = 2 * pollPeriod

	// followShare is the part of the CPU budget for samples that are taken only
	// because the task ran.
	followShare = 1.0 / 5
	// A regular poll may run ahead of that share by this much time, and further if
	// free space suggests a new peak. A quick poll may not.
	regularAdvance = 2 * pollPeriod
	newPeakAdvance = 20 * time.Second

	// longestGap is how long an active task may go unmeasured before its peak is
	// called a lower bound.
	longestGap = 2 * pollPeriod
	// idlePolls is how many polls must find a task idle before they can stop.
	idlePolls = 2
)

// polling is what decides on samples between the scheduled ones.
type polling struct {
	paidUntil   time.Time // when followShare will have covered the samples so far
	quickUntil  time.Time
	activeSince time.Time // when the task was first seen to run since the last sample
	idle        int       // polls in a row that found the task idle
	unconfirmed bool      // the last sample may have been over the limit
}

// peak is the highest reading so far. It is safe for concurrent use.
type peak struct {
	mu sync.Mutex
	Peak
}

func (p *peak) raise(bytes int64, lowerBound bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Peak = Peak{max(p.Bytes, bytes), p.LowerBound || lowerBound}
}

func (p *peak) get() Peak {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.Peak
}

// poll says whether to sample ahead of the schedule.
func (s *sampler) poll() reason {
	// The clocks come first: a statfs may set the runtime's monitor thread polling.
	ran, limited := s.taskRan(), s.config.LimitBytes > 0
	if !ran {
		s.polling.idle++
		if !limited {
			return noReason
		}
	}
	lost := s.activity.spaceLost()
	switch {
	case limited && lost > s.headroom(), s.polling.unconfirmed:
		return mayBeOver
	case !ran:
		return noReason
	case s.paidWithin(regularAdvance),
		s.paidWithin(newPeakAdvance) && s.used+lost > s.peak.get().Bytes+s.notableChange():
		return taskRan
	}
	return noReason
}

// quickPoll is a poll between the regular ones.
func (s *sampler) quickPoll() reason {
	switch {
	case s.polling.unconfirmed && s.pace.loan < s.pace.income(loanPeriod)/2:
		return mayBeOver
	case s.paidWithin(0) && s.taskRan():
		return taskRan
	}
	return noReason
}

func (s *sampler) paidWithin(advance time.Duration) bool {
	return time.Until(s.polling.paidUntil) <= advance
}

// taskRan says whether the task may have run since the last sample.
func (s *sampler) taskRan() bool {
	if s.polling.activeSince.IsZero() && s.activity.taskRan() {
		s.polling.activeSince, s.polling.idle = time.Now(), 0
	}
	return !s.polling.activeSince.IsZero()
}

func (s *sampler) notableChange() int64 { return max(256<<10, s.peak.get().Bytes/100) }

// noteSample takes a reading that has not yet replaced s.used.
func (s *sampler) noteSample(reading Reading, why reason, cpu time.Duration) {
	p, now := &s.polling, time.Now()
	s.peak.raise(reading.UsedBytes, reading.LowerBound || !p.activeSince.IsZero() && now.Sub(p.activeSince) > longestGap)
	p.activeSince = time.Time{}
	if change := reading.UsedBytes - s.used; max(change, -change) > s.notableChange() || why == mayBeOver && p.idle == 0 || p.unconfirmed {
		p.quickUntil = now.Add(quickFor)
	}
	if why == taskRan && !s.pace.hurried {
		cpu += cpu/runtimeOverhead + wakingCost
		p.paidUntil = now.Add(max(0, p.paidUntil.Sub(now)) + time.Duration(float64(cpu)/(s.pace.budget*followShare)))
	}
}

// sleep spares an idle task without a reservation the cost of polls: it waits
// until a file changes or due comes. It returns false at once if polls are needed.
func (s *sampler) sleep(ctx context.Context, due time.Time) bool {
	if !s.maySleep() {
		return false
	}
	if !s.watches.always {
		s.watches.always = true // from the next sample on
		if _, err := s.sample(ctx, taskRan); err != nil || !s.maySleep() {
			return false
		}
	}
	if s.watches.inotify == nil || len(s.watches.missed)+len(s.tree.unreadable) > 0 || s.tree.current() == nil {
		return false
	}
	if s.watches.inotify.wait(ctx, due) {
		// If the change is not the task's, as when Dewar adds to usage.log, one sample is enough.
		if s.taskRan() {
			s.polling.quickUntil = time.Now().Add(quickFor)
		}
		s.polling.activeSince = time.Now()
	}
	return true
}

// maySleep says whether the task is idle, and cannot grow without an event.
func (s *sampler) maySleep() bool {
	return s.config.LimitBytes == 0 && s.polling.idle >= idlePolls && s.polling.activeSince.IsZero() && s.static && !s.open.sparse
}
