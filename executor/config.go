package executor

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/runner/task"
)

// Config is an executor's settings. Start from DefaultConfig. Each field is a
// flag of "dewar executor", and docs/executor.md says more of each.
type Config struct {
	// Command, if not nil, is what the task runs. TaskInfo.data is then ignored.
	Command    *mesos.CommandInfo
	DataFormat DataFormat
	// Layout, if empty, follows from the form that the task comes in.
	Layout checkpoint.Layout

	// How often to measure. Zero means that the collector does not exist.
	ProcessInterval, GPUInterval, DiskInterval time.Duration
	// DiskCPUBudget is the share of a core that measuring disk use may take.
	DiskCPUBudget float64
	// DiskOverrun is what happens to a task that outgrows its disk reservation.
	DiskOverrun DiskOverrun
	// UsageReportInterval is how often to send the scheduler a sample. Zero is never.
	UsageReportInterval time.Duration

	// MaxProcessRuns is the number of the run that fails a process. Zero is no limit.
	MaxProcessRuns int
	// Logger is for processes without their own.
	Logger task.Logger
	// PreserveEnv passes the executor's environment, but for its secrets, to the task.
	PreserveEnv bool
	// StopTimeout bounds a stop for which Mesos sets no limit.
	StopTimeout time.Duration

	// ExecuteAsUser replaces the task's user. NoSetuid keeps the executor's.
	ExecuteAsUser string
	NoSetuid      bool
	// NoSetuidHealthChecks runs Aurora's shell checks as the executor's user.
	NoSetuidHealthChecks bool
	// NoCreateUser leaves the users of a file system image as they are.
	NoCreateUser bool
	// SandboxMountPoint is where the working directory appears in an image.
	SandboxMountPoint string

	Announcer Announcer

	// Log may be nil. If it is the Logger of an OwnLog, set that too.
	Log    *zap.Logger
	OwnLog *OwnLog
}

// DiskOverrun is a response to a task that outgrows its disk reservation.
type DiskOverrun string

// The responses. The empty one is DiskOverrunStop.
const (
	DiskOverrunStop DiskOverrun = "stop"
	DiskOverrunWarn DiskOverrun = "warn"
)

// Announcer says where Aurora's jobs are announced.
type Announcer struct {
	// Ensemble is ZooKeeper's HOST:PORT list. Without one nothing is announced.
	Ensemble string
	// Root is the node under which ROLE/ENVIRONMENT/JOB is made.
	Root string
	// AllowCustomPath lets a job name its own node.
	AllowCustomPath bool
	// Hostname replaces the agent's.
	Hostname string
	// AuthFile holds credentials and ACLs.
	AuthFile string
}

// DefaultConfig returns the settings that apply where no flag is given.
func DefaultConfig() Config {
	return Config{
		ProcessInterval:   5 * time.Second,
		GPUInterval:       15 * time.Second,
		DiskInterval:      time.Minute,
		DiskCPUBudget:     0.02,
		DiskOverrun:       DiskOverrunStop,
		MaxProcessRuns:    100,
		Logger:            *task.NewLogger(),
		StopTimeout:       2 * time.Minute,
		SandboxMountPoint: "/mnt/mesos/sandbox",
		Announcer:         Announcer{Root: "/aurora"},
	}
}

// Validate reports the first setting that cannot work, by the name of its flag.
func (c *Config) Validate() error {
	probe := task.NewProcess("probe", "true")
	probe.Logger = &c.Logger
	if err := task.New("probe", probe).Validate(); err != nil {
		return fmt.Errorf("the --runner-logger and --runner-rotate flags: %w", err)
	}
	switch {
	case c.Command != nil && c.Command.GetValue() == "":
		return errors.New("the command after -- is empty; name a program")
	case !slices.Contains([]DataFormat{"", DataAuto, DataCommand, DataChronos}, c.DataFormat):
		return errors.New("--data-format must be auto, command or chronos")
	case !slices.Contains([]checkpoint.Layout{"", checkpoint.LayoutThermos, checkpoint.LayoutMesos}, c.Layout):
		return errors.New("--layout must be thermos or mesos")
	case !slices.Contains([]DiskOverrun{"", DiskOverrunStop, DiskOverrunWarn}, c.DiskOverrun):
		return errors.New("--disk-overrun must be stop or warn")
	case min(c.ProcessInterval, c.GPUInterval, c.DiskInterval, c.UsageReportInterval, c.StopTimeout) < 0:
		return errors.New("an interval or timeout is negative")
	case !(c.DiskCPUBudget > 0 && c.DiskCPUBudget <= 1):
		return errors.New("--task-disk-collection-cpu-percent must be above 0 and at most 100")
	case c.MaxProcessRuns < 0:
		return errors.New("--max-process-runs must not be negative; 0 lifts the limit")
	case !path.IsAbs(c.SandboxMountPoint):
		return errors.New("--sandbox-mount-point must be an absolute path")
	case c.Announcer.Ensemble == "":
		return nil
	}
	if _, err := announce.ParseEnsemble(c.Announcer.Ensemble); err != nil {
		return fmt.Errorf("--announcer-ensemble: %w", err)
	}
	if _, err := announce.LoadAuth(c.Announcer.AuthFile); err != nil {
		return fmt.Errorf("--announcer-zookeeper-auth-config: %w", err)
	}
	return nil
}
