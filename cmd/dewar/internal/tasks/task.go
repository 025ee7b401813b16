package tasks

import (
	"cmp"
	"path"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/proto/usage"
)

// Task is a snapshot of one task. Nothing changes it, and callers must not.
// The task's user can write every string in it but Sandbox and the two ids
// beside it: escape them for a terminal, and open no path that Header names.
type Task struct {
	ID string
	// Name is the task's own name, or empty if its definition is unreadable.
	Name string
	// Sandbox is the Mesos sandbox, an absolute path that ends in the container's id.
	// Files opens it, on whichever machine it is.
	Sandbox     string
	FrameworkID string
	ExecutorID  string
	// Home is the directory of the sandbox in which its records were found.
	Home string

	// Agent is nil for a task on this machine.
	Agent  *Agent
	Origin Origin
	// Unreachable is when its agent went out of reach, or zero. The task keeps all that
	// was known of it, and is still active unless it had ended before.
	Unreachable time.Time
	Executor    Executor
	// Unrecorded is set if none of its records have been read. The rest is then what Mesos knows.
	Unrecorded bool
	// Nested is set under Mesos's executor for groups, which keeps each task's files in tasks/ID.
	Nested bool

	// Header holds the launch time, user, ports and reservation. For Thermos,
	// which records no reservation there, that comes from the definition.
	Header checkpoint.Header

	// Verdict has the task's state, and how it ended. That is the agent's word
	// where there is one, so it need not be the last of Statuses.
	verdict.Verdict
	// Condition has its health, its readiness and its crashed processes.
	verdict.Condition
	// Members is nil unless the task is a group of several. The rest is then their sum.
	Members []verdict.Member
	// Statuses are the recorded states, oldest first.
	Statuses []checkpoint.Status
	// Processes are those that have started, in that order, each with only its
	// newest run. History has the others.
	Processes []checkpoint.Process

	// Latest is each collector's newest sample. Of a task that had ended when
	// it was first read, the older ones may be missing.
	Latest usage.Latest
	// Usage is Latest merged into one sample, or nil if there is none.
	Usage *usage.Sample

	// Statistics is its agent's newest sample, for a task whose own cannot be had at every
	// refresh: it takes none, or the cluster is too large. So it is one steady source, where Latest
	// and Usage have the agent's sample only while the task's own is missing.
	Statistics *usage.Sample

	// Err says what could not be read. The rest holds what could.
	Err error

	// Final is set once it has ended, and no agent can still overrule its verdict.
	Final bool

	// definition is set if its Tracker keeps it.
	definition []byte
}

// Executor says what runs a task.
type Executor int

// The executors. Only Dewar records usage, and only Dewar and Thermos keep any records.
const (
	Dewar Executor = iota
	Thermos
	OtherExecutor
	// NoExecutor is that of a task which ended before any executor had started it.
	NoExecutor
	// UnknownExecutor is that of a task whose records have yet to be looked for.
	UnknownExecutor
)

func (e Executor) String() string {
	return [...]string{"dewar", "thermos", "other", "none", "unknown"}[e]
}

// ConsoleDir returns the directory of the sandbox in which Mesos puts the task's stdout and
// stderr, or those of a member if one is named.
func (t *Task) ConsoleDir(member string) string {
	if !t.Nested || member == "" && t.Members != nil {
		return ""
	}
	return path.Join("tasks", cmp.Or(member, t.ID))
}

// IsUnreachable reports whether it may still be running on an agent that is out of reach.
// One that had ended before is simply finished.
func (t *Task) IsUnreachable() bool { return t.Active() && !t.Unreachable.IsZero() }

// Reserved returns the reservation in its header.
func (t *Task) Reserved() Resources {
	h := &t.Header
	return Resources{CPUs: h.CPUs, MemBytes: h.MemBytes, DiskBytes: h.DiskBytes, GPUs: h.GPUs}
}

// Active reports whether the task has not ended.
func (t *Task) Active() bool { return !t.State.Terminal() }

// Stale reports whether the task is active and a collector's sample is overdue.
// Latest tells which.
func (t *Task) Stale(now time.Time) bool {
	for _, sample := range [...]*usage.Sample{t.Latest.Process, t.Latest.GPU, t.Latest.Disk} {
		if t.Active() && sample != nil && sample.Stale(now) {
			return true
		}
	}
	return false
}

// Elapsed returns how long the task has run, or ran.
func (t *Task) Elapsed(now time.Time) time.Duration {
	if !t.Active() {
		now = t.Ended
	}
	return max(0, now.Sub(t.Header.Launched))
}

// Advice returns what to reserve next time, or nil if nothing was measured. That of
// an active task is from its peaks so far.
func (t *Task) Advice() *sizing.Advice {
	return sizing.Advise(t.SummarySoFar(), t.Ending())
}

// DiskOverrun is nil unless the task has gone over its disk reservation, and was not stopped for it.
// An agent's figures do not count: they are of the whole sandbox, and Dewar stops no task by them.
func (t *Task) DiskOverrun() *verdict.DiskOverrun {
	peak := max(t.Summary.GetDiskPeakBytes(), t.Latest.Disk.GetDiskPeakBytes())
	return verdict.DiskOverrunOf(peak, uint64(max(0, t.Header.DiskBytes)), t.Ending())
}

// SummarySoFar returns Summary, or for a task without one its peaks so far, or nil.
func (t *Task) SummarySoFar() *usage.Summary {
	summary := t.Summary
	// The first release's samples have no peaks so far.
	if u := t.Usage; summary == nil && u != nil && (u.MemRssPeakBytes != nil || u.DiskPeakBytes != nil) {
		var tally sizing.Tally
		tally.Add(u)
		summary = tally.Summary()
		summary.GpusReserved = new(uint64(max(t.Header.GPUs, 0)))
		summary.WallTimeSecs = u.Time().Sub(t.Header.Launched).Seconds()
		summary.GpusPeakUtilizationPercent = nil // samples do not carry it
	}
	return summary
}

// Restarts counts the runs after each process's first.
func (t *Task) Restarts() int {
	restarts := 0
	for i := range t.Processes {
		restarts += t.Processes[i].Last().Number
	}
	return restarts
}

// Process returns the process of that name, or nil if it has not started.
func (t *Task) Process(name string) *checkpoint.Process {
	for i := range t.Processes {
		if t.Processes[i].Name == name {
			return &t.Processes[i]
		}
	}
	return nil
}

// Reload reads what was appended to this task's files alone, and returns the
// newest snapshot: the same pointer as before if nothing has changed.
func (t *Task) Reload() *Task { return t.Origin.Reload() }
