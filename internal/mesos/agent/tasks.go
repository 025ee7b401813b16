package agent

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/mesos/protocol"
)

// A task is the agent's record of one task.
type task struct {
	info  mesos.TaskInfo
	state mesos.TaskState
	// launch is the event that will deliver the task, until it has been sent.
	launch *executor.Event
	// seen holds the uuids of the executor's updates.
	seen map[string]bool
	// terminalSent is set once the executor itself has sent a terminal state.
	terminalSent bool
	// forgotten is set once the scheduler has acknowledged the terminal update.
	forgotten bool
}

func (c *Container) task(id mesos.TaskID) *task {
	for _, t := range c.tasks {
		if t.info.TaskID == id {
			return t
		}
	}
	return nil
}

// Launch gives the executor further tasks: one LAUNCH each, or one
// LAUNCH_GROUP. Before it has subscribed they wait; if it has lost its stream
// they are lost, and end as TASK_LOST when it is back.
func (c *Container) Launch(group bool, tasks ...mesos.TaskInfo) error {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	if c.state >= terminating {
		return errors.New("the executor is terminating, and takes no more tasks")
	}
	if err := c.enqueue(group, tasks); err != nil {
		return err
	}
	c.recordTasks(c.tasks[len(c.tasks)-len(tasks):])
	watched := c.memory.oom != nil
	err := c.memory.raise(c.cgroup, c.neededMemory())
	if !watched {
		c.watchMemory()
	}
	if c.state == subscribed {
		c.deliver()
	}
	return err
}

// enqueue takes all the tasks or none.
func (c *Container) enqueue(group bool, infos []mesos.TaskInfo) error {
	if len(infos) == 0 {
		return errors.New("there is no task to launch")
	}
	infos = slices.Clone(infos)
	for i := range infos {
		info := &infos[i]
		if err := protocol.CheckID("task", info.TaskID.Value); err != nil {
			return err
		}
		same := func(other mesos.TaskInfo) bool { return other.TaskID == info.TaskID }
		if c.task(info.TaskID) != nil || slices.ContainsFunc(infos[:i], same) {
			return fmt.Errorf("the task id %q is already in use", info.TaskID.Value)
		}
		info.AgentID.Value = c.agent.cfg.ID
		if info.Executor == nil && (group || info.Command == nil) {
			info.Executor = &c.executor
		}
		if _, err := info.Marshal(); err != nil {
			return fmt.Errorf("invalid task %q: %w", info.TaskID.Value, err)
		}
	}
	if group {
		c.queued = append(c.queued, &executor.Event{
			Type:        executor.Event_LAUNCH_GROUP,
			LaunchGroup: &executor.Event_LaunchGroup{TaskGroup: mesos.TaskGroupInfo{Tasks: infos}},
		})
	}
	for _, info := range infos {
		if !group {
			c.queued = append(c.queued, &executor.Event{Type: executor.Event_LAUNCH, Launch: &executor.Event_Launch{Task: info}})
		}
		c.tasks = append(c.tasks, &task{
			info:   info,
			state:  mesos.TASK_STAGING,
			launch: c.queued[len(c.queued)-1],
			seen:   map[string]bool{},
		})
	}
	return nil
}

func (c *Container) deliver() {
	for _, event := range c.queued {
		_ = c.send(event) // A lost task is noticed at the next subscription.
	}
	for _, t := range c.tasks {
		if !protocol.Terminal(t.state) {
			t.launch = nil
		}
	}
	c.queued = nil
}

// Kill asks the executor to kill a task; policy may be nil. A task that has
// not been delivered yet is killed by the agent, together with its group.
func (c *Container) Kill(taskID string, policy *mesos.KillPolicy) error {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	target := c.task(mesos.TaskID{Value: taskID})
	switch {
	case target == nil:
		return fmt.Errorf("the executor has no task %q", taskID)
	case protocol.Terminal(target.state) || c.state >= terminating:
		return nil
	case target.launch == nil:
		return c.send(&executor.Event{
			Type: executor.Event_KILL,
			Kill: &executor.Event_Kill{TaskID: target.info.TaskID, KillPolicy: policy},
		})
	}
	c.queued = slices.DeleteFunc(c.queued, func(event *executor.Event) bool { return event == target.launch })
	for _, t := range c.tasks {
		if t.launch == target.launch {
			c.end(t, terminalStatus{state: mesos.TASK_KILLED, reason: mesos.REASON_TASK_KILLED_DURING_LAUNCH, message: "Killed before delivery to the executor"})
		}
	}
	return nil
}

// subscribe replaces the executor's stream with the one that it returns.
func (c *Container) subscribe(call *executor.Call_Subscribe) *eventQueue {
	events := async.NewQueue[*executor.Event]()
	if c.state == terminating {
		events.Add(&executor.Event{Type: executor.Event_SHUTDOWN})
		events.End()
		return events
	}
	c.endStream()
	c.state, c.stream = subscribed, events
	c.cancelDeadline()

	anyDelivered := slices.ContainsFunc(c.tasks, func(t *task) bool { return t.launch == nil })
	if !anyDelivered && len(c.queued) == 0 {
		c.shutdown()
		return events
	}
	events.Add(&executor.Event{Type: executor.Event_SUBSCRIBED, Subscribed: &executor.Event_Subscribed{
		ExecutorInfo:  c.executor,
		FrameworkInfo: c.framework,
		AgentInfo:     c.agent.Info(),
		ContainerID:   &mesos.ContainerID{Value: c.ID},
	}})
	for _, event := range c.agent.faults.Early {
		events.Add(event)
	}
	// Mesos looks for lost tasks before the listed updates take effect, so an
	// update does not stand in for listing its task.
	for _, t := range c.tasks {
		listed := slices.ContainsFunc(call.UnacknowledgedTasks, func(info mesos.TaskInfo) bool { return info.TaskID == t.info.TaskID })
		if t.launch == nil && t.state == mesos.TASK_STAGING && !listed {
			c.end(t, terminalStatus{state: c.lostAs(mesos.TASK_DROPPED), reason: mesos.REASON_AGENT_RESTARTED, message: "Task launched during agent restart"})
		}
	}
	for _, update := range call.UnacknowledgedUpdates {
		if refused := checkStatus(&update.Status, *c.framework.ID, c.executor.ExecutorID); refused != nil {
			c.addViolation("SUBSCRIBE lists an invalid update: %s", refused.reason)
			continue
		}
		c.handleUpdate(update.Status)
	}
	c.deliver()
	return events
}

// handleUpdate forwards and acknowledges a valid update from the executor.
func (c *Container) handleUpdate(status mesos.TaskStatus) {
	t, state := c.task(status.TaskID), status.GetState()
	c.destroyIfOutOfMemory()
	switch {
	case c.tornDown || c.destroyedAs != nil:
		return
	case t == nil || t.launch != nil:
		c.addViolation("%v for task %q, which it was never given", state, status.TaskID.Value)
		return
	case status.AgentID != nil && status.AgentID.Value != c.agent.cfg.ID:
		c.addViolation("%v names the agent %q", state, status.AgentID.Value)
		return
	}
	known := !t.forgotten
	if !t.seen[string(status.UUID)] {
		t.seen[string(status.UUID)] = true
		if t.terminalSent {
			c.addViolation("%v for task %q after its terminal update", state, t.info.TaskID.Value)
		}
		if state == mesos.TASK_KILLING && !c.frameworkCan(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE) {
			c.addViolation("TASK_KILLING for a framework without the TASK_KILLING_STATE capability")
		}
		t.terminalSent = t.terminalSent || protocol.Terminal(state)
		status.ContainerStatus = c.containerStatus(status.ContainerStatus)
		c.forward(t, status)
	}
	if lose := c.agent.faults.LoseAck; known && (lose == nil || !lose(status)) {
		_ = c.send(&executor.Event{ // Without a stream, the executor will list the update again.
			Type:         executor.Event_ACKNOWLEDGED,
			Acknowledged: &executor.Event_Acknowledged{TaskID: t.info.TaskID, UUID: status.UUID},
		})
	}
}

// A terminalStatus is a terminal update that the agent sends itself.
type terminalStatus struct {
	state   mesos.TaskState
	reason  mesos.TaskStatus_Reason
	message string
	// limitation is set if the container went over a limit.
	limitation *mesos.TaskResourceLimitation
}

// executorTerminated is all that Mesos says, however the executor ended.
var executorTerminated = terminalStatus{state: mesos.TASK_FAILED, reason: mesos.REASON_EXECUTOR_TERMINATED, message: "Executor terminated"}

func timestamp() *float64 { return new(float64(time.Now().UnixMicro()) / 1e6) }

func (c *Container) end(t *task, status terminalStatus) {
	id := uuid.New()
	c.forward(t, mesos.TaskStatus{
		TaskID:     t.info.TaskID,
		State:      &status.state,
		Reason:     &status.reason,
		Message:    &status.message,
		Source:     mesos.SOURCE_AGENT.Enum(),
		ExecutorID: &c.executor.ExecutorID,
		Limitation: status.limitation,
		Timestamp:  timestamp(),
		UUID:       id[:],
	})
}

// forward passes an update to the scheduler, unless the task has ended.
func (c *Container) forward(t *task, status mesos.TaskStatus) {
	if protocol.Terminal(t.state) {
		return
	}
	t.state = status.GetState()
	status.AgentID = &mesos.AgentID{Value: c.agent.cfg.ID}
	c.recordUpdate(t, &status)
	if !c.agent.faults.SchedulerAway {
		c.recordAck(t, status.UUID)
		t.forgotten = protocol.Terminal(t.state)
	}
	c.statuses = append(c.statuses, status)
	c.unread.Add(status)
}

// containerStatus adds what the agent knows to what the executor sent, if anything.
func (c *Container) containerStatus(sent *mesos.ContainerStatus) *mesos.ContainerStatus {
	var container mesos.ContainerStatus
	if sent != nil {
		container = *sent
	}
	container.ContainerID, container.ExecutorPID = &mesos.ContainerID{Value: c.ID}, new(uint32(c.PID))
	if len(container.NetworkInfos) == 0 {
		container.NetworkInfos = []mesos.NetworkInfo{{IPAddresses: []mesos.NetworkInfo_IPAddress{{IPAddress: new(loopback)}}}}
	}
	return &container
}
