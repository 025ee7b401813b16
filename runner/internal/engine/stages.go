package engine

import (
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/planner"
	"github.com/dewar/dewar/runner/internal/wire"
)

// startsPerTurn keeps exits and orders from waiting behind a long list of starts.
const startsPerTurn = 16

// advance takes every step that is due, and reports whether the task is over.
func (e *engine) advance() (over bool) {
	e.wake = async.Forever
	defer e.retryRecords()
	e.pollAdopted()
	e.killLeftovers()
	e.releaseFlushed()
	e.retryDelayed()
	e.restartRequested()
	e.expireProbes()
	e.stopInterrupted()
	if e.stage() == checkpoint.TaskActive {
		outcome, ending := e.runOrdinary()
		if !ending {
			return false
		}
		e.abandonDelayed()
		e.journal.Cleaning(outcome)
		e.beginCleaning()
	}
	if e.killAt == 0 && !e.stage().Terminal() && journal.Now() < e.deadline() && e.finalize() {
		e.wakeAt(e.deadline())
		return false
	}
	return e.killRemaining()
}

// retryRecords writes the records that a full disk held back, even while the
// task is idle. Until they are written, no successor can take over.
func (e *engine) retryRecords() {
	if next, behind := e.journal.CatchUp(); behind {
		e.wakeAt(next)
	}
}

func (e *engine) stage() checkpoint.TaskState { return e.journal.State.Current().State }

// runOrdinary starts what is due, until there is a reason for the task to end.
func (e *engine) runOrdinary() (outcome wire.Outcome, ending bool) {
	if e.spec.Group {
		return e.runMembers()
	}
	for starts := 0; ; starts++ {
		failed := e.plan.Deadlocked() || (e.spec.MaxFailures > 0 && len(e.plan.Failed()) >= e.spec.MaxFailures)
		switch {
		case (failed || e.plan.Complete()) && e.stop == nil && e.awaitNewRuns():
			return outcome, false
		case failed:
			return e.failure(), true
		case e.plan.Complete():
			return wire.Outcome{State: checkpoint.TaskSuccess, Cause: "Task finished.", Reason: checkpoint.ReasonFinished, HasExitCode: true}, true
		case e.stop != nil:
			return e.stop.Outcome, true
		case e.journal.Overflow() != nil:
			cause := "Task failed. Its checkpoint cannot be written: " + e.journal.Overflow().Error()
			return wire.Outcome{State: checkpoint.TaskFailed, Cause: cause, Reason: checkpoint.ReasonLost}, true
		case !e.startNext(starts):
			return outcome, false
		}
	}
}

// awaitNewRuns reports whether the end of the task should wait for runs that
// have only just started. Thermos polls once a second, so its tasks expect that
// before SIGTERM a quick process has finished and a slow one has set its traps.
func (e *engine) awaitNewRuns() bool {
	const newRunAge = time.Second
	now := journal.Now()
	var tops []proctree.Stat
	for _, r := range e.running {
		if now-r.started >= newRunAge {
			continue
		}
		if stat, ok := proctree.Inspect(r.pid); ok {
			tops = append(tops, stat)
		}
	}
	if len(tops) == 0 || e.newRuns.observe(proctree.WithDescendants(tops), now) {
		return false
	}
	e.wakeAt(now + pollInterval)
	return true
}

// startNext starts a process if one is due and this turn has room for it.
// Otherwise it arranges for the next turn.
func (e *engine) startNext(starts int) bool {
	if starts < startsPerTurn {
		if process, ok := e.plan.Next(journal.Now()); ok {
			e.start(process)
			return true
		}
	}
	if due, ok := e.plan.Due(); ok {
		e.wakeAt(due)
	}
	return false
}

// beginCleaning asks what is still running to end. Services wait for stopServices.
func (e *engine) beginCleaning() {
	e.notify(wire.Notice{Ending: new(e.outcome())})
	for _, r := range e.running {
		if !e.spec.Processes[r.process].Service {
			e.signalStop(r)
		}
	}
	e.terminateOrphans()
	if e.supervised {
		e.wakeAt(0) // to end the checks and answer the restarts
	}
}

// terminateCommand sends SIGTERM to a plain command's group, since its shell does
// not pass signals on. Mesos's executor also reaches the rest of its tree.
func (e *engine) terminateCommand(r *run) {
	var outside []proctree.Stat
	for _, stat := range e.commandTree(r) {
		if stat.Group == r.pid {
			e.terminated[stat.PID] = stat.Start // to many programs a second SIGTERM means to give up at once
		} else if e.spec.Layout == checkpoint.LayoutMesos {
			outside = append(outside, stat)
		}
	}
	r.signalGroup(syscall.SIGTERM)
	e.signalOnce(outside, syscall.SIGTERM)
}

// commandTree returns a run's processes, but for daemons that have left both its tree and their sessions.
func (e *engine) commandTree(r *run) (tree []proctree.Stat) {
	if top, ok := r.top(); ok {
		tree = proctree.WithDescendants([]proctree.Stat{top})
	}
	sessions := map[int]bool{r.pid: true}
	for _, stat := range tree {
		sessions[stat.Session] = true
	}
	orphans := slices.DeleteFunc(e.orphans(), func(s proctree.Stat) bool { return !sessions[s.Session] })
	return append(tree, proctree.WithDescendants(orphans)...)
}

// finalize waits for CLEANING to end, and runs the final processes. It reports
// whether there is more of that to do.
func (e *engine) finalize() (busy bool) {
	if e.stage() == checkpoint.TaskCleaning {
		if e.stopServices() || len(e.running)+len(e.leftovers)+len(e.draining) > 0 {
			return true
		}
		e.journal.Finalizing()
		e.makePlan()
	}
	for starts := 0; !e.plan.Complete() && !e.plan.Deadlocked(); starts++ {
		if !e.startNext(starts) {
			return true
		}
	}
	return e.stopServices()
}

// inItsStage reports whether the task is in the stage in which a process runs.
func (e *engine) inItsStage(process int) bool {
	if e.spec.Processes[process].Final {
		return e.stage() == checkpoint.TaskFinalizing
	}
	return e.stage() == checkpoint.TaskActive
}

// makePlan derives the current stage's plan from the checkpoint.
func (e *engine) makePlan() {
	rules := make([]planner.Rules, len(e.spec.Processes))
	for i, p := range e.spec.Processes {
		rules[i] = p.Rules
		rules[i].Absent = p.Final != (e.stage() == checkpoint.TaskFinalizing)
	}
	e.plan = planner.New(rules, e.spec.Limits, e.history)
}

func (e *engine) history(process int) planner.History {
	p := e.journal.State.Process(e.spec.Processes[process].Name)
	if p == nil {
		return planner.History{}
	}
	last := p.Last()
	hasRemains := e.draining[process] != nil || e.unflushed[process] != nil ||
		slices.ContainsFunc(e.leftovers, func(l *leftoverGroup) bool { return l.run.process == process })
	return planner.History{
		Runs:      last.Number + 1,
		Restarts:  p.Restarts,
		Failures:  p.Failures,
		Running:   !last.State.Terminal() || hasRemains || e.awaitsReadiness(process),
		WasReady:  p.WasReady,
		Succeeded: last.State == checkpoint.RunSuccess,
		Restarted: last.Restarted,
		Ended:     last.StoppedMonotonic,
	}
}

// lastRun returns a process's newest run, or nil.
func (e *engine) lastRun(process int) *checkpoint.Run {
	if p := e.journal.State.Process(e.spec.Processes[process].Name); p != nil {
		return p.Last()
	}
	return nil
}

// cleaning returns the record that ended the ACTIVE stage.
func (e *engine) cleaning() checkpoint.Status {
	for _, status := range e.journal.State.Statuses {
		if status.State == checkpoint.TaskCleaning {
			return status
		}
	}
	current := e.journal.State.Current()
	current.Outcome = current.State
	return current
}

// outcome is fixed on leaving ACTIVE: the first cause wins.
func (e *engine) outcome() wire.Outcome {
	status, state := e.cleaning(), &e.journal.State
	outcome := wire.Outcome{State: status.Outcome, Cause: status.Cause, Reason: state.Reason}
	if state.ExitCode != nil {
		outcome.ExitCode, outcome.HasExitCode = *state.ExitCode, true
	}
	return outcome
}

// deadline is when everything is killed. A stop that ended the task replaces
// finalization_wait, as in Thermos; one that came later can only shorten it.
func (e *engine) deadline() time.Duration {
	natural := e.cleaning().Monotonic + e.spec.FinalizationWait
	switch {
	case e.stop == nil:
		return natural
	case e.stop.Outcome == e.outcome() && e.stop.Asked <= e.cleaning().Monotonic:
		return e.stop.Deadline
	}
	return min(natural, e.stop.Deadline)
}
