package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

// A group of several commands is one job, with one runner, checkpoint and monitor,
// and the executor's id. Each member is a process of it, and has a job of its own
// for what its TaskInfo asks. This file reads and prepares it; members.go runs it.

func (e *executor) launchGroup(tasks []mesos.TaskInfo) {
	if len(tasks) == 0 || e.task != nil && e.task.job.has(tasks[0].TaskID.Value) {
		return // the agent has sent it twice
	}
	for i := range tasks {
		e.noteCheck(&tasks[i])
	}
	why := e.refusal(tasks...)
	if why == nil {
		j, err := decodeGroup(tasks, &e.subscription, &e.cfg)
		switch {
		case err != nil:
			why = new(invalid("Could not deserialize task. " + err.Error()).because(mesos.REASON_TASK_GROUP_INVALID))
		case j == nil:
			e.launch(&tasks[0])
			return
		default:
			e.accept(j)
			return
		}
	}
	e.refuse(*why, tasks...)
}

// decodeGroup returns nil for a group of one, which is launched as a task is.
func decodeGroup(tasks []mesos.TaskInfo, subscription *api.Event_Subscribed, cfg *Config) (*job, error) {
	for i := range tasks {
		if err := checkMember(&tasks[i], cfg.Log); err != nil {
			return nil, fmt.Errorf("task %q: %w", tasks[i].TaskID.Value, err)
		}
	}
	if len(tasks) == 1 {
		return nil, nil
	}
	executor := &subscription.ExecutorInfo
	whole := groupInfo(tasks, executor)
	var members []*job
	for i := range tasks {
		info := &tasks[i]
		m, err := decodeMember(info, whole.Command.GetUser(), subscription, cfg)
		if err != nil {
			return nil, fmt.Errorf("task %q: %w", info.TaskID.Value, err)
		}
		members = append(members, m)
	}
	j, err := decodeJob(whole, subscription, cfg)
	if err != nil {
		return nil, err
	}
	if j.reserved.DiskBytes > 0 {
		// The sandbox is the executor's, and holds what was fetched for the members.
		j.reserved.DiskBytes += reservation(executor.Resources, task.Resources{}).DiskBytes
	}
	j.members, j.layout, j.task.Processes = members, cmp.Or(cfg.Layout, checkpoint.LayoutMesos), nil
	for i, name := range processNames(members) {
		members[i].layout = j.layout
		j.task.Processes = append(j.task.Processes, task.NewProcess(name, describeCommand(members[i].command)))
		// This is their time if the executor dies.
		j.task.FinalizationWait = max(j.task.FinalizationWait, graceOf(members[i], nil))
	}
	return j, nil
}

// groupInfo describes a group of several as one task.
func groupInfo(tasks []mesos.TaskInfo, executor *mesos.ExecutorInfo) *mesos.TaskInfo {
	whole := &mesos.TaskInfo{
		Name: executor.GetName(), TaskID: mesos.TaskID{Value: executor.ExecutorID.Value}, Labels: executor.Labels,
		Command:   &mesos.CommandInfo{Value: new("true"), User: new(tasks[0].Command.GetUser())},
		Discovery: &mesos.DiscoveryInfo{Ports: &mesos.Ports{}},
	}
	for _, info := range tasks {
		whole.Resources = append(whole.Resources, info.Resources...)
		whole.Discovery.Ports.Ports = append(whole.Discovery.Ports.Ports, info.Discovery.GetPorts().GetPorts()...)
	}
	return whole
}

// checkMember refuses what Mesos provides only in a nested container, which its
// default executor asks for and Dewar does not.
func checkMember(info *mesos.TaskInfo, log *zap.Logger) error {
	const need = "a member's own %s needs a nested container, which Dewar does not make: set it in %s, for the whole group"
	container := info.Container
	switch {
	case hasImage(container):
		return fmt.Errorf(need, "image", "ExecutorInfo.container")
	case len(container.GetVolumes()) > 0:
		return fmt.Errorf(need, "list of volumes", "ExecutorInfo.container")
	case len(info.Command.GetURIs()) > 0:
		return fmt.Errorf(need, "list of uris", "ExecutorInfo.command")
	}
	var ignored []string
	for name, set := range map[string]bool{
		"container.network_infos": len(container.GetNetworkInfos()) > 0, "container.hostname": container.GetHostname() != "",
		"container.linux_info": container.GetLinuxInfo() != nil, "container.rlimit_info": container.GetRlimitInfo() != nil,
		"container.tty_info": container.GetTTYInfo() != nil, "limits": len(info.Limits) > 0,
	} {
		if set {
			ignored = append(ignored, name)
		}
	}
	if slices.Sort(ignored); len(ignored) > 0 {
		log.Warn("a member shares the executor's container, so some of its settings have no effect",
			zap.String("task", info.TaskID.Value), zap.String("ignored", strings.Join(ignored, ", ")))
	}
	return nil
}

func decodeMember(info *mesos.TaskInfo, user string, subscription *api.Event_Subscribed, cfg *Config) (*job, error) {
	switch own := ownAccount().Name; {
	case info.Command == nil:
		return nil, errors.New("each member of a group of several needs a TaskInfo.command")
	case cmp.Or(info.Command.GetUser(), own) != cmp.Or(user, own):
		return nil, fmt.Errorf("its user is %q, and the first member's is %q: members share a directory, so give them one user", info.Command.GetUser(), user)
	}
	return decodeJob(info, subscription, cfg)
}

// processNames returns the members' names if those can name their processes, or else
// their ids, or else their places in the group.
func processNames(members []*job) (names []string) {
	for _, nameOf := range []func(int) string{
		func(i int) string { return members[i].info.Name },
		func(i int) string { return members[i].id },
		func(i int) string { return "task-" + strconv.Itoa(i+1) },
	} {
		trial := task.New("group")
		trial.Bound, names = true, nil
		for i := range members {
			names = append(names, nameOf(i))
			trial.Processes = append(trial.Processes, task.NewProcess(nameOf(i), "true"))
		}
		if trial.Validate() == nil {
			break
		}
	}
	return names
}

// tasks returns the jobs that are tasks to Mesos: the members, or else j itself.
func (j *job) tasks() []*job {
	if j.members != nil {
		return j.members
	}
	return []*job{j}
}

func (j *job) has(id string) bool {
	return slices.ContainsFunc(j.tasks(), func(t *job) bool { return t.id == id })
}

// configureMembers gives each member a copy of te, with its own command, variables and health check.
func (e *executor) configureMembers(ctx context.Context, j *job, te *taskEnv) error {
	shared := *te
	for _, m := range j.members {
		own := shared
		if err := e.configure(ctx, m, &own); err != nil {
			return fmt.Errorf("task %q: %w", m.id, err)
		}
		te.members, te.dir = append(te.members, &own), own.dir
	}
	return nil
}

// recordedMembers returns what a group's checkpoint says of its members.
func recordedMembers(j *job) (members []runner.Member) {
	for _, m := range j.members {
		members = append(members, runner.Member{TaskID: m.id, Job: m.name(), Labels: m.labels(maxLabelBytes / len(j.members)), Resources: m.reserved})
	}
	return members
}
