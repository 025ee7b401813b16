package wire

import (
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/planner"
)

// The descriptors that a runner starts with, after the standard three.
const (
	SocketFD     = 3
	WorkDirFD    = 4
	SandboxFD    = 5
	CheckpointFD = 6
	ReceiptFD    = 7 // see child.Launcher
	RelayFD      = 8 // and the next three, if Spec.Relayed: see logs.Relay
)

// Order is a message to the runner. One field is set. A successor is first
// given the pipes, stops and exits that are outstanding, and then Begin.
type Order struct {
	Begin *Begin
	// Pipe comes with the read end of a pipe that an earlier runner made.
	Pipe *Pipe
	// Exit is the end of a process that a dead runner left to the executor.
	Exit       *child.Orphan
	Stop       *Stop
	StopMember *MemberStop
	// Probed is the result of an attempt at a readiness check.
	Probed  *Probe
	Restart *Restart
	Health  *checkpoint.Health
	// Restore says that the task may have removed the runner's files.
	Restore bool
	// Finish answers Ended with the terminal state to record.
	Finish *Outcome
}

// Notice is a message from the runner.
type Notice struct {
	// Ready is the first notice: the runner has its threads, and has done nothing yet.
	Ready   bool
	Started bool
	// MemberEnded says that nothing of a member is left. A successor says so again.
	MemberEnded *MemberEnd
	Ending      *Outcome
	// Ended says that nothing of the task is left.
	Ended *Outcome
	// Command comes with Ended, and tells of the first process's last run.
	Command CommandEnd
	// Finished says that the terminal state is recorded.
	Finished bool

	BeginProbe, EndProbe *Probe
	// Restarted answers a Restart.
	Restarted *Restart

	// Pipe comes with a pipe's read end, for the executor to hold: the pipe
	// then outlives the runner. PipeClosed releases the one with that ID.
	Pipe       *Pipe
	PipeClosed int64
	// NewCheckpoint comes with the file that replaces the one at CheckpointFD.
	NewCheckpoint bool
	// ExitsRecorded says that this many more Exit orders are in the checkpoint.
	ExitsRecorded int
	Reaped        []Reaped

	// Behind says why the checkpoint lacks records. CaughtUp says that they are written.
	Behind   string
	CaughtUp bool
	Warning  string
	// Fatal says why this runner, and any other, cannot run the task.
	Fatal string
}

// Begin starts a runner's work.
type Begin struct {
	Spec         Spec
	Predecessors int
	// Executor is the sender's pid. By the time that this is read, the runner's
	// parent may be another process.
	Executor int
	// Orphans are the living processes that the predecessors left.
	Orphans []proctree.Stat
}

// Pipe names the pipe of a stream.
type Pipe struct {
	ID   int64
	Spec logs.OutputSpec
}

// Outcome is a terminal state and its cause.
type Outcome = journal.Outcome

// Stop asks that the task end by Deadline. Asked is the time of the first
// request. Both are readings of journal.Now.
type Stop struct {
	Outcome         Outcome
	Asked, Deadline time.Duration
}

// outputGrace is the least time that the console has to take the output of a task that is
// killed at once.
const outputGrace = 500 * time.Millisecond

// OutputDeadline is when to give up the output that the console has not taken. Unless a
// task has been told to stop, and s is not nil, that is never.
func (s *Stop) OutputDeadline() time.Duration {
	if s == nil {
		return async.Forever
	}
	return s.Deadline + outputGrace
}

// MemberStop is a Stop of the process with that index alone.
type MemberStop struct {
	Member int
	Stop   Stop
}

// MemberEnd is how the process with that index ended.
type MemberEnd struct {
	Member  int
	Outcome Outcome
}

// Probe names the readiness check of one run. In a result, an empty Failure is a pass.
type Probe struct {
	Process, Run int
	Failure      string
}

// Restart asks for a run of a process that starts after Asked, a reading of journal.Now.
// In the answer, Refusal says why there will be none.
type Restart struct {
	Process int
	Asked   time.Duration
	Refusal string
}

// Reaped is CPU time that has left the process tree, by the index of the task
// process that it belongs to.
type Reaped struct {
	Process int
	CPU     child.CPU
}

// Spec is a task with all defaults and settings applied.
type Spec struct {
	TaskID           string
	Processes        []Process
	Limits           planner.Limits
	MaxFailures      int
	FinalizationWait time.Duration
	// Group makes each process a member, with an Env of its own.
	Group bool

	// TaskEnv, and then a process's Env, are added to Env: see Environ.
	Env, TaskEnv []string
	Root, Dir    string
	Layout       checkpoint.Layout
	User         *syscall.Credential
	OOMCounter   string
	// OOMScoreAdj is the processes' oom_score_adj.
	OOMScoreAdj int
	// CheckpointBytes is the checkpoint's limit, or zero.
	CheckpointBytes int64
	// StderrBytes is the size of the sandbox's stderr before any process wrote to it.
	StderrBytes int64
	// These are as in runner.Config.
	Owner          *syscall.Credential
	LeavesRest     bool
	StderrBanner   string
	IgnoresProfile bool
}

// Relayed reports whether the task needs a logs.Relay.
func (s *Spec) Relayed() bool {
	return slices.ContainsFunc(s.Processes, func(p Process) bool { return p.Logs.Relayed() })
}

// Piped reports whether the task needs a logs.Pump.
func (s *Spec) Piped() bool {
	return slices.ContainsFunc(s.Processes, func(p Process) bool { return p.Logs.Piped() })
}

// Process is one of a Spec's processes.
type Process struct {
	Name  string
	Path  string
	Argv  []string
	Env   []string
	Final bool
	Rules planner.Rules
	Logs  logs.Policy

	// Dir is empty for the Spec's.
	Dir     string
	Timeout time.Duration
	Ready   *Readiness
	Stop    StopPolicy
	// Service is set if it has a readiness check or a stop policy of its own.
	Service bool
}

// CommandEnd is a runner.CommandEnd.
type CommandEnd struct {
	NotStarted, Exited bool
	Code               int
}

// Readiness is what the runner knows of a readiness check. A zero Timeout is no limit.
type Readiness struct{ Timeout time.Duration }

// StopPolicy is a task.Stop, with its signal's number.
type StopPolicy struct {
	Signal  syscall.Signal
	Group   bool
	Timeout time.Duration
}
