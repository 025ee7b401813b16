package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dewar/dewar/cmd/dewar/internal/launcherdir"
	"github.com/dewar/dewar/runner"
)

// execute runs the command that args name and returns the exit code.
func execute(args []string) int {
	program, args := args[0], args[1:]
	if slices.Equal(args, []string{runner.Arg}) {
		// Every task waits for this, so no command tree is built for it.
		return report(os.Stderr, runner.Serve())
	}
	if len(args) > 0 && args[0] == launcherdir.Executor {
		return report(os.Stderr, runInPlace(args[1:]))
	}
	if invokedAsThermos(program, args) {
		args = append([]string{"executor"}, args...)
	}
	root := newBareRoot()
	if len(args) > 0 && args[0] == "executor" {
		root.AddCommand(newExecutor()) // the others' flags would cost each task time and memory
	} else {
		root = newRoot()
	}
	root.SetArgs(args)

	// Cobra reports unknown commands, flags and argument counts before it
	// runs any hook, so an error that comes earlier than this is bad usage.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteC()
	if err != nil && !started {
		err = badUsage(fmt.Errorf("%w (see \"%s --help\")", err, cmd.CommandPath()))
	}
	return report(os.Stderr, err)
}

// invokedAsThermos reports whether the command line is Aurora's, which names
// no command: the program has Thermos's name, or is a copy that an agent has
// fetched into the sandbox.
func invokedAsThermos(program string, args []string) bool {
	if name := filepath.Base(program); name == "thermos_executor" || name == "thermos_executor.pex" {
		return true
	}
	sandbox := os.Getenv("MESOS_SANDBOX")
	fetched := sandbox != "" && filepath.Dir(program) == filepath.Clean(sandbox)
	return fetched && (len(args) == 0 || (strings.HasPrefix(args[0], "--") && args[0] != "--help" && args[0] != "--version"))
}

func newBareRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "dewar",
		Short:         "A Mesos executor that runs Thermos tasks and measures what they use",
		Example:       "  dewar run -- sleep 3\n  dewar run examples/hello.yaml",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetGlobalNormalizationFunc(normalizeFlag)
	return root
}

func newRoot() *cobra.Command {
	root := newBareRoot()
	root.AddCommand(
		newExecutor(),
		newLauncherDir(),
		newRun(),
		newSubmit(),
		newCheck(),
		newStatus(),
		newTop(),
		newUsage(),
		newReport(),
		newKill(),
		newRestart(),
		newTail(),
		newObserver(),
		newRead(),
		newCompletion(),
	)
	amendHelp(root)
	return root
}

// normalizeFlag makes "-" and "_" the same in flag names: Thermos uses both.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}
