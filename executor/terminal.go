package executor

import (
	"cmp"
	"fmt"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/text/units"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner"
)

// terminalStatus is how and why a task ends. Messages begin with Thermos's words, which
// people search for and alert on.
type terminalStatus struct {
	state    mesos.TaskState
	message  string
	reason   checkpoint.Reason
	exitCode *int // nil unless a process decided the end

	mesosReason *mesos.TaskStatus_Reason
	limitation  *mesos.TaskResourceLimitation
	unhealthy   bool
}

func failed(reason checkpoint.Reason, message string) terminalStatus {
	return terminalStatus{state: mesos.TASK_FAILED, message: message, reason: reason}
}

func killed(message string) terminalStatus {
	return terminalStatus{state: mesos.TASK_KILLED, message: message, reason: checkpoint.ReasonKilled}
}

func invalid(message string) terminalStatus { return failed(checkpoint.ReasonInvalid, message) }

// notAccepted is for a task that this executor cannot take, though another could.
func notAccepted(message string) terminalStatus {
	return terminalStatus{state: mesos.TASK_LOST, message: message, reason: checkpoint.ReasonLost}
}

func agentLost(err error) terminalStatus {
	return terminalStatus{state: mesos.TASK_KILLED, message: "The executor lost its agent: " + err.Error() + ".", reason: checkpoint.ReasonLost}
}

func outOfTime() terminalStatus {
	return failed(checkpoint.ReasonTimeout, "Task failed. It ran for its max_completion_time.").because(mesos.REASON_MAX_COMPLETION_TIME_REACHED)
}

// killedUnhealthy is how Mesos's own executors end a task that fails its check.
func killedUnhealthy(message string) terminalStatus {
	return terminalStatus{state: mesos.TASK_KILLED, message: message, reason: checkpoint.ReasonHealth, unhealthy: true}
}

func sandboxFailed(err error) terminalStatus {
	return invalid("Failed to initialize sandbox: " + err.Error())
}

func initFailed(err error) terminalStatus {
	return invalid("Task initialization failed: " + err.Error())
}

func killedDuringLaunch() terminalStatus {
	return killed("Instructed to kill task.").because(mesos.REASON_TASK_KILLED_DURING_LAUNCH)
}

func (why terminalStatus) because(reason mesos.TaskStatus_Reason) terminalStatus {
	why.mesosReason = &reason
	return why
}

// outcome converts the status to what the checkpoint records.
func (why terminalStatus) outcome() runner.Outcome {
	state := checkpoint.TaskFailed
	switch why.state {
	case mesos.TASK_FINISHED:
		state = checkpoint.TaskSuccess
	case mesos.TASK_KILLED:
		state = checkpoint.TaskKilled
	}
	outcome := runner.Outcome{State: state, Cause: why.message, Reason: why.reason}
	if why.exitCode != nil {
		outcome.ExitCode, outcome.HasExitCode = *why.exitCode, true
	}
	return outcome
}

func diskExceeded(overrun monitor.Overrun) terminalStatus {
	// Thermos has two spaces here.
	message := fmt.Sprintf("Disk limit exceeded.  Reserved %d bytes vs used %d bytes.", overrun.Reserved, overrun.Used)
	message += listLargest("files", overrun.LargestFiles) + listLargest("directories", overrun.Largest)
	why := failed(checkpoint.ReasonDisk, message).because(mesos.REASON_CONTAINER_LIMITATION_DISK)
	// As with Mesos's own isolators, the limitation is what was used.
	why.limitation = &mesos.TaskResourceLimitation{Resources: []mesos.Resource{{
		Name:   "disk",
		Type:   mesos.SCALAR.Enum(),
		Scalar: &mesos.Value_Scalar{Value: float64(overrun.Used) / megabyte},
	}}}
	return why
}

// listLargest returns a sentence to follow another, or nothing for an empty list.
func listLargest[T monitor.File | monitor.Directory](kind string, places []T) string {
	if len(places) == 0 {
		return ""
	}
	var entries []string
	for _, place := range places {
		entries = append(entries, fmt.Sprintf("%q %s", monitor.File(place).Path, units.Bytes(monitor.File(place).Bytes)))
	}
	return " Largest " + kind + ": " + strings.Join(entries, ", ") + "."
}

// finalStatus adds the last measurements to the cause, once no process is left.
func (t *taskState) finalStatus(summary *usage.Summary, last *monitor.Overrun) terminalStatus {
	why := t.cause
	// Otherwise a task's result would depend on whether it outran the monitor.
	if overrun := cmp.Or(last, t.overrun); overrun != nil && why.state == mesos.TASK_FINISHED {
		why = diskExceeded(*overrun)
	}
	if kills := summary.GetMemOomKills(); kills > 0 {
		// On a line of its own: the message may end with the task's stderr.
		why.message += fmt.Sprintf("\nOut of memory: the kernel killed %d of the task's processes", kills)
		if limit := cmp.Or(t.monitor.Latest().GetMemLimitBytes(), summary.GetMemReservedBytes()); limit > 0 {
			why.message += ", at a limit of " + units.Bytes(limit)
		}
		why.message += "."
	}
	return why
}

// statusOf converts the outcome of a task that ended by itself.
func statusOf(outcome runner.Outcome) terminalStatus {
	why := failed(outcome.Reason, outcome.Cause)
	switch outcome.State {
	case checkpoint.TaskSuccess:
		why.state = mesos.TASK_FINISHED
	case checkpoint.TaskKilled:
		why.state = mesos.TASK_KILLED
	}
	if outcome.HasExitCode {
		why.exitCode = &outcome.ExitCode
	}
	return why
}
