package executor

import (
	"slices"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/proto/usage"
)

// maxMessageBytes bounds a status message, which the master keeps in memory.
const maxMessageBytes = 4096

func (e *executor) newStatus(id string, state mesos.TaskState, message string) mesos.TaskStatus {
	status := mesos.TaskStatus{TaskID: mesos.TaskID{Value: id}, State: &state}
	if message != "" {
		// Aurora's Python 2 client fails on any other character when its output is
		// piped. A task that has not been decoded may be Aurora's.
		ascii := e.task == nil || e.task.job.aurora != nil
		status.Message = new(cleanMessage(message, ascii))
	}
	return status
}

// cleanMessage makes a message short, printable and valid UTF-8, without which a
// scheduler in Java or Python refuses it.
func cleanMessage(message string, ascii bool) string {
	clean := printable.Text
	if ascii {
		clean = printable.ASCII
	}
	if message = clean(message); len(message) > maxMessageBytes {
		return strings.ToValidUTF8(message[:maxMessageBytes], "") + clean("…")
	}
	return message
}

func (e *executor) send(status mesos.TaskStatus) {
	if check := e.checks[status.TaskID.Value]; check != nil {
		check.attach(&status)
	}
	e.link.Update(status)
	e.log.Info(status.GetState().String(), zap.String("task", status.TaskID.Value), zap.String("message", status.GetMessage()))
}

func (e *executor) update(id string, state mesos.TaskState, message string) {
	e.send(e.newStatus(id, state, message))
}

func (e *executor) reportHealth(id string, healthy bool, message string) {
	status := e.newStatus(id, mesos.TASK_RUNNING, message)
	status.Healthy, status.Reason = &healthy, mesos.REASON_TASK_HEALTH_CHECK_STATUS_UPDATED.Enum()
	e.send(status)
}

// reportKilling sends TASK_KILLING if the framework has said that it knows the
// state. The agent would pass it on to any.
func (e *executor) reportKilling(id, message string) {
	if slices.ContainsFunc(e.subscription.FrameworkInfo.Capabilities, func(c mesos.FrameworkInfo_Capability) bool {
		return c.Type == mesos.FrameworkInfo_Capability_TASK_KILLING_STATE
	}) {
		e.update(id, mesos.TASK_KILLING, message)
	}
}

// sendTerminal sends a terminal update. The summary may be nil.
func (e *executor) sendTerminal(id string, why terminalStatus, summary *usage.Summary) {
	status := e.newStatus(id, why.state, why.message)
	status.Reason, status.Limitation = why.mesosReason, why.limitation
	if why.unhealthy {
		status.Healthy = new(false)
	}
	labels := append(usagefmt.Labels(summary), usagefmt.Label{Key: usagefmt.ReasonLabel, Value: string(why.reason)})
	// Members share their limits, so advice is for the whole group.
	if e.task == nil || e.task.members == nil {
		ending := sizing.Ending{Finished: why.state == mesos.TASK_FINISHED, OutOfDisk: why.reason == checkpoint.ReasonDisk}
		labels = append(labels, usagefmt.AdviceLabels(sizing.Advise(summary, ending))...)
	}
	if why.exitCode != nil {
		labels = append(labels, usagefmt.Label{Key: usagefmt.ExitCodeLabel, Value: strconv.Itoa(*why.exitCode)})
	}
	status.Labels = &mesos.Labels{}
	for _, label := range labels {
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: label.Key, Value: &label.Value})
	}
	e.send(status)
}
