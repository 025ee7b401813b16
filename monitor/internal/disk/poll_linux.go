package disk

import "time"

const (
	// pollPeriod leaves time, of the two seconds that are promised, to confirm an
	// overrun and stop the task. It divides the default intervals, so that the
	// collectors share their wake-ups. These are the regular polls.
	pollPeriod = 1250 * time.Millisecond
	// More polls come in between, until calmAfter has passed: since the task ran,
	// enough to see a file that is held for a second; since the figure moved, more.
	activePeriod = pollPeriod / 3
	quickPeriod  = pollPeriod / 6
	calmAfter    = 2 * pollPeriod

	// nearBytes is headroom so small that a neighbour's deletions can easily hide its loss.
	nearBytes = 64 << 20
)

// poll reads the signs, and says whether to sample ahead of the schedule.
func (s *sampler) poll(regular bool) reason {
	if s.unconfirmed && (regular || s.pace.mayBorrowFreely()) {
		return mayBeOver
	}
	// The clocks come first: a statfs may set the runtime's monitor thread polling.
	running := s.activity.clocksMoved()
	if !s.activity.ran && s.config.LimitBytes == 0 {
		return noReason
	}
	s.activity.readFreeSpace()
	closely := regular || s.moving()
	if running && closely {
		s.activity.listTask()
	}
	if regular && s.mayBeOver() {
		return mayBeOver
	}
	if !s.activity.ran {
		return noReason
	}

	peak := s.peak.get().Bytes
	toPeak := peak - s.used + notableChange(peak)
	toLimit := s.config.LimitBytes > 0 && (s.activity.either() > s.headroom() || closely && s.nearLimit())
	if !toLimit && s.activity.either() <= toPeak {
		return noReason
	}
	weight := s.sampleWeight()
	large := s.walker.last.weight >= watchWeight
	if running && !closely && s.pace.affordsLook(weight, true) {
		s.activity.listTask()
	}
	// Half of the credit is kept for the looks that are likely to find something.
	wellAbovePeak := s.activity.agreed() > toPeak+peak/16
	if s.pace.affordsLook(weight, toLimit || wellAbovePeak) {
		return look
	}
	if wellAbovePeak && large {
		s.peak.addUnmeasured(s.used + s.activity.agreed())
	}
	return noReason
}

// mayBeOver says whether the signs call for a sample whatever it costs.
func (s *sampler) mayBeOver() bool {
	if s.config.LimitBytes == 0 || !s.activity.ran && s.walker.isCostly() {
		return false
	}
	if s.climbing && s.activity.ran {
		return true
	}
	if s.used > s.config.LimitBytes/2 {
		return s.activity.either() > s.headroom()
	}
	if !s.overwrites && s.activity.written > s.headroom() {
		return true
	}
	// An unpacked tree's directories are not among the writes, so a part is enough.
	trustFreeSpace := !s.hasNeighbours || s.activity.written > s.headroom()/16
	return trustFreeSpace && s.activity.lost > s.headroom()
}

// urgent says whether a sample that is about to pause should hurry instead.
func (s *sampler) urgent() bool {
	if s.over(s.walker.bytes) {
		return true
	}
	if s.config.LimitBytes == 0 || !s.pace.mayBorrowFreely() {
		return false
	}
	s.activity.readFreeSpace()
	if s.activity.clocksMoved() && time.Since(s.listedAt) >= pollPeriod {
		s.listedAt = time.Now()
		s.activity.listTask()
	}
	return s.suspected || s.activity.ran && s.mayBeOver()
}

func (s *sampler) headroom() int64 { return max(0, s.config.LimitBytes-s.used) }

func (s *sampler) nearLimit() bool { return s.headroom() < nearBytes }

func (s *sampler) moving() bool { return time.Since(s.movedAt) < calmAfter }

func notableChange(peak int64) int64 { return max(256<<10, peak/100) }

// nextPeriod returns the period of the polls from now on.
func (s *sampler) nextPeriod() time.Duration {
	switch {
	case s.unconfirmed || s.moving():
		return quickPeriod
	case time.Since(s.activity.ranAt) < calmAfter:
		return activePeriod
	}
	return pollPeriod
}
