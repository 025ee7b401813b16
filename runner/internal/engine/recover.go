package engine

import (
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// recover picks the task up where the checkpoint leaves it. For a first runner
// that is the beginning.
//
// When a runner dies its children, zombies too, become the executor's. So each
// run that was forked and whose end is not recorded is either alive, and among
// begin.Orphans, or has been reaped by the executor, and among the Exit orders.
// Its pid is in the checkpoint or, if it was the very last, in the launcher's receipt.
func (e *engine) recover(begin *wire.Begin, earlier []wire.Message[wire.Order]) {
	e.executorPID = begin.Executor
	e.inherit(begin.Orphans)
	prior := newInherited(begin.Orphans)
	for _, m := range earlier {
		switch o := m.Body; {
		case o.Pipe != nil && m.File != nil:
			key := runKey{o.Pipe.Spec.Process, o.Pipe.Spec.Run}
			prior.pumps[key] = append(prior.pumps[key], e.startPump(o.Pipe, m.File))
		case o.Exit != nil:
			prior.add(o.Exit.Stat)
		}
	}
	var unforked []int
	for process := range e.spec.Processes {
		if !e.adopt(process, prior, e.launcher.Forked) {
			unforked = append(unforked, process)
		}
	}
	e.makePlan()
	for process := range e.spec.Processes {
		e.beginProbe(process)
	}
	for _, m := range earlier {
		e.handleOrder(m.Body, true)
	}
	for _, process := range unforked {
		// A run is only ever left waiting in the stage that it belongs to.
		if e.stage() == checkpoint.TaskActive || e.stage() == checkpoint.TaskFinalizing {
			e.start(process)
		}
	}
	switch e.stage() {
	case checkpoint.TaskActive:
	case checkpoint.TaskCleaning:
		// The dead runner may not have sent the signals, so they are sent again.
		e.beginCleaning()
	default:
		e.notify(wire.Notice{Ending: new(e.outcome())})
	}
}

// adopt takes over a process's last run. It returns false if that run is
// recorded as about to start, but was never forked.
func (e *engine) adopt(process int, prior *inherited, receipt func(key uint64) (pid int, forked bool)) bool {
	name := e.spec.Processes[process].Name
	p := e.journal.State.Process(name)
	if p == nil {
		return true
	}
	last := p.Last()
	r := &run{process: process, pid: last.PID, mark: lineage.New(process, last.Number), pumps: prior.pumps[runKey{name, last.Number}]}
	if last.State.Terminal() {
		e.flush(r)
		hasGroup := prior.hasGroup(r, last.StoppedMonotonic)
		if e.stopsAsGroup(process) || e.interruptedInBackground(process) {
			if !hasGroup {
				r.pid = noGroup
			}
			// That its top process has gone shows that it had the signal.
			r.signalled, e.draining[process] = last.StoppedMonotonic > last.Interruption.Monotonic, r
		} else if hasGroup && !e.keepsGroup(process) {
			e.leftovers = append(e.leftovers, &leftoverGroup{run: r, since: journal.Now()})
		}
		return true
	}
	if last.State == checkpoint.RunWaiting {
		var forked bool
		if r.pid, forked = receipt(receiptKey(process, last.Number)); !forked {
			return false
		}
	}
	e.journal.Running(name, r.pid)
	top, found := prior.byPID[r.pid]
	if !found {
		e.journal.Lost(name)
		return true
	}
	r.adopted, e.running[r.pid] = &top, r
	return true
}

// inherited indexes the processes, alive or not, and the pipes that dead runners left.
type inherited struct {
	byPID  map[int]proctree.Stat
	groups map[int]lineage.Mark
	pumps  map[runKey][]*logs.Pump
}

type runKey struct {
	process string
	number  int
}

func newInherited(living []proctree.Stat) *inherited {
	prior := &inherited{
		byPID:  map[int]proctree.Stat{},
		groups: map[int]lineage.Mark{},
		pumps:  map[runKey][]*logs.Pump{},
	}
	for _, stat := range living {
		prior.add(stat)
		if prior.groups[stat.Group] == 0 {
			prior.groups[stat.Group] = stat.Mark
		}
	}
	return prior
}

func (prior *inherited) add(stat proctree.Stat) { prior.byPID[stat.PID] = stat }

// hasGroup reports whether a run that ended at that time has left members in its
// group. The group's number may have been reused since, which the members' marks
// show. If they have none, the end must be too recent for that.
func (prior *inherited) hasGroup(r *run, ended time.Duration) bool {
	const recent = 10 * time.Second
	mark, exists := prior.groups[r.pid]
	return exists && (mark == r.mark || (mark == 0 && journal.Now()-ended < recent))
}
