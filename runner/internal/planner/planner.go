// Package planner decides which of a task's processes runs next, by Thermos's
// rules. It has no clock and does no I/O: times are readings of the caller's
// monotonic clock. A whole task costs time linear in its size, apart from a heap.
package planner

import (
	"container/heap"
	"time"
)

// Rules are one process's part in the plan. Processes are known by index.
type Rules struct {
	// Absent leaves the process to another plan.
	Absent bool
	// After lists the processes that must finish first.
	After       []int
	MaxFailures int
	Daemon      bool
	Ephemeral   bool
	// Once fails the process if its first run does not succeed, even by a signal.
	Once        bool
	MinDuration time.Duration
}

// Limits apply to the whole plan. Zero is no limit.
type Limits struct {
	Concurrency int
	// Runs is the number of the run that fails a process, whatever its result.
	Runs int
}

// History is what has happened to a process so far.
type History struct {
	Runs     int // started, a running one too
	Failures int
	Running  bool
	// Succeeded and Ended describe the last run, if it is over.
	Succeeded bool
	Ended     time.Duration
}

// Plan is the progress of a set of processes.
type Plan struct {
	rules    []Rules
	limits   Limits
	blockers []int   // how many of After have not finished
	unblocks [][]int // the reverse of After
	queue    queue   // unblocked processes that are not running
	running  int
	open     int // processes that are not ephemeral, and have neither finished nor failed
	failed   []int
}

// New returns the plan that follows from the processes' histories.
func New(rules []Rules, limits Limits, history func(process int) History) *Plan {
	p := &Plan{rules: rules, limits: limits, blockers: make([]int, len(rules)), unblocks: make([][]int, len(rules))}
	histories := make([]History, len(rules))
	for i, r := range rules {
		if r.Absent {
			continue
		}
		if !r.Ephemeral {
			p.open++
		}
		if histories[i] = history(i); histories[i].Runs > 0 {
			p.running++
			continue
		}
		p.blockers[i] = len(r.After)
		for _, before := range r.After {
			p.unblocks[before] = append(p.unblocks[before], i)
		}
		if len(r.After) == 0 {
			p.queue.add(i, 0)
		}
	}
	for i, h := range histories {
		if h.Runs > 0 && !h.Running {
			p.Ended(i, h)
		}
	}
	return p
}

// Next returns a process to start now, which then counts as running.
func (p *Plan) Next(now time.Duration) (process int, ok bool) {
	if due, ok := p.Due(); !ok || due > now {
		return 0, false
	}
	p.running++
	return heap.Pop(&p.queue).(entry).process, true
}

// Due returns when Next will have a process, or false if a run must end first.
func (p *Plan) Due() (time.Duration, bool) {
	if p.queue.Len() == 0 || (p.limits.Concurrency > 0 && p.running >= p.limits.Concurrency) {
		return 0, false
	}
	return p.queue.entries[0].due, true
}

// Ended tells the plan of the end of a process's run.
func (p *Plan) Ended(process int, h History) {
	r := p.rules[process]
	if r.Absent {
		return
	}
	p.running--
	exhausted := r.MaxFailures > 0 && h.Failures >= r.MaxFailures
	switch {
	case r.Once && h.Succeeded:
		p.finish(process)
	case r.Once, p.limits.Runs > 0 && h.Runs >= p.limits.Runs, exhausted && !r.Ephemeral:
		p.failed = append(p.failed, process)
		p.close(process)
	case exhausted, h.Succeeded && !r.Daemon:
		p.finish(process)
	default:
		p.queue.add(process, h.Ended+r.MinDuration)
	}
}

func (p *Plan) finish(process int) {
	p.close(process)
	for _, next := range p.unblocks[process] {
		if p.blockers[next]--; p.blockers[next] == 0 {
			p.queue.add(next, 0)
		}
	}
}

func (p *Plan) close(process int) {
	if !p.rules[process].Ephemeral {
		p.open--
	}
}

// Complete reports whether only ephemeral processes are left.
func (p *Plan) Complete() bool { return p.open == 0 }

// Deadlocked reports whether all that is left waits for a process that failed.
func (p *Plan) Deadlocked() bool { return !p.Complete() && p.running == 0 && p.queue.Len() == 0 }

// Failed returns the processes that have failed for good, in that order.
func (p *Plan) Failed() []int { return p.failed }

// Blocked returns the processes that are waiting for another.
func (p *Plan) Blocked() (blocked []int) {
	for i, n := range p.blockers {
		if n > 0 {
			blocked = append(blocked, i)
		}
	}
	return blocked
}
