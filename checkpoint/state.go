// Package checkpoint reads and writes what Dewar stores in a sandbox: the
// runner's checkpoint, in the format of Apache Aurora's Thermos, and the
// monitor's usage records.
//
// A task's state is a fold over its checkpoint's records. The runner, its
// successor after a crash, and every viewer use the same one: State.
package checkpoint

import (
	"io"
	"time"
)

// State is what a checkpoint's records add up to. The zero State is that of an
// empty checkpoint.
type State struct {
	// KeepRuns, if above zero, is how many of each process's newest runs, and of
	// each check's newest verdicts, to keep in memory. Set it before folding.
	KeepRuns int

	// Header is nil until its record, the second, has been folded.
	Header *Header
	// Statuses are the task's states so far, oldest first.
	Statuses []Status
	// Processes are those that have been started, in that order.
	Processes []*Process
	// Reason says why the task is ending or has ended. Thermos and the first
	// release record none.
	Reason Reason
	// ExitCode goes with Reason. It is the ReturnCode of the run that decided the
	// end, zero for a task that finished, and otherwise nil.
	ExitCode *int
	// Health holds the verdicts of the task's health check, oldest first. The oldest
	// of a long history may be missing, but never a member's newest.
	Health []Health

	byName map[string]*Process
}

// Header is what is known of a task when it starts. The task's user can alter
// a checkpoint, so a privileged reader must not trust its paths.
type Header struct {
	TaskID   string
	Launched time.Time
	WorkDir  string
	LogDir   string
	Hostname string
	User     string
	Ports    map[string]int64
	// FormatVersion is zero in a file that Thermos wrote.
	FormatVersion int
	// Layout is LayoutMesos, or else empty.
	Layout Layout
	// ConsoleOnly is set if the processes have no log files, and their output is in the
	// sandbox's own stdout and stderr. LogDir is then the sandbox.
	ConsoleOnly bool
	// Members is nil unless the task is a group of several.
	Members []Member
	// Job is what the task's runs have in common: Aurora's ROLE/ENVIRONMENT/NAME, or else
	// the TaskInfo's name. Labels are the TaskInfo's. Thermos and the first release record neither.
	Job    string
	Labels map[string]string

	// The reservation. Zero is none, or unknown.
	CPUs      float64
	MemBytes  int64
	DiskBytes int64
	GPUs      int
}

// Status is the task's entry into a state.
type Status struct {
	State TaskState
	Time  time.Time
	// Monotonic is the machine's monotonic clock at that time, or zero.
	Monotonic time.Duration
	// Outcome is the state that a CLEANING task will end in, else TaskActive.
	Outcome TaskState
	// Cause says why the task is ending or has ended, if that is recorded.
	Cause string
}

// Process is the history of one of a task's processes.
type Process struct {
	Name string
	// Runs is never empty. The oldest runs of a long history may be missing.
	Runs []Run
	// Failures counts the failed runs, missing ones too.
	Failures int
	// Restarts counts the runs that were restarted on request, missing ones too.
	Restarts int
	// WasReady is set once any run has passed the process's readiness check.
	WasReady bool
	// Seq is the sequence number of the process's last record.
	Seq int64
}

// Last returns the newest run.
func (p *Process) Last() *Run { return &p.Runs[len(p.Runs)-1] }

// Run is one execution of a process.
type Run struct {
	// Number counts from zero, and names the run's log directory.
	Number int
	State  RunState
	// PID is in the task's PID namespace, and zero before the fork.
	PID int
	// Started and Stopped are zero until known.
	Started time.Time
	Stopped time.Time
	// StartedMonotonic and StoppedMonotonic are the machine's monotonic clock at
	// those times, or zero.
	StartedMonotonic time.Duration
	StoppedMonotonic time.Duration
	// ReturnCode is the exit code, or minus the signal, or nil.
	ReturnCode *int
	// OutOfMemory is set if the kernel killed the run for lack of memory.
	OutOfMemory bool
	// StartError says why a FAILED run could not be started.
	StartError string
	// Stop is set if the run is a member's, and ended after a request to stop.
	Stop *Stop
	// Ready is when the run passed its readiness check, or zero.
	Ready time.Time
	// Interruption is the runner's first reason to stop the run, or nil.
	Interruption *Interruption
	// Restarted is set if someone has asked for another run in place of this one.
	Restarted bool
}

// Failed reports whether the run counts against its process's max_failures.
// Death by a signal does not, unless it was for lack of memory or of time.
func (r *Run) Failed() bool {
	return r.State == RunFailed || r.OutOfMemory || r.State.Terminal() && r.Overdue()
}

// Current returns the task's newest status: ACTIVE if there is none yet.
func (s *State) Current() Status {
	if len(s.Statuses) == 0 {
		return Status{State: TaskActive}
	}
	return s.Statuses[len(s.Statuses)-1]
}

// Process returns the process of that name, or nil if it has not been started.
func (s *State) Process(name string) *Process { return s.byName[name] }

// Fold applies the records in r, whose first byte is at offset in its file, and
// returns the offset to continue from when the file has grown. After a
// *DamageError, s holds the records before the damage.
//
// A runner shortens a very long checkpoint by renaming a new file over it. A
// follower that finds another file under the name starts again with a new State.
func (s *State) Fold(r io.Reader, offset int64) (end int64, err error) {
	return ReadRecords(r, offset, s.Apply)
}
