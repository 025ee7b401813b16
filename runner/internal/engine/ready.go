package engine

import (
	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
)

// The executor runs readiness checks, since they block, and reports on each. The
// runner says when one begins and ends, holds the deadline, and records the result.

// awaitsReadiness reports whether a process's newest run has yet to pass its check. One
// that has exited with 0 still may: it can have left a server in the background.
func (e *engine) awaitsReadiness(process int) bool {
	if e.spec.Processes[process].Ready == nil || !e.inItsStage(process) {
		return false
	}
	last := e.lastRun(process)
	return last != nil && (last.State == checkpoint.RunRunning || last.State == checkpoint.RunSuccess) &&
		last.Ready.IsZero() && last.Interruption == nil && !last.Restarted
}

// beginProbe has the executor check a process's newest run, if that is called for.
func (e *engine) beginProbe(process int) {
	if e.awaitsReadiness(process) {
		probe := &wire.Probe{Process: process, Run: e.lastRun(process).Number}
		e.probes[process] = probe
		e.notify(wire.Notice{BeginProbe: probe})
	}
}

func (e *engine) handleProbe(result wire.Probe) {
	switch probe := e.probes[result.Process]; {
	case probe == nil || probe.Run != result.Run || !e.awaitsReadiness(result.Process):
	case result.Failure != "":
		probe.Failure = result.Failure
	default:
		e.journal.Ready(e.spec.Processes[result.Process].Name)
		e.plan.Ready(result.Process)
		e.endProbe(result.Process)
	}
}

// expireProbes fails the runs that are not ready in time, and ends the checks that no longer matter.
func (e *engine) expireProbes() {
	for process, probe := range e.probes {
		p := &e.spec.Processes[process]
		if e.awaitsReadiness(process) && p.Ready.Timeout > 0 {
			if deadline := e.lastRun(process).StartedMonotonic + p.Ready.Timeout; journal.Now() < deadline {
				e.wakeAt(deadline)
			} else {
				e.interrupt(process, checkpoint.InterruptedNotReady, probe.Failure)
			}
		}
		if !e.awaitsReadiness(process) {
			e.endProbe(process)
		}
	}
}

func (e *engine) endProbe(process int) {
	e.notify(wire.Notice{EndProbe: e.probes[process]})
	delete(e.probes, process)
	e.updatePlan(process)
}
