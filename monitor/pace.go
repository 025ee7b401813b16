package monitor

import "time"

const (
	// moveBytes is the least change in memory that makes a task active.
	moveBytes = 4 << 20
	// busyCores is the least CPU rate that keeps a task from being idle.
	busyCores = 0.05
	// An active task's memory is read at activePeriod, or as often as risingPeriod
	// and even urgentPeriod when its peak or its limit is at stake. The period grows
	// while memory is quiet: to busyPeriod, and without end if the task uses no CPU
	// either. idlePeriod is the default interval.
	urgentPeriod = time.Millisecond
	risingPeriod = 20 * time.Millisecond
	activePeriod = 100 * time.Millisecond
	busyPeriod   = 500 * time.Millisecond
	idlePeriod   = 5 * time.Second
	// sharedPeriod is that of the disk collector's quickest polls.
	sharedPeriod = idlePeriod / 24
	// fastestGrowth is about what one thread can fault in, in bytes a second.
	fastestGrowth = 2 << 30

	// Readings between samples may use 1/budgetShare of a core, and save up to
	// maxSavings of it. wakeCost is what waking the process adds to each, and to
	// each notification. Setting a threshold in the kernel wakes several threads.
	budgetShare   = 800
	maxSavings    = 20 * time.Millisecond
	wakeCost      = 200 * time.Microsecond
	thresholdCost = 3 * wakeCost
)

// pace decides when memory is read between samples, and which of those readings
// are recorded.
type pace struct {
	activeAt time.Duration // when memory last moved
	busy     bool          // by the newest CPU rate
	period   time.Duration // until the next reading, if there is time to spend
	urgent   bool          // the limit is moments away, and the budget does not apply

	// gained is the resident memory at which an urgent climb last gained moveBytes, and
	// gainedAt the time.
	gained   uint64
	gainedAt time.Duration

	spent time.Duration // of the savings
	cost  time.Duration // of the last reading

	// height is the resident memory that the next step of an approach is counted from,
	// and steppedAt the time of the last step.
	height    uint64
	steppedAt time.Duration
}

// observe takes the next reading. peak is the highest before it, and notified
// says that the kernel asked for it.
func (p *pace) observe(before, now memoryReading, peak uint64, notified bool) {
	elapsed := now.at - before.at
	p.spent = max(0, p.spent-elapsed/budgetShare)
	if notified {
		p.spend(wakeCost)
	}
	moved := minus(now.faulted, before.faulted) + minus(now.charge(), before.charge()) + minus(before.charge(), now.charge())
	grown := minus(now.resident, before.resident)
	// Slower than a fiftieth of the fastest, the active period is enough.
	fast := uint64(max(elapsed, urgentPeriod).Seconds() * fastestGrowth / 50)
	rising := grown >= min(fast, moveBytes) && now.resident > min(peak, nonZero(now.limit))/2
	if moved >= moveBytes || notified || rising {
		p.activeAt = now.at
	}

	wasUrgent, planned := p.urgent, p.period
	p.urgent = false
	p.period = max(p.quietFor(now)/4, activePeriod)
	if p.busy {
		p.period = min(p.period, busyPeriod)
	}
	headroom := float64(minus(now.limit, now.resident))
	switch {
	case rising && now.resident < now.limit:
		left := time.Duration(min(float64(elapsed)*headroom/float64(grown), float64(time.Hour)))
		p.period = min(max(left/4, urgentPeriod), risingPeriod)
		// Only a new peak is urgent, so that a task cannot stay so for long.
		p.urgent = left < 4*activePeriod && now.resident > peak
		if left >= 4*activePeriod && !p.hasSavings() {
			p.period = activePeriod
		}
	case !p.hasSavings():
	case rising, minus(now.highWater, before.highWater) >= fast:
		p.period = risingPeriod
	case now.limit > 0 && p.period == activePeriod:
		soonest := min(headroom/fastestGrowth, activePeriod.Seconds())
		p.period = max(time.Duration(soonest*float64(time.Second)), risingPeriod)
	}

	// No growth is seen just after another reading, or while the task waits for a core.
	// Neither is the end of a rise. But a slow leak must not keep a task urgent.
	switch paused := now.at - p.gainedAt; {
	case p.urgent:
		if now.resident >= p.gained+moveBytes {
			p.gained, p.gainedAt = now.resident, now.at
		}
	case wasUrgent && paused < activePeriod:
		p.urgent, p.period = true, min(max(planned, paused), risingPeriod)
	case elapsed < min(planned, risingPeriod):
		p.period = min(p.period, planned)
	}
}

// nonZero makes no limit the highest.
func nonZero(limit uint64) uint64 {
	if limit == 0 {
		return 1 << 63
	}
	return limit
}

func (p *pace) quietFor(now memoryReading) time.Duration { return now.at - p.activeAt }

// hasSavings leaves half of them for an approach to the limit.
func (p *pace) hasSavings() bool { return p.spent < maxSavings/2 }

// spend counts CPU time against the budget. A debt is not carried, since wait has
// made up for it by the next reading.
func (p *pace) spend(used time.Duration) { p.spent = min(p.spent+used, maxSavings) }

// wait returns the time until the next reading.
func (p *pace) wait() time.Duration {
	if p.urgent {
		return max(p.period, 4*p.cost)
	}
	return max(p.period, (p.spent+p.cost-maxSavings)*budgetShare)
}

// step reports whether a reading is a step of an approach to the limit: a tenth of
// it from 40% on, the crossing of 90%, and then a fortieth. A task that saws up and
// down has each height recorded once in an idlePeriod.
func (p *pace) step(before, now memoryReading) bool {
	if now.at-p.steppedAt > idlePeriod {
		p.height = min(p.height, before.resident)
	}
	var step bool
	switch {
	case now.oomKills > before.oomKills:
		step = true
	case nearLimit(now.resident, now.limit):
		step = !nearLimit(p.height, now.limit) || now.resident >= p.height+now.limit/40
	case now.limit > 0 && now.resident >= now.limit/10*4:
		step = now.resident >= p.height+now.limit/10
	}
	if step {
		p.height, p.steppedAt = max(p.height, now.resident), now.at
	}
	return step
}

func nearLimit(resident, limit uint64) bool { return limit > 0 && resident >= limit-limit/10 }
