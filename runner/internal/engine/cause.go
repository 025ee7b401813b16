package engine

import (
	"fmt"
	"strings"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// maxNamed keeps a cause short: the master stores it with the task.
const maxNamed = 3

// failure is the outcome of a task whose processes failed. The last to fail decided it.
func (e *engine) failure() wire.Outcome {
	outcome := wire.Outcome{State: checkpoint.TaskFailed, Cause: e.describeFailure(), Reason: checkpoint.ReasonExit}
	if failed := e.plan.Failed(); len(failed) > 0 {
		run := e.journal.State.Process(e.spec.Processes[failed[len(failed)-1]].Name).Last()
		if run.OutOfMemory {
			outcome.Reason = checkpoint.ReasonMemory
		}
		if run.Overdue() {
			outcome.Reason = checkpoint.ReasonTimeout
		} else if run.ReturnCode != nil {
			outcome.ExitCode, outcome.HasExitCode = *run.ReturnCode, true
		}
	}
	return outcome
}

// commandEnd says how the first process ended, which for a plain command is the only one.
func (e *engine) commandEnd() wire.CommandEnd {
	last := e.lastRun(0)
	switch {
	case last == nil:
		return wire.CommandEnd{}
	case last.ReturnCode == nil:
		return wire.CommandEnd{NotStarted: last.StartError != ""}
	}
	return wire.CommandEnd{Exited: true, Code: *last.ReturnCode}
}

// describeFailure says, after Thermos's own words, which processes failed and
// how, what they blocked, and what the last of them printed.
func (e *engine) describeFailure() string {
	parts := []string{"Task failed."}
	failed := e.plan.Failed()
	if more := len(failed) - maxNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("%d processes failed; these are the last %d.", len(failed), maxNamed))
		failed = failed[more:]
	}
	var last *checkpoint.Process
	for _, process := range failed {
		last = e.journal.State.Process(e.spec.Processes[process].Name)
		parts = append(parts, e.describeProcess(process))
	}
	if e.plan.Deadlocked() {
		parts = append(parts, e.describeBlocked())
	}
	if last == nil {
		return strings.Join(parts, " ")
	}
	return strings.Join(parts, " ") + e.describeStderr(last)
}

// describeStderr returns a sentence to follow another, or nothing.
func (e *engine) describeStderr(p *checkpoint.Process) string {
	var text string
	switch last := p.Last(); {
	case last.StartError != "":
	case e.spec.Processes[0].Logs.Direct:
		text = logs.LastConsoleErrors(e.sandbox, e.spec.StderrBytes, e.spec.StderrBanner)
	default:
		text = e.logs.LastErrors(p.Name, last.Number)
	}
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" The stderr of %q ends:\n%s", p.Name, text)
}

func (e *engine) describeProcess(process int) string {
	spec := &e.spec.Processes[process]
	p := e.journal.State.Process(spec.Name)
	run, how, detail := p.Last(), "was lost", ""
	switch {
	case run.StartError != "":
		how = "could not be started: " + run.StartError
	case run.Overdue() && run.Interruption.Kind == checkpoint.InterruptedTimeout:
		how = fmt.Sprintf("outlasted its timeout of %v", spec.Timeout)
	case run.Overdue() && spec.Ready != nil:
		how = fmt.Sprintf("was not ready within %v", spec.Ready.Timeout)
		detail = " Its check never answered."
		if run.Interruption.Detail != "" {
			detail = " Its check last failed with: " + run.Interruption.Detail + "."
		}
	case run.ReturnCode != nil:
		how = child.Code(*run.ReturnCode).String()
	}
	if run.OutOfMemory {
		how += ", out of memory"
	}
	switch runs := run.Number + 1; {
	case runs-p.Restarts == e.spec.Limits.Runs:
		how += fmt.Sprintf(" in run %d, the last that --max-process-runs allows", runs)
	case runs > 1:
		how += fmt.Sprintf(" in the last of its %d runs", runs)
	}
	return fmt.Sprintf("Process %q %s.%s", p.Name, how, detail)
}

func (e *engine) describeBlocked() string {
	blocked := e.plan.Blocked()
	var names []string
	for _, process := range blocked[:min(len(blocked), maxNamed)] {
		names = append(names, fmt.Sprintf("%q", e.spec.Processes[process].Name))
	}
	list := strings.Join(names, ", ")
	if more := len(blocked) - maxNamed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return "So " + list + " can never start."
}
