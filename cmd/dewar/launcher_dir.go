package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dewar/dewar/cmd/dewar/internal/launcherdir"
	"github.com/dewar/dewar/executor"
)

func newLauncherDir() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "launcher-dir DIR [-- EXECUTOR FLAGS]",
		Short: "Run every command task of an agent under Dewar, with no change to any job",
		Long: `Make a folder for a Mesos agent's --launcher_dir. It links Mesos's programs, and
has a script in place of mesos-executor that starts Dewar. Restart the agent once
with that flag, and each new command task of every scheduler is measured.

Run it again to change the executor's flags, or with --off to go back. Both apply
to the next task, with no restart. The flags outrank a task's DEWAR_ variables.

Executor flags:
` + strings.TrimRight(newInPlaceFlags().set.FlagUsages(), "\n"),
		Example: "  dewar launcher-dir /opt/dewar\n  dewar launcher-dir /opt/dewar -- --disk-overrun stop\n  dewar launcher-dir /opt/dewar --off",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			if len(args) != 1 || args[0] == "" {
				return errors.New("give one folder, and any flags for the executor after --")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	from := cmd.Flags().String("from", "", "the `folder` of Mesos's own programs (default: as last time, or else /usr/libexec/mesos)")
	off := cmd.Flags().Bool("off", false, "leave every new task to Mesos's own executor")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; the executor's flags go after --", err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *off && len(args) > 1 {
			return badUsage(errors.New("--off takes no flags for the executor"))
		}
		flags := newInPlaceFlags()
		if err := flags.parseAlone(args[1:]); err != nil {
			return badUsage(fmt.Errorf("after --: %w (see \"%s --help\")", err, cmd.CommandPath()))
		}
		dir, err := describeLauncherDir(args[0], *from, *off)
		if err != nil {
			return badUsage(err)
		}
		dir.Flags = flags.args()
		if err := dir.Check(); err != nil {
			return badUsage(err)
		}
		if err := dir.Write(); err != nil {
			return err
		}
		warnIfClosed(cmd.ErrOrStderr(), dir)
		return reportLauncherDir(cmd.OutOrStdout(), dir, flags.cfg)
	}
	return cmd
}

// describeLauncherDir follows no link, so that one which an upgrade moves still leads to the newest version.
func describeLauncherDir(path, from string, off bool) (dir launcherdir.Dir, err error) {
	if dir.Path, err = filepath.Abs(path); err != nil {
		return dir, err
	}
	if dir.From, err = filepath.Abs(cmp.Or(from, launcherdir.DefaultFrom(dir.Path))); err != nil || off {
		return dir, err
	}
	program, err := exec.LookPath(os.Args[0])
	if err != nil {
		return dir, fmt.Errorf("run dewar by the path at which it is installed: %w", err)
	}
	dir.Dewar, err = filepath.Abs(program)
	return dir, err
}

func warnIfClosed(stderr io.Writer, dir launcherdir.Dir) {
	if closed := launcherdir.ClosedToOthers(dir.Path); closed != "" {
		fmt.Fprintf(stderr, "dewar: warning: %s is closed to other users, so their tasks would FAIL. Choose another folder.\n", closed)
	} else if closed := launcherdir.ClosedToOthers(dir.Dewar); closed != "" {
		fmt.Fprintf(stderr, "dewar: warning: %s is closed to other users, so their tasks would stay with Mesos's own executor. "+
			"Install dewar elsewhere, and run this again.\n", closed)
	}
}

func reportLauncherDir(stdout io.Writer, dir launcherdir.Dir, cfg executor.Config) error {
	if dir.Dewar == "" {
		_, err := fmt.Fprintf(stdout, "From now on %s starts Mesos's own executor. Running tasks keep theirs.\n", dir.Path)
		return err
	}
	disk := "is reported, but not stopped"
	switch {
	case cfg.DiskInterval == 0:
		disk = "is not noticed, since disk use is not measured"
	case cfg.DiskOverrun == executor.DiskOverrunStop:
		disk = "is stopped"
	}
	_, err := fmt.Fprintf(stdout, "From now on %s starts %s in place of Mesos's executor in %s.\n"+
		"A task that outgrows its disk reservation %s.\n"+
		"Unless the agent has this flag already, restart it once with:\n  --launcher_dir=%[1]s\n",
		dir.Path, strings.Join(append([]string{dir.Dewar}, dir.Flags...), " "), dir.From, disk)
	return err
}
