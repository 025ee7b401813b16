package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/dewar/dewar/executor"
	"github.com/dewar/dewar/internal/launch"
	"github.com/dewar/dewar/internal/sys/child"
)

func newExecutor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "executor [-- COMMAND...]",
		Short: "Run as a Mesos executor: what an agent launches",
		Long: `Run as a Mesos executor. An agent launches this command; to try a task by hand, use "dewar run".

It runs the COMMAND if there is one, as Mesos's own executor would. Otherwise it
runs what the scheduler put in the task.

Every flag can also be set as DEWAR_<FLAG>, which an agent passes on through
--executor_environment_variables. A flag wins over its variable.`,
		Example: "  dewar executor -- ./server --port $PORT0\n  dewar executor --task-disk-collection-interval-secs 30\n  DEWAR_TASK_DISK_COLLECTION_INTERVAL_SECS=0 dewar executor",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("put -- before the command %q", args[0])
			}
			return nil
		},
	}
	flags := addExecutorFlags(cmd.Flags())
	flags.addDataFormat(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			flags.cfg.Command = launch.Argv(args)
		}
		cfg, err := flags.config()
		if err != nil {
			return badUsage(err)
		}
		if err := child.CheckKernel(); err != nil {
			return err
		}
		limitProcessors()
		ctx, stop := beginExecutor(cmd.Context(), &cfg, flags)
		defer cfg.OwnLog.Flush()
		defer stop()
		err = executor.Run(ctx, cfg)
		if errors.Is(err, executor.ErrNoAgent) {
			return badUsage(err)
		}
		stop()
		return errors.Join(err, leakedGoroutines())
	}
	return cmd
}

// beginExecutor sets up the process and cfg's log. The context ends with a signal to stop.
func beginExecutor(ctx context.Context, cfg *executor.Config, flags *executorFlags) (context.Context, context.CancelFunc) {
	debug.SetGCPercent(50) // by default Go would keep 4 MB of garbage
	cfg.OwnLog = executor.NewOwnLog(os.Stderr)
	cfg.Log = cfg.OwnLog.Logger()
	cfg.Log.Info("dewar executor", flags.logFields()...)
	// A log that has lost its reader is no reason to end the task.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
}
