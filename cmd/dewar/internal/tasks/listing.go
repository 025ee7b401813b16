package tasks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unique"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/text/usagefmt"
)

// A Listing is what Mesos says of one task: in a master's list, in an agent's, or in the
// agent's records on this machine. Nothing changes it once it is in use.
type Listing struct {
	ID, Name, User                   string
	AgentID, FrameworkID, ExecutorID string
	// Container is the executor's. It is empty until the first update.
	Container string
	// AgentsExecutor is set if the task names no executor, and so has the agent's. InDocker
	// is set under Docker's containerizer, and Nested under Mesos's executor for groups.
	AgentsExecutor, InDocker, Nested bool
	// Ran is set once it has been TASK_RUNNING.
	Ran      bool
	State    mesos.TaskState
	Labels   map[string]string
	Reserved Resources
	// Launched is the time of the first update that Mesos has kept, or zero.
	Launched time.Time
	// Health is nil unless an update has a verdict.
	Health *verdict.Health
	// Update is the terminal one, or nil.
	Update *mesos.TaskStatus
	// Partition is the master's update for an agent that it cannot reach, or nil. That is no
	// end, even as TASK_LOST, and the rest of the Listing is as it was before.
	Partition *mesos.TaskStatus
	// AgentIP goes with Partition, since the master then forgets the agent's name. It is empty
	// unless the task shares the machine's network.
	AgentIP string
}

// ListingOf converts a task. The tasks of a job share their strings.
func ListingOf(t *mesos.Task) *Listing {
	shared := func(text string) string { return unique.Make(text).Value() }
	l := &Listing{
		ID: t.TaskID.Value, Name: shared(clip(t.Name)), User: shared(t.GetUser()),
		AgentID: shared(t.AgentID.Value), FrameworkID: shared(t.FrameworkID.Value), ExecutorID: cmp.Or(t.ExecutorID.GetValue(), t.TaskID.Value),
		AgentsExecutor: t.ExecutorID == nil, InDocker: t.Container.GetDocker() != nil && t.Container.GetType() == mesos.ContainerInfo_DOCKER,
		State: mesos.TASK_STAGING, Reserved: ResourcesOf(t.Resources),
	}
	for _, label := range t.Labels.GetLabels() {
		if l.Labels == nil {
			l.Labels = map[string]string{}
		}
		l.Labels[label.Key] = label.GetValue()
	}
	for i := range t.Statuses {
		l.apply(&t.Statuses[i])
	}
	// The state is ahead of the updates while a scheduler has yet to acknowledge one.
	if t.GetState() == mesos.TASK_RUNNING && l.Update == nil {
		l.State, l.Ran = mesos.TASK_RUNNING, true
	}
	if l.Partition != nil && t.Container.GetDocker() == nil {
		l.AgentIP = hostIP(t.Statuses)
	}
	return l
}

func hostIP(updates []mesos.TaskStatus) string {
	for i := range updates {
		for _, network := range updates[i].ContainerStatus.GetNetworkInfos() {
			if network.Name == nil && len(network.IPAddresses) > 0 {
				return network.IPAddresses[0].GetIPAddress()
			}
		}
	}
	return ""
}

// apply takes in an update. They come oldest first.
func (l *Listing) apply(s *mesos.TaskStatus) {
	if protocol.OutOfReach(s) {
		l.Partition = briefUpdate(s)
		return
	}
	if l.Update != nil && l.Update.GetSource() != mesos.SOURCE_MASTER {
		return // it has really ended, whatever the master then makes of its agent or framework
	}
	l.State, l.Update, l.Partition = s.GetState(), nil, nil
	l.Ran = l.Ran || l.State == mesos.TASK_RUNNING
	l.Launched = cmp.Or(l.Launched, protocol.TimeOf(s.GetTimestamp()))
	for id := s.ContainerStatus.GetContainerID(); id != nil; id = id.Parent {
		l.Container = id.Value
		if id.Parent != nil {
			l.Nested = true
		}
	}
	if s.Healthy != nil {
		l.Health = &verdict.Health{Healthy: *s.Healthy, Time: s.GetTimestamp()}
	}
	if protocol.Terminal(l.State) {
		l.Update = briefUpdate(s)
	}
}

// briefUpdate keeps what a verdict needs.
func briefUpdate(s *mesos.TaskStatus) *mesos.TaskStatus {
	return &mesos.TaskStatus{
		State: s.State, Source: s.Source, Reason: s.Reason, Timestamp: s.Timestamp, Labels: s.Labels, Limitation: s.Limitation,
		Message: new(strings.Clone(clip(verdict.Message(s)))),
	}
}

// ResourcesOf leaves out volumes, which are no part of a sandbox.
func ResourcesOf(resources []mesos.Resource) (r Resources) {
	const megabyte = 1 << 20
	for i := range resources {
		resource := &resources[i]
		switch amount := resource.GetScalar().GetValue(); {
		case !(amount > 0 && amount < 1<<36):
		case resource.Name == "cpus":
			r.CPUs += amount
		case resource.Name == "mem":
			r.MemBytes += int64(amount * megabyte)
		case resource.Name == "disk" && resource.GetDisk().GetVolume() == nil:
			r.DiskBytes += int64(amount * megabyte)
		case resource.Name == "gpus":
			r.GPUs += int(amount)
		}
	}
	return r
}

// HasNoRecords reports whether it is certain that one of Mesos's own executors has the task.
// The agent's executor for a command may be Dewar, whose last update says so.
func (l *Listing) HasNoRecords() bool {
	endedByAnother := l.Update != nil && l.Update.GetSource() == mesos.SOURCE_EXECUTOR && l.ExecutorWithoutRecords() != Dewar
	return l.Nested || l.AgentsExecutor && (l.InDocker || endedByAnother)
}

// ExecutorWithoutRecords says what runs a task that is known to have no records.
func (l *Listing) ExecutorWithoutRecords() Executor {
	isDewars := func(label mesos.Label) bool { return label.Key == usagefmt.ReasonLabel }
	switch {
	case slices.ContainsFunc(l.Update.GetLabels().GetLabels(), isDewars):
		return Dewar
	case l.Update != nil && !l.Ran && l.Update.GetSource() != mesos.SOURCE_EXECUTOR:
		return NoExecutor
	}
	return OtherExecutor
}

// failedInSetUp reports whether the agent could not start its executor, as for a file that
// cannot be fetched, a user who does not exist, or a command that is missing.
func (l *Listing) failedInSetUp() bool {
	switch l.Update.GetReason() {
	case mesos.REASON_CONTAINER_LAUNCH_FAILED, mesos.REASON_EXECUTOR_TERMINATED, mesos.REASON_EXECUTOR_REGISTRATION_TIMEOUT:
		return !l.Ran && l.Update.GetSource() == mesos.SOURCE_AGENT
	}
	return false
}

// Task returns what Mesos alone knows of a task. The caller gives it its executor, place
// and Origin. noticed stands in for the launch time until there is an update. If it has
// none that is terminal, removed is when its container was removed, or zero.
func (l *Listing) Task(noticed, removed time.Time) *Task {
	t := &Task{ID: l.ID, Name: l.Name, FrameworkID: l.FrameworkID, ExecutorID: l.ExecutorID, Unrecorded: true, Nested: l.Nested}
	t.Header = checkpoint.Header{TaskID: l.ID, Launched: cmp.Or(l.Launched, noticed), User: l.User, Job: l.Name, Labels: l.Labels, Layout: checkpoint.LayoutMesos}
	t.reserve(l.Reserved)
	t.Health = l.Health
	switch {
	case l.Update != nil:
		t.Verdict = verdict.FromMesos(l.Update)
		if t.Reason == checkpoint.ReasonLost && l.failedInSetUp() {
			t.Reason = checkpoint.ReasonInvalid
		}
		t.Summary, _ = verdict.SummaryIn(l.Update) // labels that make no summary are as good as none
	case !removed.IsZero():
		t.Verdict = verdict.Verdict{
			State: checkpoint.TaskKilled, Reason: checkpoint.ReasonKilled, Abandoned: true, Ended: removed,
			Cause: "Its framework was removed, and Mesos recorded no end.",
		}
	case l.State == mesos.TASK_KILLING:
		t.State = checkpoint.TaskCleaning
	case l.State != mesos.TASK_RUNNING:
		t.Cause = fmt.Sprintf("Mesos has it as %v.", l.State)
	}
	t.Statuses = []checkpoint.Status{{State: checkpoint.TaskActive, Time: t.Header.Launched}}
	if !t.Active() {
		if t.Ended.Before(t.Header.Launched) {
			t.Ended = t.Header.Launched
		}
		t.Statuses = append(t.Statuses, checkpoint.Status{State: t.State, Time: t.Ended, Cause: t.Cause})
	}
	return t
}

// EndedAs returns a copy of an active task with the end that Mesos gives it, for when the rest
// of its records will never be read. removed is as for Listing.Task.
func (t *Task) EndedAs(listings []*Listing, removed time.Time) *Task {
	endOf := func(id string) verdict.Verdict {
		return cmp.Or(findListing(listings, id), listings[0]).Task(t.Header.Launched, removed).Verdict
	}
	ended := *t
	ended.Verdict, ended.Final = endOf(t.ID), true
	ended.StopsForDisk = t.StopsForDisk
	if ended.Summary == nil {
		ended.Summary = t.SummarySoFar()
		ended.PartialSummary = ended.Summary != nil
	}
	ended.Condition = verdict.Condition{Health: t.Health, Crashed: t.Crashed}
	ended.Statuses = append(slices.Clip(t.Statuses), checkpoint.Status{State: ended.State, Time: ended.Ended, Cause: ended.Cause})
	ended.Members = slices.Clone(t.Members)
	for i := range ended.Members {
		if m := &ended.Members[i]; !m.State.Terminal() {
			end := endOf(m.TaskID)
			m.State, m.Reason, m.ExitCode = end.State, end.Reason, end.ExitCode
		}
	}
	return &ended
}

// GroupOf is Listing.Task for tasks that run at once under one executor, and so are measured
// together. Several take their executor's id, as a group of Dewar's does.
func GroupOf(listings []*Listing, noticed time.Time) *Task {
	listings = slices.SortedFunc(slices.Values(listings), func(a, b *Listing) int { return cmp.Compare(a.ID, b.ID) })
	t := listings[0].Task(noticed, time.Time{})
	if len(listings) == 1 {
		return t
	}
	t.ID, t.Name, t.Health = t.ExecutorID, "", nil
	t.Header = checkpoint.Header{TaskID: t.ID, Launched: t.Header.Launched, User: t.Header.User, Layout: t.Header.Layout}
	for _, l := range listings {
		t.reserve(l.Reserved)
		t.Members = append(t.Members, verdict.Member{TaskID: l.ID, Job: JobOf(l.Name, l.ID), Labels: l.Labels, Process: l.ID, Reserved: l.Reserved, Health: l.Health})
		if !l.Launched.IsZero() && l.Launched.Before(t.Header.Launched) {
			t.Header.Launched = l.Launched
		}
	}
	return t
}

// reserve adds to the task's reservation.
func (t *Task) reserve(r Resources) {
	t.Header.CPUs += r.CPUs
	t.Header.MemBytes += r.MemBytes
	t.Header.DiskBytes += r.DiskBytes
	t.Header.GPUs += r.GPUs
}

// findListing returns nil if no listing has that id.
func findListing(listings []*Listing, id string) *Listing {
	if i := slices.IndexFunc(listings, func(l *Listing) bool { return l.ID == id }); i >= 0 {
		return listings[i]
	}
	return nil
}

// updateOf returns the terminal update of the task with that id, or nil.
func updateOf(listings []*Listing, id string) *mesos.TaskStatus {
	if l := findListing(listings, id); l != nil {
		return l.Update
	}
	return nil
}
