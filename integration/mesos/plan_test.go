//go:build mesos && linux

package mesos

import (
	"fmt"
	"slices"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/dewar/dewar/internal/launch"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Pieces of shell for tasks, which the test steers through files.
const (
	// untilDone runs until the test creates "done".
	untilDone = `until [ -e done ]; do sleep 0.1; done`
	// untilTerm notes that it is up, and then that it got SIGTERM.
	untilTerm = `trap 'echo term >>trace; exit 0' TERM; echo up >>trace; while :; do sleep 0.1; done`
	// ignoreTerm notes that it is up, and ends only at SIGKILL.
	ignoreTerm = `trap '' TERM; echo up >>trace; sleep 1000`
)

// What a planned task reserves, unless the test changes it.
const (
	taskCPUs   = 0.5
	taskMemMB  = 128
	taskDiskMB = 64
	// executorMemMB is what Dewar's ExecutorInfo adds.
	executorMemMB = 32

	megabyte = 1 << 20
)

// A plan is one LAUNCH or LAUNCH_GROUP. A test may change any part of it.
type plan struct {
	// executor is nil for Mesos's own command executor.
	executor *mesos.ExecutorInfo
	tasks    []mesos.TaskInfo
	group    bool
	// limits are each task's, by resource.
	limits map[string]float64
	// before holds operations that come first in the same call, such as CREATE.
	before []mesos.Offer_Operation
}

// command plans a shell command under Dewar with those flags, as a group of one.
func (s *scheduler) command(line string, flags ...string) plan {
	s.t.Helper()
	p := s.plan(launch.Request{Command: []string{"true"}}, flags)
	p.tasks[0].Command = &mesos.CommandInfo{Value: &line}
	return p
}

// taskFile plans a task in YAML or JSON under Dewar with those flags.
func (s *scheduler) taskFile(text string, flags ...string) plan {
	s.t.Helper()
	return s.plan(launch.Request{Path: s.Write("planned.yaml", text)}, flags)
}

// process plans a task file of one process. Unlike a command, it is not in a group.
func (s *scheduler) process(line string, flags ...string) plan {
	s.t.Helper()
	return s.taskFile(fmt.Sprintf(`{name: job, processes: [{name: main, cmdline: %q}]}`, line), flags...)
}

// stockCommand plans a shell command under Mesos's own command executor.
func (s *scheduler) stockCommand(line string) plan {
	s.t.Helper()
	p := s.command(line)
	p.executor, p.group = nil, false
	return p
}

// plan gives the task an id that no other on any agent has.
func (s *scheduler) plan(request launch.Request, flags []string) plan {
	s.t.Helper()
	s.plans++
	request.TaskID = fmt.Sprintf("task-%s-%d", s.id[len(s.id)-4:], s.plans)
	request.CPUs, request.MemMB, request.DiskMB = new(taskCPUs), new(float64(taskMemMB)), new(float64(taskDiskMB))
	planned, err := launch.New(request)
	testenv.Must(s.t, err)
	return plan{executor: new(planned.ExecutorInfo(s.Binary, flags)), tasks: []mesos.TaskInfo{planned.TaskInfo()}, group: planned.Group()}
}

func scalar(name string, amount float64) mesos.Resource {
	return resources.Build().Name(resources.Name(name)).Scalar(amount).Resource
}

// reserve sets the first task's amount of a resource.
func (p plan) reserve(name string, amount float64) plan {
	p.tasks = slices.Clone(p.tasks)
	others := slices.DeleteFunc(slices.Clone(p.tasks[0].Resources), func(r mesos.Resource) bool { return r.Name == name && r.Disk == nil })
	p.tasks[0].Resources = append(others, scalar(name, amount))
	return p
}

// withVolume creates a persistent volume, which the first task has as "data".
func (p plan) withVolume(id string, shared bool) plan {
	volume := scalar("disk", 64)
	volume.Reservations = []mesos.Resource_ReservationInfo{{Type: mesos.Resource_ReservationInfo_STATIC.Enum(), Role: new(role)}}
	volume.Disk = &mesos.Resource_DiskInfo{
		Persistence: &mesos.Resource_DiskInfo_Persistence{ID: id},
		Volume:      &mesos.Volume{ContainerPath: "data", Mode: mesos.RW.Enum()},
	}
	if shared {
		volume.Shared = &mesos.Resource_SharedInfo{}
	}
	p.tasks = slices.Clone(p.tasks)
	p.tasks[0].Resources = append(slices.Clone(p.tasks[0].Resources), volume)
	p.before = []mesos.Offer_Operation{calls.OpCreate(volume)}
	return p
}

// resources returns what an offer must have. A volume that the plan creates is
// still plain disk there.
func (p plan) resources() (sum mesos.Resources) {
	all := slices.Clone(p.executor.GetResources())
	for _, info := range p.tasks {
		all = append(all, info.Resources...)
	}
	for _, resource := range all {
		if len(p.before) > 0 {
			resource.Disk, resource.Shared = nil, nil
		}
		sum.Add1(resource)
	}
	return sum
}
