package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// execute runs the command that args name and returns the exit code.
func execute(args []string) int {
	root := newRoot()
	root.SetArgs(args[1:])

	// Cobra reports unknown commands, flags and argument counts before it
	// runs any hook, so an error that comes earlier than this is bad usage.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !started {
		err = badUsage(fmt.Errorf("%w (see \"%s --help\")", err, cmd.CommandPath()))
	}
	exit := &exitError{code: exitFailed, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(root.ErrOrStderr(), "dewar:", err)
	}
	return exit.code
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "dewar",
		Short:         "A Mesos executor that runs Thermos tasks and measures what they use",
		Example:       "  dewar run -- sleep 3\n  dewar run examples/hello.yaml",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.AddCommand(
		newCheck(),
		newRead(),
		newCompletion(),
	)
	return root
}

// normalizeFlag makes "-" and "_" the same in flag names: Thermos uses both.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}
