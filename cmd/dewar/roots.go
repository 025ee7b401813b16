package main

import (
	"github.com/spf13/cobra"

	"github.com/dewar/dewar/internal/cli/inspect"
	"github.com/dewar/dewar/internal/records/index"
	"github.com/dewar/dewar/internal/text/printable"
)

// roots is the --mesos-root flag of the commands that look for tasks.
type roots struct {
	dirs []string // none means index.DefaultRoots
}

// addRoots gives cmd the flag.
func addRoots(cmd *cobra.Command) *roots {
	r := new(roots)
	cmd.Flags().StringArrayVar(&r.dirs, "mesos-root", nil,
		"look in the agent's work directory `DIR`; may be repeated\n(default: those of \"dewar run\", and "+index.AgentRoot+")")
	_ = cmd.MarkFlagDirname("mesos-root") // fails only for a flag that does not exist
	return r
}

// find returns the task with that id, or the only one whose id has that prefix.
func (r *roots) find(id string) (*index.Task, error) {
	task, err := index.Find(r.dirs, id)
	return task, printable.Error(err)
}

// completion says which arguments a command takes.
type completion struct{ activeOnly, process bool }

// complete completes a task's id, and then perhaps one of its processes.
func (r *roots) complete(c completion) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, prefix string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			words = inspect.CompleteTask(r.dirs, prefix, c.activeOnly)
		} else if len(args) == 1 && c.process {
			words = inspect.CompleteProcess(r.dirs, args[0], prefix)
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}
