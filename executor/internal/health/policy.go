package health

import "time"

// policy turns the results of checks into verdicts. It has no clock or state.
type policy struct {
	// minPasses is how many passes in a row first make the task healthy.
	minPasses int
	// maxFailures is how many failures in a row are allowed. One more is fatal.
	maxFailures int
	// graceAttempts is Aurora's grace period: failures among this many first
	// attempts are ignored, even once the task is healthy.
	graceAttempts int
	// gracePeriod is Mesos's: failures within it are ignored until the first pass.
	gracePeriod time.Duration
	// limitAttempts gives the task graceAttempts+maxFailures+minPasses+1 attempts
	// to become healthy. Without it a task could flap for ever and never start.
	limitAttempts bool
}

// history summarizes the checks so far.
type history struct {
	attempts         int
	passes, failures int // in a row
	wasHealthy       bool
}

// record adds the result of a check, which ended at the given age of the task.
// The Kind is 0 if there is nothing to report.
func (p policy) record(h history, passed bool, age time.Duration) (history, Kind) {
	h.attempts++
	if passed {
		h.passes++
		becameHealthy := h.wasHealthy && h.failures > 0 || !h.wasHealthy && h.passes >= p.minPasses
		h.failures = 0
		if becameHealthy {
			h.wasHealthy = true
			return h, Healthy
		}
		return h, 0
	}
	h.passes = 0
	if h.attempts <= p.graceAttempts || !h.wasHealthy && p.gracePeriod > 0 && age <= p.gracePeriod {
		return h, 0
	}
	h.failures++
	left := p.attemptsLeft(h)
	tooFewLeft := p.limitAttempts && !h.wasHealthy && 1 < left && left < p.minPasses
	if tooFewLeft || h.failures > p.maxFailures {
		return h, Fatal
	}
	return h, Failure
}

// outOfAttempts reports whether the task has used up its attempts to become healthy.
func (p policy) outOfAttempts(h history) bool {
	return p.limitAttempts && !h.wasHealthy && p.attemptsLeft(h) < 0
}

func (p policy) attemptsLeft(h history) int {
	return p.graceAttempts + p.maxFailures + p.minPasses - h.attempts
}
