package inspect

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/records/index"
	"github.com/dewar/dewar/internal/records/verdict"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/proto/usage"
)

// recentlyFinished is how many finished tasks List shows on a terminal.
const recentlyFinished = 20

// ListOptions are the flags of List.
type ListOptions struct {
	// Roots are Mesos roots. None means index.DefaultRoots.
	Roots []string
	JSON  bool
	// All shows every finished task on a terminal too.
	All bool
}

// List prints the tasks on this machine. If some directories cannot be read, it
// prints the tasks in the others and then returns that error.
func List(stdout io.Writer, options ListOptions) error {
	x, err := newIndex(options.Roots)
	if err != nil {
		return err
	}
	readErr := x.Refresh()
	now := time.Now()
	if options.JSON {
		tasks := []taskJSON{}
		for _, t := range x.Tasks() {
			tasks = append(tasks, newTaskJSON(t, newestRuns(t), now))
		}
		err = writeJSON(stdout, tasks, "  ")
	} else if len(x.Tasks()) > 0 || readErr == nil {
		s := ansi.ScreenOf(stdout)
		err = printLines(s, stdout, listLines(x, s, options.All, now)...)
	}
	if err != nil {
		return err
	}
	return readErr
}

// newIndex refuses a root that was named but is not there: a typing mistake
// would look like a machine without tasks.
func newIndex(roots []string) (*index.Index, error) {
	for _, root := range roots {
		if info, err := os.Stat(root); err != nil {
			return nil, fmt.Errorf("%w; --mesos-root names an agent's --work_dir", err)
		} else if !info.IsDir() {
			return nil, fmt.Errorf("%s is not a directory; --mesos-root names an agent's --work_dir", root)
		}
	}
	return index.New(roots...), nil
}

func listLines(x *index.Index, s ansi.Screen, all bool, now time.Time) []text {
	if len(x.Tasks()) == 0 {
		return []text{
			styled(ansi.Plain, "No tasks in %s.", strings.Join(x.Roots(), " or ")),
			styled(ansi.Dim, `"dewar run -- sleep 60" starts one; --mesos-root names another directory.`),
		}
	}
	active, finished := partition(x.Tasks())
	lines := []text{styled(ansi.Bold, "%d active", len(active))}
	if len(active) > 0 {
		lines = append(lines, activeTable(active, "", now, s.Width)...)
	}
	shown := finished
	if s.Width > 0 && !all {
		shown = finished[:min(len(finished), recentlyFinished)]
	}
	if len(shown) > 0 {
		lines = slices.Concat(lines, []text{nil, styled(ansi.Bold, "%d finished", len(finished))}, finishedTable(shown, now, s.Width))
	}
	if older := len(finished) - len(shown); older > 0 {
		lines = append(lines, styled(ansi.Dim, "and %d older; --all shows them", older))
	}
	if marks := legend(slices.Concat(active, shown), now); marks != nil {
		lines = append(lines, nil, marks)
	}
	return lines
}

// Status prints all that is known of one task. What could not be read is part
// of that, and is returned too.
func Status(stdout io.Writer, t *index.Task, asJSON bool) (err error) {
	if asJSON {
		state := newestRuns(t)
		if history, err := t.History(); err == nil {
			// The snapshot's states stay, to agree with the rest of it.
			state.Processes = history.Processes
		}
		err = writeJSON(stdout, newTaskJSON(t, state, time.Now()), "  ")
	} else {
		s := ansi.ScreenOf(stdout)
		err = printLines(s, stdout, detailLines(t, time.Now(), s.Width)...)
	}
	if err != nil {
		return err
	}
	return t.Err
}

type taskJSON struct {
	stateJSON
	verdict.Condition
	Name           string               `json:"name,omitempty"`
	Active         bool                 `json:"active"`
	Thermos        bool                 `json:"thermos"`
	Sandbox        string               `json:"sandbox"`
	FrameworkID    string               `json:"framework_id"`
	ExecutorID     string               `json:"executor_id"`
	Restarts       int                  `json:"restarts"`
	Reserved       reservedJSON         `json:"reserved"`
	Usage          *usage.Sample        `json:"usage"`
	Stale          bool                 `json:"stale"`
	Summary        *usage.Summary       `json:"summary"`
	PartialSummary bool                 `json:"partial_summary,omitempty"`
	OutOfMemory    *verdict.OutOfMemory `json:"out_of_memory,omitempty"`
	Advice         *sizing.Advice       `json:"advice,omitempty"`
	Members        []verdict.Member     `json:"members,omitempty"`
	Error          string               `json:"error,omitempty"`
}

type reservedJSON struct {
	CPUs      float64 `json:"cpus,omitempty"`
	MemBytes  int64   `json:"mem_bytes,omitempty"`
	DiskBytes int64   `json:"disk_bytes,omitempty"`
	GPUs      int     `json:"gpus,omitempty"`
}

func newestRuns(t *index.Task) *checkpoint.State {
	state := &checkpoint.State{Header: &t.Header, Statuses: t.Statuses}
	for i := range t.Processes {
		state.Processes = append(state.Processes, &t.Processes[i])
	}
	return state
}

func newTaskJSON(t *index.Task, state *checkpoint.State, now time.Time) taskJSON {
	out := taskJSON{
		stateJSON: newStateJSON(state), Condition: t.Condition,
		Name: t.Name, Active: t.Active(), Thermos: t.Thermos,
		Sandbox: t.Sandbox, FrameworkID: t.FrameworkID, ExecutorID: t.ExecutorID,
		Restarts: t.Restarts(),
		Reserved: reservedJSON{t.Header.CPUs, t.Header.MemBytes, t.Header.DiskBytes, t.Header.GPUs},
		Usage:    t.Usage, Stale: t.Stale(now), Summary: t.Summary, PartialSummary: t.PartialSummary, OutOfMemory: t.OutOfMemory,
		Advice: t.Advice(), Members: t.Members,
	}
	// The index knows more than the checkpoint: the agent's verdict, or that a task was abandoned.
	out.TaskID, out.State, out.Cause, out.EndTime = &t.ID, &t.State, t.Cause, epoch(t.Ended)
	out.Reason, out.ExitCode = t.Reason, t.ExitCode
	// JSON has no NaN, and one task's damaged sample must not fail the whole list.
	if _, err := json.Marshal([]any{out.Usage, out.Summary}); err != nil {
		out.Usage, out.Summary, out.Error = nil, nil, "the usage file holds a figure that is not a number"
	}
	if t.Err != nil {
		out.Error = t.Err.Error()
	}
	return out
}
