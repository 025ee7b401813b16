package link

import (
	"bytes"
	"slices"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
)

// An outbox holds what the agent has not acknowledged: updates, in order, and
// the tasks that have no acknowledged update.
//
// An update is sent once the agent has accepted the one before it. So an
// acknowledgement also covers the task's earlier updates. They are never resent,
// because an agent that has forgotten a finished task would forward them as new.
type outbox struct {
	updates []*update
	tasks   []mesos.TaskInfo
}

type update struct {
	status mesos.TaskStatus
	// accepted is set while only the acknowledgement is missing.
	accepted bool
}

// next returns the update to send now, or nil.
func (o *outbox) next() *update {
	if i := slices.IndexFunc(o.updates, func(u *update) bool { return !u.accepted }); i >= 0 {
		return o.updates[i]
	}
	return nil
}

func (o *outbox) remove(u *update) {
	o.updates = slices.DeleteFunc(o.updates, func(other *update) bool { return other == u })
}

// acknowledge removes an update, its task, and the task's earlier updates.
func (o *outbox) acknowledge(uuid []byte) {
	i := slices.IndexFunc(o.updates, func(u *update) bool { return bytes.Equal(u.status.UUID, uuid) })
	if i < 0 {
		return
	}
	task := o.updates[i].status.TaskID
	earlier := slices.DeleteFunc(o.updates[:i], func(u *update) bool { return u.status.TaskID == task })
	o.updates = slices.Delete(o.updates, len(earlier), i+1)
	o.tasks = slices.DeleteFunc(o.tasks, func(info mesos.TaskInfo) bool { return info.TaskID == task })
}

// markForResend marks the last accepted update of each task to be sent again.
func (o *outbox) markForResend() {
	seen := map[mesos.TaskID]bool{}
	for _, u := range slices.Backward(o.updates) {
		if u.accepted && !seen[u.status.TaskID] {
			u.accepted = false
		}
		seen[u.status.TaskID] = true
	}
}

// subscription returns a SUBSCRIBE that lists everything, and its updates.
func (o *outbox) subscription() (*executor.Call, []*update) {
	var listed []executor.Call_Update
	for _, u := range o.updates {
		listed = append(listed, executor.Call_Update{Status: u.status})
	}
	return calls.Subscribe(slices.Clone(o.tasks), listed), slices.Clone(o.updates)
}
