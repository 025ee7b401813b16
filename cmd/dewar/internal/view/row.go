package view

import (
	"path/filepath"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
)

// Row is a task in brief, as the observer's API gives it.
type Row struct {
	ID          string               `json:"id"`
	ContainerID string               `json:"container_id"`
	Name        string               `json:"name"`
	Job         string               `json:"job,omitempty"`
	Labels      map[string]string    `json:"labels,omitempty"`
	Agent       *namedAgent          `json:"agent,omitempty"`
	User        string               `json:"user"`
	Executor    string               `json:"executor"`
	State       checkpoint.TaskState `json:"state"`
	Unreachable float64              `json:"unreachable,omitempty"`
	Unrecorded  bool                 `json:"unrecorded,omitempty"`
	Cause       string               `json:"cause,omitempty"`
	Reason      checkpoint.Reason    `json:"reason,omitempty"`
	ExitCode    *int                 `json:"exit_code,omitempty"`
	Error       string               `json:"error,omitempty"`
	Launched    float64              `json:"launched,omitempty"`
	Ended       float64              `json:"ended,omitempty"`
	Running     int                  `json:"running_processes"`
	Restarts    int                  `json:"restarts"`
	DiskOverrun *verdict.DiskOverrun `json:"disk_overrun,omitempty"`
	Members     []verdict.Member     `json:"members,omitempty"`
	// Superseded is set if the id alone leads to a newer run, and Private if the visitor
	// gets only the public part of the task. RowOf leaves both to the observer.
	Superseded bool `json:"superseded,omitempty"`
	Private    bool `json:"private,omitempty"`
	verdict.Condition
	Gauges
}

type namedAgent struct {
	*tasks.Agent
	Name string `json:"name"`
}

// RowOf returns a task's row.
func RowOf(t *tasks.Task, now time.Time) Row {
	r := Row{
		ID:          t.ID,
		Name:        t.Name,
		Job:         t.Job(),
		Labels:      t.Header.Labels,
		User:        t.Header.User,
		Executor:    t.Executor.String(),
		State:       t.State,
		Unreachable: Seconds(UnreachableSince(t)),
		Unrecorded:  t.Unrecorded,
		Cause:       t.Cause,
		Reason:      t.Reason,
		ExitCode:    t.ExitCode,
		Error:       errorText(t.Err),
		Launched:    Seconds(t.Header.Launched),
		Ended:       Seconds(t.Ended),
		Restarts:    t.Restarts(),
		DiskOverrun: t.DiskOverrun(),
		Members:     t.Members,
		Condition:   t.Condition,
		Gauges:      GaugesOf(t, now),
	}
	if t.Sandbox != "" {
		r.ContainerID = filepath.Base(t.Sandbox)
	}
	if t.Agent != nil {
		r.Agent = &namedAgent{t.Agent, t.Agent.Name()}
	}
	for i := range t.Processes {
		if isRunning(Settled(t, t.Processes[i].Last())) {
			r.Running++
		}
	}
	return r
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
