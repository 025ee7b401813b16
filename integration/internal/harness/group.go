package harness

import (
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/agent"
)

// Member is a task of a group that runs a line of sh. Its id is "pod." and its name.
func Member(name, line string) mesos.TaskInfo {
	scalar := func(name string, value float64) mesos.Resource {
		return mesos.Resource{Name: name, Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: value}}
	}
	return mesos.TaskInfo{
		Name: name, TaskID: mesos.TaskID{Value: "pod." + name}, Command: &mesos.CommandInfo{Value: &line},
		Resources: []mesos.Resource{scalar("cpus", 0.5), scalar("mem", 256)},
	}
}

// PlanGroup is Plan for a task group under the executor id "the-pod". Its framework
// knows TASK_KILLING.
func (m *Machine) PlanGroup(members []mesos.TaskInfo, flags ...string) agent.Launch {
	return agent.Launch{
		Framework: mesos.FrameworkInfo{
			Name: "test", Checkpoint: new(true),
			Capabilities: []mesos.FrameworkInfo_Capability{{Type: mesos.FrameworkInfo_Capability_TASK_KILLING_STATE}},
		},
		Executor: mesos.ExecutorInfo{
			ExecutorID: mesos.ExecutorID{Value: "the-pod"},
			Command:    &mesos.CommandInfo{Shell: new(false), Value: &m.Binary, Arguments: append([]string{"dewar", "executor"}, flags...)},
		},
		Tasks: members, Group: true,
	}
}

// MemberUpdates is Updates for the Member with this name.
func (e *Executor) MemberUpdates(name string) string { return Updates(e.Statuses(), "pod."+name) }

// LastUpdate returns the newest update of the Member with that name.
func (e *Executor) LastUpdate(name string) (last mesos.TaskStatus) {
	for _, status := range e.Statuses() {
		if status.TaskID.Value == "pod."+name {
			last = status
		}
	}
	return last
}
