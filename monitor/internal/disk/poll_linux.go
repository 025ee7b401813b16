package disk

import "time"

const (
	// pollPeriod leaves time, of the two seconds that are promised, to confirm an
	// overrun and stop the task. It divides the default intervals, so that the
	// collectors share their wake-ups. These are the regular polls.
	pollPeriod = 1250 * time.Millisecond
	// More polls come in between, until calmAfter has passed: since the task ran,
	// enough to see a file that is held for a second; since the figure moved, more.
	activePeriod = pollPeriod / 2
	quickPeriod  = pollPeriod / 6
	calmAfter    = 2 * pollPeriod
	// Without a limit, an idle task is polled at a growing multiple of idlePeriod,
	// which is the default interval for CPU and memory.
	idlePeriod = 4 * pollPeriod

	// followShare is the part of the CPU budget for samples that are taken only
	// because the task ran.
	followShare = 1.0 / 14
	// They may run ahead of that share by this much time, and further if free
	// space suggests a new peak.
	regularAdvance = 2 * pollPeriod
	newPeakAdvance = 15 * time.Second
)

// polling is what decides on samples between the scheduled ones.
type polling struct {
	paidUntil   time.Time // when followShare will have covered the samples so far
	ranAt       time.Time // when the task was last seen to have run
	movedAt     time.Time // when the figure last moved, or an idle task began to write
	unconfirmed bool      // the last sample may have been over the limit
}

func (p *polling) paidWithin(advance time.Duration) bool { return time.Until(p.paidUntil) <= advance }

func (p *polling) idle() bool { return time.Since(p.ranAt) >= calmAfter }

func (p *polling) moving() bool { return time.Since(p.movedAt) < calmAfter }

// poll says whether to sample ahead of the schedule.
func (s *sampler) poll(regular bool) reason {
	p, limited := &s.polling, s.config.LimitBytes > 0
	// The clocks come first: a statfs may set the runtime's monitor thread polling.
	ran, changed := s.taskRan(), s.quota == nil && s.watches.inotify.woke()
	if changed && (ran || !p.paidWithin(regularAdvance)) {
		p.movedAt = time.Now()
	}
	var lost int64
	if ran || limited {
		lost = s.activity.spaceLost()
	}
	switch {
	case p.unconfirmed && (regular || s.pace.loan < s.pace.income(loanPeriod)/2),
		regular && limited && lost > s.headroom():
		return mayBeOver
	case (changed || ran && regular) && p.paidWithin(regularAdvance),
		ran && p.moving() && p.paidWithin(0),
		ran && s.used+lost > s.peak.get().Bytes+s.notableChange() && p.paidWithin(newPeakAdvance):
		return taskRan
	case !regular:
	case ran && limited && s.activity.taskWrote(s.headroom()):
		return mayBeOver
	// Watches wake the collector for an idle task, and make a busy one's samples cheaper.
	case s.quota == nil && (p.idle() || ran && !s.watches.tooSmall()) && s.watches.startSpare():
		return taskRan
	}
	return noReason
}

// nextPeriod returns the period of the polls from now on. If the task is idle, it
// arranges for wake to be called when a file changes.
func (s *sampler) nextPeriod(wake func()) time.Duration {
	switch p := &s.polling; {
	case p.unconfirmed || p.moving():
		return quickPeriod
	case !p.idle():
		return activePeriod
	case s.quota == nil:
		s.watches.inotify.notify(wake)
	}
	if s.config.LimitBytes > 0 {
		return pollPeriod
	}
	return idlePeriod * (1 + time.Since(s.polling.ranAt)/(4*idlePeriod))
}

// taskRan says whether the task may have run since the last sample.
func (s *sampler) taskRan() bool {
	ran := s.activity.taskRan()
	if ran {
		s.polling.ranAt = time.Now()
	}
	return ran
}

func (s *sampler) notableChange() int64 { return max(256<<10, s.peak.get().Bytes/100) }

// noteSample takes a reading that has not yet replaced s.used.
func (s *sampler) noteSample(reading Reading, why reason, cpu time.Duration) {
	p, now := &s.polling, time.Now()
	// A pass that free space prompted may have missed a file as it was renamed.
	if change := reading.UsedBytes - s.used; max(change, -change) > s.notableChange() || why == mayBeOver && !p.idle() {
		p.movedAt = now
	}
	if why == taskRan && !s.pace.hurried {
		cpu += cpu/runtimeOverhead + wakingCost
		p.paidUntil = now.Add(max(0, p.paidUntil.Sub(now)) + time.Duration(float64(cpu)/(s.pace.budget*followShare)))
	}
}
