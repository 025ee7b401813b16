package engine

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
)

// member is a process of a task group, which is stopped and ends by itself. The
// group is ACTIVE until all have ended, and the executor decides what the end of one
// means for the others. Nothing here outlives the runner: a successor is sent the
// stops again, and finds the ends in the checkpoint.
type member struct {
	stop *wire.Stop
	// killAt is when its orphans get SIGKILL. It is set once its own group is gone.
	killAt time.Duration
	ended  bool
}

// runMembers is runOrdinary for a group.
func (e *engine) runMembers() (outcome wire.Outcome, ending bool) {
	for starts := 0; e.startNext(starts); {
		starts++
	}
	ending = true
	for i := range e.members {
		if m := &e.members[i]; !m.ended && e.advanceMember(i) {
			m.ended = true
			e.notify(wire.Notice{MemberEnded: &wire.MemberEnd{Member: i, Outcome: e.memberOutcome(i)}})
		}
		ending = ending && e.members[i].ended
	}
	if !ending {
		return outcome, false
	}
	return e.groupOutcome(), true
}

// memberStop returns why and by when a member is to stop, or nil. A stop of the whole
// task is one of each member.
func (e *engine) memberStop(process int) *wire.Stop {
	if e.members == nil {
		return nil
	}
	own := e.members[process].stop
	if own == nil || e.stop == nil {
		return cmp.Or(own, e.stop)
	}
	return &wire.Stop{Outcome: own.Outcome, Deadline: min(own.Deadline, e.stop.Deadline)}
}

// inGrace reports whether a member whose run has ended was stopped, and still has time.
func (e *engine) inGrace(process int) bool {
	stop := e.memberStop(process)
	return stop != nil && journal.Now() < stop.Deadline && e.journal.State.Process(e.spec.Processes[process].Name).Last().Stop != nil
}

// advanceMember sends the signals that are due, and reports whether nothing is left of the member.
func (e *engine) advanceMember(process int) (ended bool) {
	m, stop, now := &e.members[process], e.memberStop(process), journal.Now()
	p := e.journal.State.Process(e.spec.Processes[process].Name)
	if p == nil {
		return false
	}
	if stop != nil && p.Last().State == checkpoint.RunWaiting {
		e.abandonStart(process)
	}
	if last := p.Last(); !last.State.Terminal() {
		if r := e.running[last.PID]; r != nil && stop != nil {
			e.signalMember(r, stop.Deadline)
		}
		return false
	}
	if slices.ContainsFunc(e.leftovers, func(l *leftoverGroup) bool { return l.run.process == process }) {
		return false
	}
	if stop == nil && e.unflushed[process] != nil {
		return false
	}
	m.killAt = cmp.Or(m.killAt, now+orphanGrace)
	if stop != nil {
		m.killAt = min(m.killAt, max(now, stop.Deadline))
	}
	orphans := e.orphansOf(process)
	if len(orphans) == 0 || now >= m.killAt+killTimeout {
		return true
	}
	if now < m.killAt {
		e.signalOnce(orphans, syscall.SIGTERM)
	} else {
		child.KillTrees(orphans)
	}
	e.wakeAt(now + pollInterval)
	return false
}

func (e *engine) signalMember(r *run, deadline time.Duration) {
	if !r.signalled {
		e.signalStop(r)
		e.signalOnce(slices.DeleteFunc(e.orphansOf(r.process), func(s proctree.Stat) bool { return s.Group == r.pid }), syscall.SIGTERM)
	}
	e.killAtDeadline(r, deadline)
}

// orphansOf leaves those that have dropped their mark to the end of the group.
func (e *engine) orphansOf(process int) []proctree.Stat {
	return slices.DeleteFunc(e.orphans(), func(s proctree.Stat) bool { return s.Mark != lineage.New(process, 0) })
}

func (e *engine) memberOutcome(process int) wire.Outcome {
	p := e.journal.State.Process(e.spec.Processes[process].Name)
	run := p.Last()
	var outcome wire.Outcome
	switch outcome.State, outcome.Reason = run.MemberEnd(); {
	case run.Stop != nil:
		outcome.Cause = run.Stop.Cause
		return outcome
	case outcome.State == checkpoint.TaskSuccess:
		outcome.Cause = "Task finished."
	default:
		outcome.Cause = "Task failed. " + e.describeProcess(process) + e.describeStderr(p)
	}
	if run.ReturnCode != nil {
		outcome.ExitCode, outcome.HasExitCode = *run.ReturnCode, true
	}
	return outcome
}

// groupOutcome is that of the first member that did not succeed, if there is one.
func (e *engine) groupOutcome() wire.Outcome {
	first, firstAt := 0, time.Duration(0)
	for i, p := range e.spec.Processes {
		run := e.journal.State.Process(p.Name).Last()
		if state, _ := run.MemberEnd(); state != checkpoint.TaskSuccess && (firstAt == 0 || run.StoppedMonotonic < firstAt) {
			first, firstAt = i, run.StoppedMonotonic
		}
	}
	return e.memberOutcome(first)
}
