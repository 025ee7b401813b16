package main

import (
	"github.com/spf13/cobra"

	"github.com/dewar/dewar/internal/cli/inspect"
	"github.com/dewar/dewar/internal/text/printable"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [ID]",
		Short: "List the tasks on this machine, or show one",
		Long: `List the tasks on this machine: what the active ones use of their reservations,
and why the others ended. With an ID, or the start of one, show that task's
cause, resources and processes.

An unknown figure is "-", and a stale one has a "*".`,
		Example: "  dewar status\n  dewar status hello\n  dewar status --json | jq -r '.[] | select(.active) | .task_id'",
		Args:    cobra.MaximumNArgs(1),
	}
	var options inspect.ListOptions
	cmd.Flags().BoolVar(&options.JSON, "json", false, "print a JSON array of tasks, or with an ID one object")
	cmd.Flags().BoolVarP(&options.All, "all", "a", false, "on a terminal, list older finished tasks too")
	roots := addRoots(cmd)
	cmd.ValidArgsFunction = roots.complete(completion{})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			options.Roots = roots.dirs
			return printable.Error(inspect.List(cmd.OutOrStdout(), options))
		}
		task, err := roots.find(args[0])
		if err != nil {
			return err
		}
		return printable.Error(inspect.Status(cmd.OutOrStdout(), task, options.JSON))
	}
	return cmd
}
