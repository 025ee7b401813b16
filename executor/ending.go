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

// ending is how and why a task ends. Messages begin with Thermos's words, which
// people search for and alert on.
type ending struct {
	state      mesos.TaskState
	message    string
	reason     *mesos.TaskStatus_Reason
	limitation *mesos.TaskResourceLimitation
	unhealthy  bool
}

func failed(message string) ending { return ending{state: mesos.TASK_FAILED, message: message} }
func killed(message string) ending { return ending{state: mesos.TASK_KILLED, message: message} }

func initFailed(err error) ending { return failed("Task initialization failed: " + err.Error()) }

func killedDuringLaunch() ending {
	return killed("Instructed to kill task.").because(mesos.REASON_TASK_KILLED_DURING_LAUNCH)
}

func (why ending) because(reason mesos.TaskStatus_Reason) ending {
	why.reason = &reason
	return why
}

// outcome is the ending as the checkpoint records it.
func (why ending) outcome() runner.Outcome {
	state := checkpoint.TaskFailed
	switch why.state {
	case mesos.TASK_FINISHED:
		state = checkpoint.TaskSuccess
	case mesos.TASK_KILLED:
		state = checkpoint.TaskKilled
	}
	return runner.Outcome{State: state, Cause: why.message}
}

func diskExceeded(overrun monitor.Overrun) ending {
	// Thermos has two spaces here.
	message := fmt.Sprintf("Disk limit exceeded.  Reserved %d bytes vs used %d bytes.", overrun.Reserved, overrun.Used)
	var largest []string
	for _, dir := range overrun.Largest {
		largest = append(largest, fmt.Sprintf("%q %s", dir.Path, units.Bytes(dir.Bytes)))
	}
	if len(largest) > 0 {
		message += " Largest directories: " + strings.Join(largest, ", ") + "."
	}
	why := failed(message).because(mesos.REASON_CONTAINER_LIMITATION_DISK)
	// As with Mesos's own isolators, the limitation is what was used.
	why.limitation = &mesos.TaskResourceLimitation{Resources: []mesos.Resource{{
		Name:   "disk",
		Type:   mesos.SCALAR.Enum(),
		Scalar: &mesos.Value_Scalar{Value: float64(overrun.Used) / megabyte},
	}}}
	return why
}

// verdict is the ending of a task whose processes have all gone.
func (e *executor) verdict(summary *usage.Summary, last *monitor.Overrun) ending {
	why := *e.task.cause
	// Otherwise a task's result would depend on whether it outran the monitor.
	if overrun := cmp.Or(last, e.task.overrun); overrun != nil && why.state == mesos.TASK_FINISHED {
		why = diskExceeded(*overrun)
	}
	if kills := summary.GetMemOomKills(); kills > 0 {
		// On a line of its own: the message may end with the task's stderr.
		why.message += fmt.Sprintf("\nOut of memory: the kernel killed %d of the task's processes", kills)
		if limit := cmp.Or(e.task.monitor.Latest().GetMemLimitBytes(), summary.GetMemReservedBytes()); limit > 0 {
			why.message += ", at a limit of " + units.Bytes(limit)
		}
		why.message += "."
	}
	return why
}

// end sends the task's terminal update. After it the task has no events.
func (e *executor) end(why ending, summary *usage.Summary) {
	t := &e.task
	t.over, t.senders = true, senders{}
	t.stopServing()
	e.conclude(t.job.id, why, summary)
	e.leave()
}
