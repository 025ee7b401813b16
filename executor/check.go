package executor

import (
	"context"
	"errors"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/health"
)

// checkState is what the updates of a task with a TaskInfo.check carry. As under
// Mesos's executors, each has a check_status, which is empty unless the task runs.
type checkState struct {
	kind   mesos.CheckInfo_Type
	result health.Result
	// last is the task's last update. A new result repeats it, with its healthy field.
	last mesos.TaskStatus
}

// noteCheck must be called before a task's first update.
func (e *executor) noteCheck(info *mesos.TaskInfo) {
	switch id, kind := info.TaskID.Value, info.Check.GetType(); kind {
	case mesos.CheckInfo_COMMAND, mesos.CheckInfo_HTTP, mesos.CheckInfo_TCP:
		if e.checks[id] == nil {
			e.checks[id] = &checkState{kind: kind}
		}
	}
}

// attach gives an update its check_status.
func (c *checkState) attach(status *mesos.TaskStatus) {
	if state := status.GetState(); state != mesos.TASK_STARTING && state != mesos.TASK_RUNNING {
		c.result = health.Result{}
	}
	var (
		info    = mesos.CheckStatusInfo{Type: new(c.kind)}
		command mesos.CheckStatusInfo_Command
		http    mesos.CheckStatusInfo_Http
		tcp     mesos.CheckStatusInfo_Tcp
	)
	if code := c.result.Code; c.result.Known {
		command.ExitCode, http.StatusCode, tcp.Succeeded = new(int32(code)), new(uint32(code)), new(code == 0)
	}
	switch c.kind {
	case mesos.CheckInfo_COMMAND:
		info.Command = &command
	case mesos.CheckInfo_HTTP:
		info.HTTP = &http
	case mesos.CheckInfo_TCP:
		info.TCP = &tcp
	}
	status.CheckStatus = &info
	c.last = *status
}

// runCheck sends an update for each new result of a task's check, until ctx is
// cancelled. As in Mesos, a check that cannot be run leaves the task running.
func (e *executor) runCheck(ctx context.Context, info *mesos.TaskInfo, te *taskEnv) {
	id := info.TaskID.Value
	settings, err := e.checkSettings(info.Check, te)
	if err == nil {
		err = health.Watch(ctx, settings, func(result health.Result) {
			e.post(func() {
				if c := e.checks[id]; ctx.Err() == nil {
					status := c.last
					c.result, status.Reason = result, mesos.REASON_TASK_CHECK_STATUS_UPDATED.Enum()
					e.send(status)
				}
			})
		})
	}
	if err != nil {
		e.log.Warn("TaskInfo.check cannot be run, so it will have no result", zap.String("task", id), zap.Error(err))
	}
}

func (e *executor) checkSettings(check *mesos.CheckInfo, te *taskEnv) (health.MesosSettings, error) {
	settings := health.MesosSettings{
		Delay:    seconds(check.GetDelaySeconds()),
		Interval: seconds(check.GetIntervalSeconds()),
		Timeout:  seconds(check.GetTimeoutSeconds()),
	}
	var err error
	switch {
	case check.Type == mesos.CheckInfo_COMMAND && check.Command != nil && check.Command.Command.Value != nil:
		settings.Command, err = e.commandProbe(&check.Command.Command, te)
	case check.Type == mesos.CheckInfo_HTTP && check.HTTP != nil:
		settings.Port, settings.Path = int(check.HTTP.Port), check.HTTP.GetPath()
	case check.Type == mesos.CheckInfo_TCP && check.TCP != nil:
		settings.TCP, settings.Port = true, int(check.TCP.Port)
	default:
		err = errCheckType
	}
	return settings, err
}

var errCheckType = errors.New("set its type to COMMAND, HTTP or TCP, and fill in the field of that name")
