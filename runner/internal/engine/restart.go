package engine

import (
	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/internal/wire"
)

// restartRequested acts on each request for a new run, and answers those that are
// settled. A successor is sent the open ones again, and tells from the time of the
// request whether the newest run is the old one.
func (e *engine) restartRequested() {
	for process, asked := range e.restarts {
		p, last, refusal := &e.spec.Processes[process], e.lastRun(process), ""
		switch {
		case last != nil && last.StartedMonotonic > asked:
			if e.awaitsReadiness(process) {
				continue
			}
		case e.stage() != checkpoint.TaskActive:
			refusal = "the task is ending"
		case e.spec.Group:
			refusal = "a member of a group runs only once"
		case last == nil:
			refusal = "it has not started"
		case last.Restarted, last.State == checkpoint.RunWaiting:
			continue
		case last.StartError != "" && last.StoppedMonotonic > asked:
			refusal = "it could not be started: " + last.StartError
		case last.State == checkpoint.RunSuccess && !p.Rules.Daemon && p.Ready == nil:
			refusal = "it has finished"
		default:
			e.interrupt(process, checkpoint.InterruptedRestart, "")
			e.makePlan()
			continue
		}
		e.notify(wire.Notice{Restarted: &wire.Restart{Process: process, Asked: asked, Refusal: refusal}})
		delete(e.restarts, process)
	}
}
