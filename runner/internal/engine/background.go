package engine

import (
	"slices"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/proctree"
)

// A service's command may exit with 0 and leave its server in the background. What it
// left then stands for the run: it is stopped when the run would have been.

// noGroup is the pid of a run that ended so long ago that its number may have been reused.
const noGroup = -1

// keepsGroup reports whether a process's newest run has ended in a way that spares its
// process group, where "server &" leaves a server. A daemon's next run would meet that, and
// without /proc it could not be found again.
func (e *engine) keepsGroup(process int) bool {
	if e.spec.LeavesRest {
		return true
	}
	p, last := &e.spec.Processes[process], e.lastRun(process)
	return p.Ready != nil && !p.Rules.Daemon && last.State == checkpoint.RunSuccess && last.Interruption == nil && proctree.Visible()
}

// interrupt records why a process's newest run is to be stopped, whether or not its command has exited.
func (e *engine) interrupt(process int, kind checkpoint.InterruptionKind, detail string) {
	e.journal.Interrupted(e.spec.Processes[process].Name, kind, detail)
	if e.interruptedInBackground(process) && e.draining[process] == nil {
		e.draining[process] = &run{process: process, pid: noGroup}
	}
}

// interruptedInBackground reports whether a service's newest run was interrupted after its command had exited.
func (e *engine) interruptedInBackground(process int) bool {
	last := e.lastRun(process)
	return e.spec.Processes[process].Service && last.State.Terminal() &&
		last.Interruption != nil && last.Interruption.Monotonic > last.StoppedMonotonic
}

// findBackgroundServices takes in the services whose commands have exited and left a server behind.
func (e *engine) findBackgroundServices() {
	var orphans []proctree.Stat
	looked := false
	for process, p := range e.spec.Processes {
		last := e.lastRun(process)
		if !p.Service || last == nil || !last.State.Terminal() || last.Interruption != nil || e.draining[process] != nil {
			continue
		}
		if !looked {
			orphans, looked = e.orphans(), true
		}
		if r := (&run{process: process, pid: noGroup}); slices.ContainsFunc(orphans, r.left) {
			e.draining[process] = r
		}
	}
}
