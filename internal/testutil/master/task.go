package master

import (
	"bytes"
	"slices"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/mesos/protocol"
)

// A task stands also for its executor, and for the agent's queue of its updates.
type task struct {
	id    mesos.TaskID
	owner *framework
	node  *node
	role  string
	holds pool
	// container is nil until the executor has started.
	container *agent.Container
	exited    bool

	// pending are the unacknowledged updates. Only the first is sent.
	pending []mesos.TaskStatus
	sent    time.Time
	// state is that of the newest update that has been sent.
	state mesos.TaskState
	// forgotten is set once the terminal update has been acknowledged.
	forgotten bool
}

func (f *framework) task(id mesos.TaskID) *task {
	if i := slices.IndexFunc(f.tasks, func(t *task) bool { return t.id == id && !t.forgotten }); i >= 0 {
		return f.tasks[i]
	}
	return nil
}

func (t *task) queue(status mesos.TaskStatus) {
	if t.pending = append(t.pending, status); len(t.pending) == 1 {
		t.forward()
	}
}

func (t *task) forward() {
	if len(t.pending) > 0 {
		t.state, t.sent = t.pending[0].GetState(), time.Now()
		t.owner.sendUpdate(t.pending[0])
	}
}

func (f *framework) sendUpdate(status mesos.TaskStatus) {
	f.send(&scheduler.Event{Type: scheduler.Event_UPDATE, Update: &scheduler.Event_Update{Status: status}})
}

// newStatus is the master's own, which has no uuid and must not be acknowledged.
func newStatus(id mesos.TaskID, agentID *mesos.AgentID, state mesos.TaskState, reason mesos.TaskStatus_Reason, message string) mesos.TaskStatus {
	return mesos.TaskStatus{TaskID: id, AgentID: agentID, State: &state, Reason: &reason, Message: &message, Source: mesos.SOURCE_MASTER.Enum()}
}

// lostState gives the precise state only to frameworks that know it.
func (f *framework) lostState(precise mesos.TaskState) mesos.TaskState {
	if f.hasCapability(mesos.FrameworkInfo_Capability_PARTITION_AWARE) {
		return precise
	}
	return mesos.TASK_LOST
}

// acknowledge ignores a repeat, which is the right answer to a resent update.
func (c *Cluster) acknowledge(f *framework, call *scheduler.Call_Acknowledge) {
	t := f.task(call.TaskID)
	switch {
	case t == nil:
	case call.AgentID != t.node.id:
		c.addViolation("ACKNOWLEDGE names the agent %q", call.AgentID.Value)
	case len(t.pending) > 0 && bytes.Equal(t.pending[0].UUID, call.UUID):
		t.forgotten, t.pending = protocol.Terminal(t.state), t.pending[1:]
		t.forward()
	}
}

// kill is as unreliable as Mesos's: it is lost if the executor has not started.
func (c *Cluster) kill(f *framework, call *scheduler.Call_Kill) {
	switch t := f.task(call.TaskID); {
	case t == nil:
		c.reconcile(f, []scheduler.Call_Reconcile_Task{{TaskID: call.TaskID, AgentID: call.AgentID}})
	case call.AgentID != nil && *call.AgentID != t.node.id:
		c.addViolation("KILL names the agent %q", call.AgentID.Value)
	case t.container != nil:
		_ = t.container.Kill(t.id.Value, call.KillPolicy)
	}
}

// reconcile follows Master::reconcile. Its answers have no labels and no cause.
func (c *Cluster) reconcile(f *framework, asked []scheduler.Call_Reconcile_Task) {
	if len(asked) == 0 {
		for _, t := range f.tasks {
			if !t.forgotten {
				asked = append(asked, scheduler.Call_Reconcile_Task{TaskID: t.id})
			}
		}
	}
	for _, ask := range asked {
		state, message := f.lostState(mesos.TASK_UNKNOWN), "Task is unknown"
		if t := f.task(ask.TaskID); t != nil {
			state, message, ask.AgentID = t.state, "Latest task state", &t.node.id
		} else if slices.ContainsFunc(c.nodes, func(n *node) bool { return n.id.Value == ask.AgentID.GetValue() }) {
			state, message = f.lostState(mesos.TASK_GONE), "Task is unknown to the agent"
		}
		f.sendUpdate(newStatus(ask.TaskID, ask.AgentID, state, mesos.REASON_RECONCILIATION, "Reconciliation: "+message))
	}
}
