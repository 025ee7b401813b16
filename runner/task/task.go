// Package task describes what Dewar runs: named processes, the order among
// them, and their limits. It is Thermos's task, with optional fields for services.
//
// A scheduler builds a task with [New] or reads one with [Parse], and sends its
// JSON as TaskInfo.data. The executor fills in its templates with [Task.Bind].
package task

import "time"

// Task is a set of processes that succeed or fail together.
//
// Start from [New]. In a struct literal a zero MaxFailures lets the task succeed
// though its processes fail, and a zero FinalizationWait leaves no time to stop.
type Task struct {
	Name        string
	Processes   []Process
	Constraints []Constraint
	Resources   Resources
	// MaxFailures is how many failed processes fail the task. Zero is no limit.
	MaxFailures int
	// MaxConcurrency is how many processes may run at once. Zero is no limit.
	MaxConcurrency int
	// FinalizationWait bounds stopping the processes and running the final ones.
	FinalizationWait time.Duration
	// Env, if not nil, is added to the environment of every process.
	Env *Env
	// HealthCheck, if not nil, applies unless the scheduler sends one of its own.
	HealthCheck *HealthCheck
	// Bound is set by Bind and UnmarshalJSON. It makes Validate take all text
	// literally, since braces that were escaped now look like templates.
	Bound bool
}

// Process is one shell command and the rules for running it again.
//
// Start from [NewProcess]. In a struct literal, zero MaxFailures and MinDuration
// mean that a command that fails is run again at once, and for ever but for the
// executor's --max-process-runs.
type Process struct {
	Name    string
	Cmdline string
	// MaxFailures is how many failed runs fail the process. Zero is no limit.
	MaxFailures int
	// Daemon runs the process again after it succeeds.
	Daemon bool
	// Ephemeral lets the task end without waiting for the process.
	Ephemeral bool
	// Final runs the process after all the others have stopped.
	Final bool
	// MinDuration is the pause between the end of one run and the next.
	MinDuration time.Duration
	// Logger, if not nil, overrides all of the executor's logger flags.
	Logger *Logger

	// Env, if not nil, is added to the environment after the task's.
	Env *Env
	// WorkingDir is where the process starts, relative to the task's working directory.
	WorkingDir string
	// Timeout stops and fails a run that lasts longer. Zero is no limit.
	Timeout time.Duration
	// Ready, if not nil, is what the processes that follow this one wait for, in
	// place of its end. It is then stopped after them.
	Ready *Ready
	// Stop, if not nil, says how to stop a run. Otherwise its top process gets SIGTERM.
	Stop *Stop
}

// Constraint makes each named process wait until the one before it has finished,
// or is ready if it has a readiness check.
type Constraint struct {
	Order []string
}

// Resources is what the task asks for. A zero field asks for nothing.
type Resources struct {
	CPU       float64
	RAMBytes  int64
	DiskBytes int64
	GPU       int
}

// Logger says where a process's output goes.
type Logger struct {
	Destination Destination
	Mode        Mode
	// Rotate applies when Mode is ModeRotate.
	Rotate Rotation
}

// Destination is a place for a process's output.
type Destination string

// The destinations. The console is the executor's own stdout and stderr.
const (
	DestinationFile    Destination = "file"
	DestinationConsole Destination = "console"
	DestinationBoth    Destination = "both"
	DestinationNone    Destination = "none"
)

// Mode says whether log files are rotated.
type Mode string

// The modes.
const (
	ModeStandard Mode = "standard"
	ModeRotate   Mode = "rotate"
)

// Rotation starts a new log file after the write that reaches LogSizeBytes,
// and keeps Backups old ones.
type Rotation struct {
	LogSizeBytes int64
	Backups      int
}

// New returns a task with Thermos's defaults.
func New(name string, processes ...Process) *Task {
	return &Task{Name: name, Processes: processes, MaxFailures: 1, FinalizationWait: 30 * time.Second}
}

// NewProcess returns a process with Thermos's defaults: it is not retried. Its
// cmdline is a template; see [Literal].
func NewProcess(name, cmdline string) Process {
	return Process{Name: name, Cmdline: cmdline, MaxFailures: 1, MinDuration: 5 * time.Second}
}

// NewLogger returns a logger with Thermos's defaults.
func NewLogger() *Logger {
	return &Logger{
		Destination: DestinationFile,
		Mode:        ModeStandard,
		Rotate:      Rotation{LogSizeBytes: 100 << 20, Backups: 5},
	}
}
