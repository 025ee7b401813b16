package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor"
	"github.com/dewar/dewar/runner/task"
)

// executorFlags are the executor's flags, which "run" and "submit" pass on to it.
type executorFlags struct {
	set *pflag.FlagSet
	cfg executor.Config

	diskCPUPercent float64
	rotateMB       int
	rotateBackups  int
}

// newMonitorFlags returns the flags that say how to measure a task.
func newMonitorFlags(defaults executor.Config) *executorFlags {
	f := &executorFlags{set: pflag.NewFlagSet("executor", pflag.ContinueOnError), cfg: defaults}
	fs, cfg := f.set, &f.cfg
	fs.Var(interval{&cfg.ProcessInterval}, "task-process-collection-interval-secs", "how often to measure CPU and memory; 0 is never")
	fs.Var(interval{&cfg.GPUInterval}, "task-gpu-collection-interval-secs", "how often to measure GPUs; 0 is never")
	fs.Var(interval{&cfg.DiskInterval}, "task-disk-collection-interval-secs", "how often to measure disk use; 0 is never, and enforces no limit")
	fs.Float64Var(&f.diskCPUPercent, "task-disk-collection-cpu-percent", 100*cfg.DiskCPUBudget, "the `percent` of a core that measuring disk use may take")
	fs.Var(choice[executor.DiskOverrun]{&cfg.DiskOverrun, []executor.DiskOverrun{executor.DiskOverrunStop, executor.DiskOverrunWarn}},
		"disk-overrun", "what to do about a task that outgrows its disk reservation")
	fs.Var(interval{&cfg.UsageReportInterval}, "task-usage-report-interval-secs", "how often to send the scheduler a sample; 0 is never")
	return f
}

func addExecutorFlags(to *pflag.FlagSet) *executorFlags {
	f := newMonitorFlags(executor.DefaultConfig())
	fs, cfg := f.set, &f.cfg

	fs.Var(choice[checkpoint.Layout]{&cfg.Layout, []checkpoint.Layout{checkpoint.LayoutThermos, checkpoint.LayoutMesos}},
		"layout", "whose directory, environment and output the task gets (default: by the task's form)")

	fs.IntVar(&cfg.MaxProcessRuns, "max-process-runs", cfg.MaxProcessRuns, "the `number` of the run that fails a process; 0 is no limit")
	fs.BoolVar(&cfg.PreserveEnv, "preserve-env", false, "give processes the executor's environment")
	fs.Var(interval{&cfg.StopTimeout}, "stop-timeout-in-secs", "the longest that stopping a task may take")

	fs.Var(choice[task.Destination]{&cfg.Logger.Destination, []task.Destination{task.DestinationFile, task.DestinationConsole, task.DestinationBoth, task.DestinationNone}},
		"runner-logger-destination", "where output goes, for processes without a logger")
	fs.Var(choice[task.Mode]{&cfg.Logger.Mode, []task.Mode{task.ModeStandard, task.ModeRotate}},
		"runner-logger-mode", "whether their log files are rotated")
	fs.IntVar(&f.rotateMB, "runner-rotate-log-size-mb", int(cfg.Logger.Rotate.LogSizeBytes>>20), "the size in `MiB` at which a log file is rotated")
	fs.IntVar(&f.rotateBackups, "runner-rotate-log-backups", cfg.Logger.Rotate.Backups, "the `number` of rotated files to keep")

	fs.StringVar(&cfg.ExecuteAsUser, "execute-as-user", "", "run processes as this `user`")
	fs.BoolVar(&cfg.NoSetuid, "nosetuid", false, "run processes as the executor's user")
	fs.BoolVar(&cfg.NoSetuidHealthChecks, "nosetuid-health-checks", false, "run Aurora's shell checks as the executor's user")
	fs.BoolVar(&cfg.NoCreateUser, "no-create-user", false, "do not add the task's user to its image")
	fs.StringVar(&cfg.SandboxMountPoint, "sandbox-mount-point", cfg.SandboxMountPoint, "the `path` of the working directory inside an image")

	fs.StringVar(&cfg.Announcer.Ensemble, "announcer-ensemble", "", "announce Aurora's jobs to the ZooKeeper at these `hosts`")
	fs.StringVar(&cfg.Announcer.Root, "announcer-serverset-path", cfg.Announcer.Root, "the `node` under which jobs are announced")
	fs.BoolVar(&cfg.Announcer.AllowCustomPath, "announcer-allow-custom-serverset-path", false, "let a job choose its own node")
	fs.StringVar(&cfg.Announcer.Hostname, "announcer-hostname", "", "announce this `name` instead of the agent's")
	fs.StringVar(&cfg.Announcer.AuthFile, "announcer-zookeeper-auth-config", "", "the JSON `file` of ZooKeeper credentials and ACLs")

	addIgnoredFlags(fs, []string{"mesos-containerizer-path"}, nil)
	addThermosLogFlags(fs)
	to.AddFlagSet(fs)
	return f
}

// addDataFormat adds the flag that "run" and "submit" lack, since they write the data.
func (f *executorFlags) addDataFormat(to *pflag.FlagSet) {
	f.cfg.DataFormat = executor.DataAuto
	f.set.Var(choice[executor.DataFormat]{&f.cfg.DataFormat, []executor.DataFormat{executor.DataAuto, executor.DataCommand, executor.DataChronos}},
		"data-format", "how to read TaskInfo.data")
	to.AddFlagSet(f.set)
}

// config returns the settings from the flags and, where a flag is not given,
// from its variable.
func (f *executorFlags) config() (executor.Config, error) { return f.configWith(f.names()) }

func (f *executorFlags) names() (names []string) {
	f.set.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// configWith is config for the variables of only some flags.
func (f *executorFlags) configWith(names []string) (cfg executor.Config, err error) {
	err = setFromEnvironment(f.set, names...)
	if err != nil {
		return cfg, err
	}
	cfg = f.cfg
	cfg.DiskCPUBudget = f.diskCPUPercent / 100
	if f.rotateMB < 0 || f.rotateMB > 1<<30 || f.rotateBackups < 0 {
		return cfg, fmt.Errorf("--runner-rotate-log-size-mb and --runner-rotate-log-backups must be from 0, the default, to %d", 1<<30)
	}
	// As in Thermos, zero is the default.
	if f.rotateMB > 0 {
		cfg.Logger.Rotate.LogSizeBytes = int64(f.rotateMB) << 20
	}
	if f.rotateBackups > 0 {
		cfg.Logger.Rotate.Backups = f.rotateBackups
	}
	return cfg, cfg.Validate()
}

// keepWholeLogs is for "run", which tells the output of several processes apart by their
// log files. In the mesos layout those would otherwise hold only its end.
func (f *executorFlags) keepWholeLogs() {
	if f.cfg.Layout == checkpoint.LayoutMesos && f.cfg.Logger.Destination == task.DestinationFile {
		_ = f.set.Set("runner-logger-destination", string(task.DestinationBoth)) // one of its choices
	}
}

// args returns the flags that were given, for an executor's command line.
func (f *executorFlags) args() (args []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			args = append(args, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return args
}

// logFields returns every setting that has a value, after config.
func (f *executorFlags) logFields() (fields []zap.Field) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if value := flag.Value.String(); !flag.Hidden && value != "" && value != "false" {
			fields = append(fields, zap.String(strings.ReplaceAll(flag.Name, "-", "_"), value))
		}
	})
	return fields
}
