package clustertest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/master"
)

// Task is what Mesos knows of a task, which reserves what that of an indextest.Sandbox
// does. Only ID is needed.
type Task struct {
	ID, Name, Framework, Container string
	Labels                         map[string]string
	// Executor is the id of a custom one. Without it the task has Mesos's command executor.
	Executor string
	// Sandbox is nil if the agent shows none, but a command's is then empty. With Copy, its records are served under ID.
	Sandbox *indextest.Sandbox
	Copy    bool
	// Cores and RSSBytes are its use, by the agent's statistics.
	Cores    float64
	RSSBytes uint64
	// DiskUnmeasured leaves disk out of its statistics, as an agent without a disk isolator does.
	DiskUnmeasured bool
	// Launched is now, unless it is set.
	Launched time.Time

	a                   *Agent
	statuses            []mesos.TaskStatus
	tornDown, forgotten bool
}

// Launch adds a running task.
func (a *Agent) Launch(spec Task) *Task {
	t := &spec
	t.a, t.Launched = a, cmp.Or(t.Launched, time.Now()).Round(0) // the wall clock alone, as in the timestamps
	t.Name, t.Framework, t.Container = cmp.Or(t.Name, "job"), cmp.Or(t.Framework, "0d6c1f7e-52a4-4a37-9d55-3b1c8e0a7f42-0000"), cmp.Or(t.Container, uuid.NewString())
	if t.Sandbox == nil && t.Executor == "" {
		t.Sandbox = a.c.emptySandbox
	}
	for _, state := range [...]mesos.TaskState{mesos.TASK_STARTING, mesos.TASK_RUNNING} {
		t.statuses = append(t.statuses, t.status(mesos.TaskStatus{State: &state, Timestamp: new(indextest.Seconds(t.Launched))}))
	}
	a.c.change(func() { a.tasks = append(a.tasks, t) })
	return t
}

// LaunchDewar adds a task with the records of a new indextest.Sandbox, whose process
// main runs and has been sampled.
func (a *Agent) LaunchDewar(id string, cores float64, rssBytes uint64) *Task {
	s := indextest.New(a.c.t, a.c.t.TempDir(), indextest.Spec{ID: id})
	s.Start("main", time.Now())
	sample := indextest.Process(time.Now(), cores, rssBytes)
	sample.IntervalSecs = time.Hour.Seconds() // so that it stays fresh
	s.Sample(sample, indextest.Disk(time.Now(), 1<<20))
	return a.Launch(Task{ID: id, Executor: "thermos-" + id, Sandbox: s})
}

// End adds the terminal update, which by default is the executor's.
func (t *Task) End(update mesos.TaskStatus) {
	t.a.c.change(func() { t.statuses = append(t.statuses, t.status(update)) })
}

// TearDown removes the task's framework, which should have no other.
func (t *Task) TearDown() { t.a.c.change(func() { t.tornDown = true }) }

// Forget takes the task out of the master's list, which is shorter than the agents'.
func (t *Task) Forget() { t.a.c.change(func() { t.forgotten = true }) }

func (t *Task) executor() string { return cmp.Or(t.Executor, t.ID) }

func (t *Task) ended() bool {
	state := t.statuses[len(t.statuses)-1].GetState()
	return protocol.Terminal(state) || state == mesos.TASK_UNREACHABLE
}

func (t *Task) endedBefore(at time.Time) bool {
	return t.ended() && t.statuses[len(t.statuses)-1].GetTimestamp() <= indextest.Seconds(at)
}

// reservation is that of some tasks together.
func reservation(tasks float64) []mesos.Resource {
	return []mesos.Resource{master.Scalar("cpus", 2*tasks), master.Scalar("mem", 1024*tasks), master.Scalar("disk", 4096*tasks)}
}

// unreachable is the task as the master has it while its agent is Partitioned. Its framework
// is not partition-aware, so it is said to be lost.
func (t *Task) unreachable() mesos.Task {
	task, at := t.message(), t.a.faultAt
	task.State = mesos.TASK_LOST.Enum()
	task.Statuses = append(slices.Clone(t.statuses[:2]), mesos.TaskStatus{
		TaskID: task.TaskID, State: task.State, Source: mesos.SOURCE_MASTER.Enum(), Reason: mesos.REASON_AGENT_REMOVED.Enum(),
		Message: new("health check timed out"), Timestamp: new(indextest.Seconds(at)), UnreachableTime: &mesos.TimeInfo{Nanoseconds: at.UnixNano()},
	})
	return task
}

func (t *Task) status(s mesos.TaskStatus) mesos.TaskStatus {
	id := uuid.New()
	s.TaskID.Value, s.AgentID, s.ExecutorID = t.ID, &mesos.AgentID{Value: t.a.ID}, &mesos.ExecutorID{Value: t.executor()}
	s.Source, s.Timestamp, s.UUID = cmp.Or(s.Source, mesos.SOURCE_EXECUTOR.Enum()), cmp.Or(s.Timestamp, new(indextest.Seconds(time.Now()))), id[:]
	s.ContainerStatus = &mesos.ContainerStatus{
		ContainerID: &mesos.ContainerID{Value: t.Container}, ExecutorPID: new(uint32(31337)),
		NetworkInfos: []mesos.NetworkInfo{{IPAddresses: []mesos.NetworkInfo_IPAddress{{IPAddress: new("127.0.0.1"), Protocol: mesos.IPv4.Enum()}}}},
	}
	return s
}

// Vanish takes the task out of every list, as when its machine restarts and its framework does not checkpoint.
func (t *Task) Vanish() {
	t.a.c.change(func() { t.a.tasks = slices.DeleteFunc(t.a.tasks, func(other *Task) bool { return other == t }) })
}

func (t *Task) message() mesos.Task {
	last := t.statuses[len(t.statuses)-1]
	task := mesos.Task{
		Name: t.Name, TaskID: mesos.TaskID{Value: t.ID}, FrameworkID: mesos.FrameworkID{Value: t.Framework}, AgentID: mesos.AgentID{Value: t.a.ID},
		State: last.State, Statuses: t.statuses, StatusUpdateState: last.State, StatusUpdateUUID: last.UUID, User: new("www-data"),
		Resources: append(reservation(1), master.Ports(31000, 31000)),
	}
	for i := range task.Resources {
		task.Resources[i].AllocationInfo = &mesos.Resource_AllocationInfo{Role: new("services")}
	}
	if t.Executor != "" {
		task.ExecutorID = &mesos.ExecutorID{Value: t.Executor}
	}
	if t.Labels != nil {
		task.Labels = new(mesos.Labels)
		for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
			task.Labels.Labels = append(task.Labels.Labels, mesos.Label{Key: key, Value: new(t.Labels[key])})
		}
	}
	return task
}
