package view

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/proto/usage"
)

// stateJSON is what "dewar read" and "dewar status" share. The fields that scripts need
// most are always there, and null if unknown; the others are then left out.
type stateJSON struct {
	TaskID     *string                     `json:"task_id"`
	State      *checkpoint.TaskState       `json:"state"`
	TaskStates []checkpoint.TaskState      `json:"task_states"`
	Processes  map[string][]commandRunJSON `json:"processes"`
	Ports      map[string]int64            `json:"ports"`

	Cause      string            `json:"cause,omitempty"`
	Reason     checkpoint.Reason `json:"reason,omitempty"`
	ExitCode   *int              `json:"exit_code,omitempty"`
	User       string            `json:"user,omitempty"`
	Hostname   string            `json:"hostname,omitempty"`
	LaunchTime float64           `json:"launch_time,omitempty"`
	EndTime    float64           `json:"end_time,omitempty"`
}

// stateOf leaves out the verdict and the processes. The header may be nil.
func stateOf(h *checkpoint.Header, statuses []checkpoint.Status) stateJSON {
	out := stateJSON{TaskStates: []checkpoint.TaskState{}, Processes: map[string][]commandRunJSON{}, Ports: map[string]int64{}}
	for _, status := range statuses {
		out.TaskStates = append(out.TaskStates, status.State)
	}
	if h == nil {
		return out
	}
	out.TaskID, out.User, out.Hostname, out.LaunchTime = &h.TaskID, h.User, h.Hostname, Seconds(h.Launched)
	if h.Ports != nil {
		out.Ports = h.Ports
	}
	return out
}

// Checkpoint is a folded checkpoint, just as it was recorded: the JSON of "dewar read".
type Checkpoint struct {
	stateJSON
	Health        *verdict.Health   `json:"health,omitempty"`
	HealthHistory []*verdict.Health `json:"health_history,omitempty"`
	// DamageOffset is for the caller to set.
	DamageOffset *int64 `json:"damage_offset,omitempty"`
}

// CheckpointOf encodes a folded checkpoint.
func CheckpointOf(state *checkpoint.State) Checkpoint {
	out := Checkpoint{
		stateJSON: stateOf(state.Header, state.Statuses), Health: verdict.HealthOf(state.LastHealth("")), HealthHistory: healthHistory(state.Health),
	}
	for _, status := range state.Statuses {
		out.State, out.Cause = &status.State, cmp.Or(status.Cause, out.Cause)
	}
	if last := state.Current(); last.State.Terminal() {
		out.EndTime, out.Reason, out.ExitCode = Seconds(last.Time), state.Reason, state.ExitCode
	}
	for _, p := range state.Processes {
		for i := range p.Runs {
			out.Processes[p.Name] = append(out.Processes[p.Name], runOf(&p.Runs[i]).forCommands())
		}
	}
	return out
}

// Status is a task as the JSON of "dewar status" gives it.
type Status struct {
	stateJSON
	verdict.Condition
	Name           string               `json:"name,omitempty"`
	Job            string               `json:"job,omitempty"`
	Labels         map[string]string    `json:"labels,omitempty"`
	Agent          *tasks.Agent         `json:"agent,omitempty"`
	Unreachable    float64              `json:"unreachable,omitempty"`
	Foreign        bool                 `json:"foreign,omitempty"`
	Active         bool                 `json:"active"`
	Thermos        bool                 `json:"thermos"`
	Sandbox        string               `json:"sandbox"`
	FrameworkID    string               `json:"framework_id"`
	ExecutorID     string               `json:"executor_id"`
	Restarts       *int                 `json:"restarts,omitempty"`
	Reserved       tasks.Resources      `json:"reserved"`
	Usage          *usage.Sample        `json:"usage"`
	Stale          bool                 `json:"stale"`
	Summary        *usage.Summary       `json:"summary"`
	PartialSummary bool                 `json:"partial_summary,omitempty"`
	OutOfMemory    *verdict.OutOfMemory `json:"out_of_memory,omitempty"`
	DiskOverrun    *verdict.DiskOverrun `json:"disk_overrun,omitempty"`
	Advice         *sizing.Advice       `json:"advice,omitempty"`
	Members        []verdict.Member     `json:"members,omitempty"`
	Error          string               `json:"error,omitempty"`
}

// StatusOf encodes a task with the newest run of each process. It reads nothing.
func StatusOf(t *tasks.Task, now time.Time) Status { return statusOf(t, NewestRuns(t), now) }

// FullStatusOf is StatusOf with all the runs that can be read.
func FullStatusOf(t *tasks.Task, now time.Time) Status {
	history, _ := HistoryOf(t, t) // the task's own error tells of damage
	return statusOf(t, history.Processes, now)
}

func statusOf(t *tasks.Task, processes []*checkpoint.Process, now time.Time) Status {
	h := &t.Header
	out := Status{
		stateJSON: stateOf(h, t.Statuses), Condition: t.Condition,
		Name: t.Name, Job: t.Job(), Labels: h.Labels, Agent: t.Agent, Unreachable: Seconds(UnreachableSince(t)),
		Foreign: t.Executor == tasks.OtherExecutor, Active: t.Active(), Thermos: t.Executor == tasks.Thermos,
		Sandbox: t.Sandbox, FrameworkID: t.FrameworkID, ExecutorID: t.ExecutorID,
		Reserved: t.Reserved(),
		Usage:    t.Usage, Stale: IsStale(t, now), Summary: t.Summary, PartialSummary: t.PartialSummary, OutOfMemory: t.OutOfMemory,
		DiskOverrun: t.DiskOverrun(), Advice: t.Advice(), Members: t.Members, Error: errorText(t.Err),
	}
	out.TaskID, out.State, out.Cause, out.EndTime = &t.ID, &t.State, t.Cause, Seconds(t.Ended)
	out.Reason, out.ExitCode = t.Reason, t.ExitCode
	if !t.Unrecorded {
		out.Restarts = new(t.Restarts())
	}
	for _, p := range processes {
		for i := range p.Runs {
			out.Processes[p.Name] = append(out.Processes[p.Name], runOf(Settled(t, &p.Runs[i])).forCommands())
		}
	}
	// JSON has no NaN, and one task's damaged sample must not fail the whole list.
	if _, err := json.Marshal([]any{out.Usage, out.Summary}); err != nil {
		out.Usage, out.Summary, out.Error = nil, nil, cmp.Or(out.Error, "the usage file holds a figure that is not a number")
	}
	return out
}
