package main

import (
	"github.com/spf13/cobra"

	"github.com/dewar/dewar/internal/cli/inspect"
	"github.com/dewar/dewar/internal/text/printable"
)

func newRead() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "read FILE",
		Short: "Print a runner checkpoint, Dewar's or Thermos's",
		Long: `Print a runner checkpoint, Dewar's or Thermos's: a line for each record.

A sandbox has its checkpoint at checkpoints/checkpoints/TASK_ID/runner. An
unfinished last record is ignored. Other damage is reported with its offset,
after the records before it, and the exit code is 1.`,
		Example: "  dewar read checkpoints/checkpoints/hello/runner\n  dewar read --json checkpoints/checkpoints/hello/runner | jq .processes",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return printable.Error(inspect.Read(cmd.OutOrStdout(), cmd.ErrOrStderr(), args[0], asJSON))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what the records add up to, as one JSON object")
	return cmd
}
