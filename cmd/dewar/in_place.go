package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dewar/dewar/cmd/dewar/internal/launcherdir"
	"github.com/dewar/dewar/executor"
)

// runInPlace is the executor that a launcher directory starts. It has no cobra command,
// since a mistake in its flags must lead to Mesos's own executor, and not to an exit.
func runInPlace(args []string) error {
	start, err := launcherdir.ReadStart(args)
	if err != nil {
		return badUsage(err)
	}
	flags := newInPlaceFlags()
	cfg, err := flags.inPlaceConfig(start.Flags)
	if err != nil {
		return start.HandOver(fmt.Errorf("of a bad setting: %w", err))
	}
	ctx, stop := beginExecutor(context.Background(), &cfg, flags)
	err = executor.RunInPlace(ctx, cfg, executor.InPlace{Args: start.AgentFlags, Env: start.Env, Sealed: start.Sealed})
	stop()
	if _, untouched := errors.AsType[*executor.NotSubscribedError](err); untouched {
		return start.HandOver(err)
	}
	cfg.OwnLog.Flush()
	return errors.Join(err, leakedGoroutines())
}

// newInPlaceFlags has only the monitor's flags. The others would change what a task finds.
func newInPlaceFlags() *executorFlags {
	cfg := executor.DefaultConfig()
	cfg.DiskOverrun = executor.DiskOverrunWarn
	f := newMonitorFlags(cfg)
	f.set.SetNormalizeFunc(normalizeFlag)
	f.set.SetOutput(io.Discard)
	return f
}

// parseAlone reads and checks the flags of a launcher directory, and no variable.
func (f *executorFlags) parseAlone(args []string) error {
	if err := f.set.Parse(args); err != nil {
		return err
	}
	if f.set.NArg() > 0 {
		return fmt.Errorf("%q is not a flag", f.set.Arg(0))
	}
	_, err := f.configWith(nil)
	return err
}

// inPlaceConfig lets a task's variables fill in what the operator's flags leave out. But if
// those enforce disk reservations, a task cannot escape by changing how it is measured.
func (f *executorFlags) inPlaceConfig(args []string) (executor.Config, error) {
	if err := f.parseAlone(args); err != nil {
		return executor.Config{}, err
	}
	names := f.names()
	if f.cfg.DiskOverrun == executor.DiskOverrunStop {
		names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "disk") })
	}
	return f.configWith(names)
}
