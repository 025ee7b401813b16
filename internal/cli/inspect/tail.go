package inspect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/cli/progress"
	"github.com/dewar/dewar/internal/records"
	"github.com/dewar/dewar/internal/records/index"
	"github.com/dewar/dewar/internal/records/verdict"
	"github.com/dewar/dewar/runner/task"
)

// TailOptions says how much to print.
type TailOptions struct {
	// Process is empty for all of them.
	Process string
	// Lines counts back from the end of each stream. Below zero it is all.
	Lines int
	// Follow goes on until the task ends, or the member that Process names.
	Follow bool
}

// Tail writes what the task's processes wrote, each stream to its like.
func Tail(ctx context.Context, stdout, stderr io.Writer, t *index.Task, opts TailOptions) error {
	processes, err := choose(t, opts.Process)
	if err != nil {
		return err
	}
	names := make([]string, len(processes))
	for i, p := range processes {
		names[i] = p.Name
	}
	screen := progress.New(stdout, stderr, names)
	defer screen.Close()
	for _, p := range processes {
		if p.Logger != nil && (p.Logger.Destination == task.DestinationConsole || p.Logger.Destination == task.DestinationNone) {
			screen.Warn(fmt.Sprintf("process %q has no log files: its logger's destination is %s", p.Name, p.Logger.Destination))
		}
	}
	follower := records.NewFollower(records.Config{
		Sandbox: records.Local(t.Sandbox),
		TaskID:  t.ID,
		Wants:   func(process string) bool { return opts.Process == "" || process == opts.Process },
		Output:  screen.Output,
		Run: func(process string, run checkpoint.Run) {
			if run.State.Terminal() {
				screen.Flush(process)
			}
		},
		Warn: func(err error) { screen.Warn(err.Error()) },
	})
	defer follower.Close()

	if opts.Lines >= 0 {
		if err := follower.Tail(ctx, opts.Lines); err != nil {
			return err
		}
	}
	var ticked time.Time
	err = follower.Until(ctx, nil, func() (bool, error) {
		if !opts.Follow {
			return true, nil
		}
		if time.Since(ticked) < progress.TickInterval {
			return false, nil
		}
		ticked = time.Now()
		return outputEnded(t.Reload(), opts.Process), screen.Tick()
	})
	if err != nil {
		return err
	}
	return screen.Close()
}

func outputEnded(t *index.Task, process string) bool {
	return !t.Active() || slices.ContainsFunc(t.Members, func(m verdict.Member) bool { return m.Process == process && m.State.Terminal() })
}

// choose returns the process of that name, or all if it is empty.
func choose(t *index.Task, name string) ([]task.Process, error) {
	var all []task.Process
	if definition, err := t.Definition(); err == nil {
		all = definition.Processes
	} else {
		// Those that have started are known all the same.
		for _, p := range t.Processes {
			all = append(all, task.Process{Name: p.Name})
		}
	}
	if name == "" {
		return all, nil
	}
	if i := slices.IndexFunc(all, func(p task.Process) bool { return p.Name == name }); i >= 0 {
		return all[i : i+1], nil
	}
	const mostNamed = 10
	var names []string
	for _, p := range all[:min(len(all), mostNamed)] {
		names = append(names, fmt.Sprintf("%q", p.Name))
	}
	if len(all) > mostNamed {
		names = append(names, fmt.Sprintf("and %d more", len(all)-mostNamed))
	}
	return nil, fmt.Errorf("task %q has no process %q; it has %s", t.ID, name, strings.Join(names, ", "))
}
