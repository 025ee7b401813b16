package executor

import (
	"fmt"
	"slices"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/scheduler"
)

// judgeExit applies the scheduler's own exit codes of success, if it has any, to a
// task that ended by itself.
func (j *job) judgeExit(why terminalStatus) terminalStatus {
	codes := j.launch.SuccessCodes
	if len(codes) == 0 || why.exitCode == nil {
		return why
	}
	switch listed := slices.Contains(codes, *why.exitCode); {
	case listed && why.reason == checkpoint.ReasonExit:
		why.state, why.reason = mesos.TASK_FINISHED, checkpoint.ReasonFinished
		why.message = fmt.Sprintf("Task finished. Its exit code, %d, is among successfulExitCodes.", *why.exitCode)
	case !listed && why.reason == checkpoint.ReasonFinished:
		why.state, why.reason = mesos.TASK_FAILED, checkpoint.ReasonExit
		why.message = fmt.Sprintf("Task failed. Its exit code, %d, is not among successfulExitCodes.", *why.exitCode)
	}
	return why
}

// reportSandbox tells a scheduler that needs it where the task's files are.
func (e *executor) reportSandbox(j *job) {
	if j.launch.Cook {
		e.link.Message(scheduler.CookSandbox(j.id, e.env.Directory))
	}
}

// reportExit gives the exit code to a scheduler that does not read it from the update.
func (e *executor) reportExit(j *job, why terminalStatus) {
	if j.launch.Cook && why.exitCode != nil {
		e.link.Message(scheduler.CookExit(j.id, *why.exitCode))
	}
}
