package health

import "time"

// policy turns the results of checks into verdicts. It has no clock or state.
type policy struct {
	// passes in a row make the task healthy for the first time.
	passes int
	// tolerated failures in a row are survived; one more is fatal.
	tolerated int
	// forgiven is Aurora's grace: the number of first attempts whose failure
	// does not count, even once the task is healthy.
	forgiven int
	// grace is Mesos's: failures this early do not count, until the first pass.
	grace time.Duration
	// deadline allows forgiven+tolerated+passes attempts, and one more, for
	// becoming healthy. Without it a task could flap for ever and never start.
	deadline bool
}

// history is all that a policy needs to know of the checks so far.
type history struct {
	attempts         int
	passes, failures int // in a row
	wasHealthy       bool
}

// judge adds a check that ended at the given age of the task. The Kind is 0 if
// there is no news.
func (p policy) judge(h history, passed bool, age time.Duration) (history, Kind) {
	h.attempts++
	if passed {
		h.passes++
		news := h.wasHealthy && h.failures > 0 || !h.wasHealthy && h.passes >= p.passes
		h.failures = 0
		if news {
			h.wasHealthy = true
			return h, Healthy
		}
		return h, 0
	}
	h.passes = 0
	if h.attempts <= p.forgiven || !h.wasHealthy && p.grace > 0 && age <= p.grace {
		return h, 0
	}
	h.failures++
	left := p.attemptsLeft(h)
	hopeless := p.deadline && !h.wasHealthy && 1 < left && left < p.passes
	if hopeless || h.failures > p.tolerated {
		return h, Fatal
	}
	return h, Failure
}

// overdue reports that the task has had all its attempts at becoming healthy.
func (p policy) overdue(h history) bool {
	return p.deadline && !h.wasHealthy && p.attemptsLeft(h) < 0
}

func (p policy) attemptsLeft(h history) int {
	return p.forgiven + p.tolerated + p.passes - h.attempts
}
