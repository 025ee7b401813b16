package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dewar/dewar/executor"
	"github.com/dewar/dewar/internal/taskfile"
)

func newCheck() *cobra.Command {
	var job *jobFlags
	cmd := &cobra.Command{
		Use:   "check TASK",
		Short: "Validate a task and print the order of its processes",
		Long: `Validate a task and print the order of its processes, without running anything.

TASK is a task or an Aurora job in JSON or YAML, the binary payload of Aurora's
scheduler, or "-" for standard input. The exit code is 2 if the task is invalid,
and also if it has a mistake that the executor would only warn of, such as an
unknown field.`,
		Example: "  dewar check examples/hello.yaml\n  dewar check - < task.json\n  dewar check --job prod/web --instance 2 jobs.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice, err := job.choice()
			if err != nil {
				return err
			}
			file, err := taskfile.Load(args[0], choice)
			if err != nil {
				return badUsage(err)
			}
			if err := file.Check(cmd.OutOrStdout(), executor.DefaultConfig().MaxProcessRuns); err != nil {
				return badUsage(err)
			}
			for _, warning := range file.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "dewar: warning:", warning)
			}
			if len(file.Warnings) > 0 {
				return badUsage(errors.New("the task has the mistakes above; the executor would warn of them and still run it"))
			}
			return nil
		},
	}
	job = addJobFlags(cmd.Flags())
	return cmd
}
