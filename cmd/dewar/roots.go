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

// completeTask completes the first argument with the id of any task.
func (r *roots) completeTask(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return inspect.CompleteTask(r.dirs, prefix, false), cobra.ShellCompDirectiveNoFileComp
}

// completeActiveTask completes the first argument with the id of an active task.
func (r *roots) completeActiveTask(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return inspect.CompleteTask(r.dirs, prefix, true), cobra.ShellCompDirectiveNoFileComp
}

// completeTaskAndProcess completes a task's id, then one of its processes.
func (r *roots) completeTaskAndProcess(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return inspect.CompleteProcess(r.dirs, args[0], prefix), cobra.ShellCompDirectiveNoFileComp
	}
	return r.completeTask(cmd, args, prefix)
}
