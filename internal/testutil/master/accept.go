package master

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/internal/mesos/agent"
)

// A launch is one task of a LAUNCH, or a LAUNCH_GROUP.
type launch struct {
	executor *mesos.ExecutorInfo
	tasks    []mesos.TaskInfo
	group    bool
}

func launchesOf(call *scheduler.Call_Accept) (launches []launch) {
	for _, operation := range call.Operations {
		for _, info := range operation.Launch.GetTaskInfos() {
			launches = append(launches, launch{executor: info.Executor, tasks: []mesos.TaskInfo{info}})
		}
		if group := operation.LaunchGroup; group != nil {
			launches = append(launches, launch{&group.Executor, group.TaskGroup.Tasks, true})
		}
	}
	return launches
}

// accept follows Master::accept, but takes only one offer at a time.
func (c *Cluster) accept(f *framework, call *scheduler.Call_Accept) {
	var o *offer
	if len(call.OfferIDs) == 1 {
		o = c.offers[call.OfferIDs[0].Value]
	} else {
		c.addViolation("ACCEPT of %d offers", len(call.OfferIDs))
	}
	valid := o != nil && o.to == f
	for _, l := range launchesOf(call) {
		reject := func(state mesos.TaskState, reason mesos.TaskStatus_Reason, message string) {
			for _, info := range l.tasks {
				f.sendUpdate(newStatus(info.TaskID, &info.AgentID, state, reason, message))
			}
		}
		if !valid {
			reject(f.lostState(mesos.TASK_DROPPED), mesos.REASON_INVALID_OFFERS, "Task launched with invalid offers: the offer is no longer valid")
			continue
		}
		taken, err := checkLaunch(o, l)
		if err == nil && len(l.tasks) != 1 {
			err = errors.New("This master takes only groups of one task")
		}
		if err != nil {
			c.addViolation("ACCEPT: %v", err)
			reason := mesos.REASON_TASK_INVALID
			if l.group {
				reason = mesos.REASON_TASK_GROUP_INVALID
			}
			reject(mesos.TASK_ERROR, reason, err.Error())
			continue
		}
		o.pool.subtract(taken)
		t := &task{owner: f, node: o.node, role: o.role, holds: taken, id: l.tasks[0].TaskID, state: mesos.TASK_STAGING}
		f.tasks = append(f.tasks, t)
		info := f.info
		c.work.Go(func() { c.run(t, info, l) })
	}
	if valid {
		c.recoverOffer(o, call.Filters)
	}
}

// run has the agent start a task, and passes on what the executor says.
func (c *Cluster) run(t *task, info mesos.FrameworkInfo, l launch) {
	locked := func(do func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		do()
	}
	defer locked(func() { t.exited = true })
	executor, tasks := *l.executor, slices.Clone(l.tasks)
	executor.FrameworkID, tasks[0].Executor = info.ID, &executor // also in a group

	var sandbox string
	container, err := t.node.agent.Launch(agent.Launch{
		Framework: info, Executor: executor, Tasks: tasks, Group: l.group,
		Prepare: func(made string) error { sandbox = made; return nil },
	})
	if err != nil {
		locked(func() { t.queue(t.launchFailure(err, sandbox, executor.Command.GetValue())) })
		return
	}
	locked(func() {
		if t.container = container; t.owner.removed {
			container.Teardown()
		}
	})
	c.work.Go(func() {
		for data := range container.Messages() {
			locked(func() {
				t.owner.send(&scheduler.Event{Type: scheduler.Event_MESSAGE, Message: &scheduler.Event_Message{
					AgentID: t.node.id, ExecutorID: executor.ExecutorID, Data: data,
				}})
			})
		}
	})
	for status := range container.Updates() {
		locked(func() { t.queue(status) })
	}
	exit := container.Wait()
	locked(func() {
		c.violations = append(c.violations, container.Violations()...)
		t.owner.send(&scheduler.Event{Type: scheduler.Event_FAILURE, Failure: &scheduler.Event_Failure{
			AgentID: &t.node.id, ExecutorID: &executor.ExecutorID, Status: new(int32(exit.Status)),
		}})
	})
}

// launchFailure reports as Mesos does. There a program that cannot be executed
// is found out inside its container, so only the sandbox's stderr names the cause.
func (t *task) launchFailure(err error, sandbox, program string) mesos.TaskStatus {
	state, reason, message := mesos.TASK_FAILED, mesos.REASON_CONTAINER_LAUNCH_FAILED, "Failed to launch container: "+err.Error()
	if name, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		state, reason = t.owner.lostState(mesos.TASK_DROPPED), mesos.REASON_EXECUTOR_TERMINATED
		message = fmt.Sprintf("Failed to create executor directory: Failed to chown directory to '%s': No such user '%[1]s'", string(name))
	} else if sandbox != "" {
		cause := "No such file or directory"
		if errno, ok := errors.AsType[syscall.Errno](err); ok && !errors.Is(errno, fs.ErrNotExist) {
			cause = errno.Error()
		}
		if os.WriteFile(filepath.Join(sandbox, "stderr"), fmt.Appendf(nil, "Failed to execute '%s': %s\n", program, cause), 0o644) == nil {
			reason, message = mesos.REASON_EXECUTOR_TERMINATED, "Executor terminated"
		}
	}
	status, id := newStatus(t.id, &t.node.id, state, reason, message), uuid.New()
	status.Source, status.UUID = mesos.SOURCE_AGENT.Enum(), id[:]
	return status
}
