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
func (e *engine) recover(begin *wire.Begin, earlier []order) {
	e.executor, e.inherited = begin.Executor, begin.Orphans
	left := newEstate(begin.Orphans)
	for _, o := range earlier {
		switch {
		case o.Pipe != nil && o.file != nil:
			key := runKey{o.Pipe.Stream.Process, o.Pipe.Stream.Run}
			left.pumps[key] = append(left.pumps[key], e.startPump(o.Pipe, o.file))
		case o.Exit != nil:
			left.add(o.Exit.Stat)
		}
	}
	var unforked []int
	for process := range e.spec.Processes {
		if !e.adopt(process, left) {
			unforked = append(unforked, process)
		}
	}
	e.makePlan()
	for _, o := range earlier {
		e.obey(o, true)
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
		// The signals may not have been sent. Twice is better than never.
		e.beginCleaning()
	default:
		e.notify(wire.Notice{Ending: new(e.outcome())})
	}
}

// adopt takes over a process's last run. It returns false if that run is
// recorded as about to start, but was never forked.
func (e *engine) adopt(process int, left *estate) bool {
	name := e.spec.Processes[process].Name
	p := e.journal.State.Process(name)
	if p == nil {
		return true
	}
	last := p.Last()
	r := &run{process: process, pid: last.PID, mark: lineage.New(process, last.Number), pumps: left.pumps[runKey{name, last.Number}]}
	top, found := left.byPID[last.PID]
	switch {
	case last.State.Terminal():
		if left.groups[last.PID] == r.mark {
			e.settling = append(e.settling, &leftovers{run: r, since: journal.Now()})
		}
		return true
	case last.State == checkpoint.RunWaiting:
		if top, found = left.first[r.mark]; !found {
			return false
		}
	case !found:
		e.journal.Lost(name)
		return true
	}
	r.pid, r.adopted = top.PID, &top
	e.journal.Running(name, r.pid)
	e.running[r.pid] = r
	return true
}

// estate is what dead runners left, living or not, indexed for adopt.
type estate struct {
	byPID  map[int]proctree.Stat
	groups map[int]lineage.Mark
	// first is the oldest bearer of each mark. All the others descend from it,
	// so it is the top process of a run whose pid was never recorded.
	first map[lineage.Mark]proctree.Stat
	pumps map[runKey][]*logs.Pump
}

type runKey struct {
	process string
	number  int
}

func newEstate(living []proctree.Stat) *estate {
	left := &estate{
		byPID:  map[int]proctree.Stat{},
		groups: map[int]lineage.Mark{},
		first:  map[lineage.Mark]proctree.Stat{},
		pumps:  map[runKey][]*logs.Pump{},
	}
	for _, stat := range living {
		left.add(stat)
		if stat.Mark != 0 {
			left.groups[stat.Group] = stat.Mark
		}
	}
	return left
}

func (left *estate) add(stat proctree.Stat) {
	left.byPID[stat.PID] = stat
	if first, ok := left.first[stat.Mark]; !ok || older(stat, first) {
		left.first[stat.Mark] = stat
	}
}

// older compares start times, and within one clock tick pids, which may have
// wrapped around but cannot have gone far.
func older(a, b proctree.Stat) bool {
	const wrapped = 1 << 14
	if a.Start != b.Start {
		return a.Start < b.Start
	}
	gap := b.PID - a.PID
	return (gap > 0 && gap < wrapped) || gap < -wrapped
}

// watchUnparented covers the double fault: the executor has died after a
// runner did, so nobody is left to report the exits of adopted runs.
func (e *engine) watchUnparented() {
	if e.orders != nil || e.executor == 0 {
		return
	}
	for _, r := range e.running {
		if r.adopted == nil {
			continue
		}
		if now, ok := proctree.Inspect(r.pid); ok && now.Start == r.adopted.Start && now.State != 'Z' {
			e.wakeAt(journal.Now() + 50*time.Millisecond)
			continue
		}
		e.journal.Lost(e.spec.Processes[r.process].Name)
		e.ended(r)
	}
}
