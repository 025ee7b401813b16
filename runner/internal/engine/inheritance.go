package engine

import (
	"maps"
	"os"
	"slices"
	"time"

	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
)

// A dead runner's processes are beneath the executor, and not beneath its successor. If the
// executor dies too they go to a stranger, and only those that were noted can be found. So
// none is forgotten before it has gone: a dying executor's list of children is empty.

// inherit notes the processes. Whatever is not known to be the executor's own is the task's.
func (e *engine) inherit(processes []proctree.Stat) {
	for _, stat := range processes {
		if stat.Mark != lineage.Executor && stat.PID != os.Getpid() {
			e.inheritance[stat.PID] = stat
		}
	}
}

func (e *engine) isInherited(pid int) bool {
	_, noted := e.inheritance[pid]
	return noted
}

// inheritFromExecutor notes the executor's new children, if it is alive.
func (e *engine) inheritFromExecutor() {
	if e.executorPID != 0 && os.Getppid() == e.executorPID {
		e.inherit(proctree.Children(e.executorPID, e.isInherited))
	}
}

// refreshInheritance reads each process again, and forgets those that have gone. A zombie
// stays while the executor has yet to reap it.
func (e *engine) refreshInheritance(skip func(pid int) bool) {
	for pid, last := range e.inheritance {
		if skip(pid) {
			continue
		}
		if now, ok := last.Refresh(); ok && (now.State != 'Z' || now.Parent == e.executorPID) {
			e.inheritance[pid] = now
		} else {
			delete(e.inheritance, pid)
		}
	}
}

// inheritedOrphans returns those of the inheritance whose parents have died.
func (e *engine) inheritedOrphans(skip func(pid int) bool) (orphans []proctree.Stat) {
	e.refreshInheritance(skip)
	e.inheritFromExecutor()
	for pid, stat := range e.inheritance {
		if !e.isInherited(stat.Parent) && !skip(pid) {
			orphans = append(orphans, stat)
		}
	}
	return orphans
}

// pollAdopted covers the double fault: the executor has died after a runner did, so nobody
// is left to report the exits of adopted runs, or to adopt their orphans.
func (e *engine) pollAdopted() {
	if e.orders != nil || e.executorPID == 0 {
		return
	}
	if began := journal.Now(); began >= e.nextWalk {
		e.refreshInheritance(func(int) bool { return false })
		e.inherit(proctree.WithDescendants(slices.Collect(maps.Values(e.inheritance))))
		e.nextWalk = began + 20*(journal.Now()-began) // a large tree must not take the CPU from its own shutdown
	}
	for _, r := range e.running {
		if r.adopted == nil {
			continue
		}
		if top, ok := r.top(); ok && top.State != 'Z' {
			e.wakeAt(journal.Now() + 50*time.Millisecond)
			continue
		}
		e.journal.Lost(e.spec.Processes[r.process].Name)
		e.removeRun(r)
	}
}
