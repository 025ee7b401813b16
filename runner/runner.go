// Package runner runs a task's processes by Thermos's rules, and checkpoints
// every step. It knows nothing of Mesos.
//
// The work is done in a second process, which is the calling binary started
// again: its main must call Serve when its first argument is Arg. If that
// process dies another takes over, and the task does not notice.
//
// Start makes the caller a child subreaper that waits for all its children. So
// a process can have one Runner at a time, and can no longer use os/exec.
package runner

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/runner/internal/engine"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
	"github.com/dewar/dewar/runner/task"
)

// Arg is the first argument of the runner process.
const Arg = "runner"

// Serve is the runner process. It returns when the task has ended.
func Serve() error { return engine.Run() }

// Config describes a task and where it runs.
type Config struct {
	// Task is valid, and its templates are bound. Its Resources are recorded as
	// the reservation. Its HealthCheck is for the caller to run.
	Task   *task.Task
	TaskID string
	// Command, if set, makes the task's only process a plain command: it runs
	// once, and its whole group gets SIGTERM and the time to act on it.
	Command *Command
	// Members, if set, makes each of the task's processes the member with its
	// index. The task ends when they all have, and Command and Env are not used.
	Members []Member
	// LeavesRest ends the task as soon as its Command has ended. What that leaves running
	// becomes the caller's, unsignalled.
	LeavesRest bool
	// StderrBanner, if set, ends what a wrapper of the Command writes to stderr. A cause quotes none of that.
	StderrBanner string

	// Sandbox is the directory for checkpoints. It must hold the task's working
	// directory, which Layout names. In LayoutMesos a Command's SIGTERM goes to
	// all its descendants, whatever their groups.
	Sandbox string
	Layout  checkpoint.Layout
	// Root, if set, is the processes' root directory. Dir, if set, is the path
	// by which they reach the working directory.
	Root, Dir string
	// Enter, if set, is given each fork of a runner process, to call on a thread
	// that is in the task's mount namespace.
	Enter func(fork func())
	// User, if set, is who the processes run as.
	User *syscall.Credential
	// Owner, if set, is who a Command makes itself. The records are that user's, so it is never started twice.
	Owner *syscall.Credential
	// Env is their whole environment, but for what the task adds.
	Env []string
	// Untouched leaves them the caller's oom_score_adj, and ignores a .thermos_profile.
	Untouched bool

	// These are only recorded.
	UserName, Hostname, Job string
	Ports                   map[string]int
	Labels                  map[string]string

	// Logger is for processes without their own. Nil is task.NewLogger. In LayoutMesos
	// its files are the caller's stdout and stderr, which a Command is given as they are.
	// Other processes also keep a copy of the end of their output, all within CopyBytes.
	Logger *task.Logger
	// CheckpointBytes is the most that the checkpoint should take: it drops old runs to fit.
	// Zero, for either, is no limit but the usual ones.
	CopyBytes, CheckpointBytes int64
	// MaxRuns is the number of the run that fails a process. Zero is no limit.
	MaxRuns int
	// OOMCounter, if set, is the cgroup file whose "oom_kill" line counts the
	// task's processes that the kernel has killed for lack of memory.
	OOMCounter string

	// OnReaped, if set, is told the CPU time of each process that has ended and
	// had no parent in the task, with its index in Task.Processes.
	// peakBytes is the largest one's peak resident size, or zero if unknown.
	OnReaped func(process int, user, system time.Duration, peakBytes uint64)
	// Log, if set, receives warnings.
	Log *zap.Logger
}

// Command is a program and its arguments, the first of which is its name.
type Command struct {
	Path string
	Argv []string
}

// Outcome is a terminal state, and why the task reached it.
type Outcome struct {
	State checkpoint.TaskState
	// Cause is for a person, and Reason for a program.
	Cause  string
	Reason checkpoint.Reason
	// ExitCode is the exit code, or minus the signal, of the process that decided
	// the end. HasExitCode is false if none did.
	ExitCode    int
	HasExitCode bool
}

// Stage is how far a task has come.
type Stage int

// Each stage is reported once, in this order.
const (
	// Started: the first processes are running.
	Started Stage = iota + 1
	// Ending: the processes are being stopped, and the final ones run next.
	Ending
	// Ended: no process is left, unless Config.LeavesRest, and the console has their output. The caller must now call Finish.
	Ended

	// MemberEnded is no stage of the task. It is reported for each member as it
	// ends, between Started and Ending, unless the runner has failed.
	MemberEnded Stage = -1
)

// Event is a task's arrival at a stage. From Ending on it has an Outcome.
type Event struct {
	Stage   Stage
	Outcome Outcome
	// Member is the index of the member that has ended, with MemberEnded.
	Member int
	// Command is how a Config.Command ended, with Ended, whatever decided the Outcome.
	Command CommandEnd
}

// CommandEnd is how a command ended. It is zero if that is unknown.
type CommandEnd struct {
	NotStarted, Exited bool
	// Code is the exit code, or minus the signal, if it has Exited.
	Code int
}

// Runner is a running task. Its methods are safe for concurrent use.
type Runner struct {
	events chan Event
	stops  *async.Queue[wire.Stop]
	finish chan wire.Outcome
	done   chan struct{}

	memberStops *async.Queue[wire.MemberStop]
	restarts    *async.Queue[restartRequest]
	verdicts    *async.Queue[checkpoint.Health]
	restores    chan struct{}
}

// Start starts the task. After an error, no process of it has run.
func Start(cfg Config) (*Runner, error) {
	if cfg.Task == nil || cfg.TaskID == "" {
		return nil, errors.New("a runner needs a task and its id")
	}
	if cfg.Members != nil && len(cfg.Members) != len(cfg.Task.Processes) {
		return nil, errors.New("a group needs a process for each member")
	}
	if cfg.Log == nil {
		cfg.Log = zap.NewNop()
	}
	r := &Runner{
		events: make(chan Event, int(Ended)+len(cfg.Members)),
		stops:  async.NewQueue[wire.Stop](),
		finish: make(chan wire.Outcome),
		done:   make(chan struct{}),

		memberStops: async.NewQueue[wire.MemberStop](),
		restarts:    async.NewQueue[restartRequest](),
		verdicts:    async.NewQueue[checkpoint.Health](),
		restores:    make(chan struct{}, 1),
	}
	s, err := newSupervisor(cfg, r)
	if err != nil {
		return nil, fmt.Errorf("start the runner: %w", err)
	}
	go s.run()
	return r, nil
}

// Events returns the task's progress, and is closed after Finish. It need not be read.
func (r *Runner) Events() <-chan Event { return r.events }

// Stop ends the task with the given outcome, unless it is already ending. The
// processes get SIGTERM, the final ones run, and after grace all get SIGKILL.
// A later call can only bring that moment forward. Stop does not wait.
func (r *Runner) Stop(outcome Outcome, grace time.Duration) {
	now := journal.Now()
	r.stops.Add(wire.Stop{Outcome: wire.Outcome(outcome), Asked: now, Deadline: now + clamp(grace)})
}

// RestoreFiles puts the checkpoint and the task file back, whole, if the task has removed
// them. It does not wait. Finish does the same.
func (r *Runner) RestoreFiles() {
	select {
	case r.restores <- struct{}{}:
	default:
	}
}

// Finish waits for the task to end, and records its terminal state. That need
// not be the one in the Ended event: the caller may know more.
func (r *Runner) Finish(outcome Outcome) {
	select {
	case r.finish <- wire.Outcome(outcome):
	case <-r.done:
	}
	<-r.done
}

// clamp keeps a duration where adding it to a clock reading cannot overflow.
func clamp(d time.Duration) time.Duration { return min(max(d, 0), async.Forever) }
