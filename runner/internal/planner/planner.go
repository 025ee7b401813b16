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
	// After lists the processes that must finish, or be ready, first.
	After       []int
	MaxFailures int
	Daemon      bool
	Ephemeral   bool
	// Once fails the process if its first run does not succeed, even by a signal.
	Once        bool
	MinDuration time.Duration
	// HasReadiness lets the processes after this one start when it is ready, and not otherwise.
	HasReadiness bool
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
	Restarts int // of the runs, those that were restarted on request
	Failures int
	Running  bool
	WasReady bool
	// These describe the last run, if it is over.
	Succeeded bool
	Restarted bool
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
	states   []state
	// doomed counts the open processes that wait for one that will never let them start.
	doomed       int
	hasReadiness bool
}

type state struct{ running, released, doomed bool }

// New returns the plan that follows from the processes' histories.
func New(rules []Rules, limits Limits, history func(process int) History) *Plan {
	p := &Plan{rules: rules, limits: limits, blockers: make([]int, len(rules)), unblocks: make([][]int, len(rules))}
	p.states = make([]state, len(rules))
	histories := make([]History, len(rules))
	for i, r := range rules {
		if r.Absent {
			continue
		}
		if !r.Ephemeral {
			p.open++
		}
		p.hasReadiness = p.hasReadiness || r.HasReadiness
		if histories[i] = history(i); histories[i].Runs > 0 {
			p.states[i].running = true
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
		if h.WasReady {
			p.Ready(i)
		}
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
	process = heap.Pop(&p.queue).(entry).process
	p.states[process].running = true
	p.running++
	return process, true
}

// Due returns when Next will have a process, or false if a run must end first.
func (p *Plan) Due() (time.Duration, bool) {
	if p.queue.Len() == 0 || (p.limits.Concurrency > 0 && p.running >= p.limits.Concurrency) {
		return 0, false
	}
	return p.queue.entries[0].due, true
}

// Ended tells the plan of the end of a process's run, if it has not been told.
func (p *Plan) Ended(process int, h History) {
	r := p.rules[process]
	if !p.states[process].running {
		return
	}
	p.states[process].running = false
	p.running--
	exhausted := r.MaxFailures > 0 && h.Failures >= r.MaxFailures && !h.Succeeded
	switch {
	case h.Restarted:
		p.queue.add(process, -1) // ahead of any that waits for its place
	case r.Once && h.Succeeded:
		p.finish(process)
	case r.Once, p.limits.Runs > 0 && h.Runs-h.Restarts >= p.limits.Runs, exhausted && !r.Ephemeral:
		p.failed = append(p.failed, process)
		p.close(process)
		p.doom(process)
	case exhausted && r.HasReadiness:
		// An ephemeral process fails the task only by keeping it from its work.
		if p.doom(process) {
			p.failed = append(p.failed, process)
		}
	case exhausted, h.Succeeded && !r.Daemon:
		p.finish(process)
	default:
		p.queue.add(process, h.Ended+r.MinDuration)
	}
}

// Ready tells the plan that a run has passed its readiness check.
func (p *Plan) Ready(process int) { p.release(process) }

func (p *Plan) finish(process int) {
	p.close(process)
	p.release(process)
}

func (p *Plan) release(process int) {
	if p.states[process].released {
		return
	}
	p.states[process].released = true
	for _, next := range p.unblocks[process] {
		if p.blockers[next]--; p.blockers[next] == 0 {
			p.queue.add(next, 0)
		}
	}
}

// doom marks all that waits for a process that will not run again, and reports
// whether that adds one that the task needs.
func (p *Plan) doom(process int) (needed bool) {
	if p.states[process].released {
		return false
	}
	before := p.doomed
	for stack := []int{process}; len(stack) > 0; {
		process, stack = stack[len(stack)-1], stack[:len(stack)-1]
		for _, next := range p.unblocks[process] {
			if p.states[next].doomed {
				continue
			}
			p.states[next].doomed, stack = true, append(stack, next)
			if !p.rules[next].Ephemeral {
				p.doomed++
			}
		}
	}
	return p.doomed > before
}

func (p *Plan) close(process int) {
	if !p.rules[process].Ephemeral {
		p.open--
	}
}

// Complete reports whether only ephemeral processes are left.
func (p *Plan) Complete() bool { return p.open == 0 }

// Deadlocked reports whether all that is left waits for a process that failed. Thermos
// says so only once the ephemeral processes have ended too. Under a readiness check
// those are servers, which never do.
func (p *Plan) Deadlocked() bool {
	return !p.Complete() && (p.running == 0 && p.queue.Len() == 0 || p.hasReadiness && p.doomed == p.open)
}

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
