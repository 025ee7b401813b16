package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
)

// This file stops single runs: for a timeout, for a restart, and, in order, the
// services of a task that is ending. The reason is recorded first, and the signals
// follow from the record, so a successor keeps the same deadline.

// stopInterrupted records the timeouts that have passed, and sends the signals that are due.
func (e *engine) stopInterrupted() {
	if !e.supervised {
		return
	}
	for _, r := range e.running {
		p, last := &e.spec.Processes[r.process], e.lastRun(r.process)
		if p.Timeout > 0 && last.Interruption == nil && e.inItsStage(r.process) {
			if deadline := last.StartedMonotonic + p.Timeout; journal.Now() < deadline {
				e.wakeAt(deadline)
			} else {
				e.journal.Interrupted(p.Name, checkpoint.InterruptedTimeout, "")
			}
		}
		if last.Interruption != nil {
			e.signalStop(r)
			e.killAtDeadline(r, e.stopDeadline(r.process))
		}
	}
	for process, r := range e.draining {
		if e.drain(r) {
			delete(e.draining, process)
			e.release(r)
		}
	}
}

// stopDeadline is when an interrupted run gets SIGKILL, unless the task's deadline comes first.
func (e *engine) stopDeadline(process int) time.Duration {
	why, timeout := e.lastRun(process).Interruption, e.spec.Processes[process].Stop.Timeout
	if timeout == 0 && why.Kind == checkpoint.InterruptedStop {
		return async.Forever
	}
	return why.Monotonic + cmp.Or(timeout, e.spec.FinalizationWait)
}

// signalStop asks a run to end, once. As in Thermos the signal goes by default to the top
// process alone, which may have its own way of stopping its children.
func (e *engine) signalStop(r *run) {
	if r.signalled {
		return
	}
	r.signalled = true
	switch p := &e.spec.Processes[r.process]; {
	case p.Rules.Once:
		e.terminateCommand(r)
	case p.Stop.Group:
		var tree []proctree.Stat
		if top, ok := r.top(); ok {
			tree = proctree.WithDescendants(append(e.remainsOf(r), top))
		}
		r.signalGroup(p.Stop.Signal)
		e.signalOnce(slices.DeleteFunc(tree, func(s proctree.Stat) bool { return s.Group == r.pid }), p.Stop.Signal)
	default:
		r.signal(p.Stop.Signal)
		if p.Service && !e.inItsStage(r.process) {
			e.signalOnce(e.remainsOf(r), p.Stop.Signal)
		}
	}
	// A stopped process acts on no signal but SIGKILL.
	r.signalGroup(syscall.SIGCONT)
}

// killAtDeadline kills a run that is out of time, and gives up on one that outlives that.
func (e *engine) killAtDeadline(r *run, deadline time.Duration) {
	switch now := journal.Now(); {
	case now < deadline:
		e.wakeAt(deadline)
	case r.killed == 0:
		r.killed = now
		r.signalGroup(syscall.SIGKILL)
		fallthrough
	case now < r.killed+killTimeout:
		e.wakeAt(r.killed + killTimeout)
	default:
		e.journal.Lost(e.spec.Processes[r.process].Name)
		e.warn(fmt.Errorf("process %q did not end on SIGKILL", e.spec.Processes[r.process].Name))
		e.removeRun(r)
		e.wakeAt(now)
	}
}

// remainsOf returns the orphans of a run's process.
func (e *engine) remainsOf(r *run) []proctree.Stat {
	return slices.DeleteFunc(e.orphans(), func(s proctree.Stat) bool { return !r.left(s) })
}

// left reports whether an orphan is alive, and comes from the run's process.
func (r *run) left(orphan proctree.Stat) bool {
	return orphan.State != 'Z' && (orphan.Mark == 0 && orphan.Group == r.pid || orphan.Mark != 0 && orphan.Mark.Process() == r.process)
}

// stopsAsGroup reports whether a process's newest run has been interrupted, and all of it is waited for.
func (e *engine) stopsAsGroup(process int) bool {
	p, why := &e.spec.Processes[process], e.lastRun(process).Interruption
	return why != nil && (p.Stop.Group || p.Rules.Once)
}

// drain follows a run whose top process has gone, and reports whether the rest has too.
func (e *engine) drain(r *run) (gone bool) {
	remains, now := e.remainsOf(r), journal.Now()
	if len(remains) == 0 || r.killed != 0 && now >= r.killed+killTimeout {
		return true
	}
	if e.lastRun(r.process).Interruption == nil && e.killAt == 0 {
		return false // it waits for its followers
	}
	switch p := &e.spec.Processes[r.process]; {
	case !p.Stop.Group && !p.Rules.Once:
		// Each gets it when its parent has gone, as a server does when its wrapper has.
		e.signalOnce(remains, p.Stop.Signal)
	case !r.signalled:
		r.signalled = true
		e.signalOnce(proctree.WithDescendants(remains), p.Stop.Signal)
	}
	if e.killAt != 0 || now >= e.stopDeadline(r.process) {
		r.killed = cmp.Or(r.killed, now)
		child.KillTrees(remains)
	}
	e.wakeAt(now + 4*pollInterval)
	return false
}

// stopServices interrupts each service that nothing follows any more, and reports whether
// any is left. In the last fifth of the task's time it waits for no follower, so that
// one that hangs does not cost a database its chance to save.
func (e *engine) stopServices() (busy bool) {
	if !e.supervised {
		return false
	}
	e.findBackgroundServices()
	active := slices.AppendSeq(slices.Collect(maps.Values(e.draining)), maps.Values(e.running))
	for _, l := range e.leftovers {
		active = append(active, l.run)
	}
	followed, deadline := e.predecessors(active), e.deadline()
	lastCall := deadline - (deadline-e.cleaning().Monotonic)/5
	for _, r := range active {
		p := &e.spec.Processes[r.process]
		busy = busy || p.Service
		switch {
		case !p.Service || e.lastRun(r.process).Interruption != nil:
		case p.Ready != nil && followed[r.process] && journal.Now() < lastCall:
			e.wakeAt(lastCall)
		default:
			e.journal.Interrupted(p.Name, checkpoint.InterruptedStop, "")
			e.wakeAt(0)
		}
	}
	return busy
}

// predecessors returns the processes that any of these runs follows, directly or not.
func (e *engine) predecessors(runs []*run) map[int]bool {
	found := map[int]bool{}
	var queue []int
	for _, r := range runs {
		queue = append(queue, r.process)
	}
	for i := 0; i < len(queue); i++ {
		for _, before := range e.spec.Processes[queue[i]].Rules.After {
			if !found[before] {
				found[before], queue = true, append(queue, before)
			}
		}
	}
	return found
}
