package observer

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/files"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner/task"
)

// This file says what anyone may know of a task: names, states, times and figures. It copies
// what is public rather than clearing what is not, so a new field is private until it is added here.

// errUnreadable stands for any error in reading a task's records, which may quote them.
var errUnreadable = errors.New("some of its records cannot be read, and the details are private")

// errMissing stands for a record that is not there, which is no fault in a task that never ran.
var errMissing = fmt.Errorf("%w (%w)", errUnreadable, fs.ErrNotExist)

func publicError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return errMissing
	}
	return errUnreadable
}

// publicPart returns a copy of a task that holds none of its private text, and opens none of its files.
func publicPart(t *tasks.Task, v *visitor) *tasks.Task {
	h := &t.Header
	return &tasks.Task{
		ID: t.ID, Name: t.Name, Sandbox: t.Sandbox, FrameworkID: t.FrameworkID, ExecutorID: t.ExecutorID,
		Agent: t.Agent, Origin: withheld{t, v}, Unreachable: t.Unreachable, Executor: t.Executor, Unrecorded: t.Unrecorded,
		Header: checkpoint.Header{
			Launched: h.Launched, User: h.User, Ports: h.Ports, Job: h.Job,
			CPUs: h.CPUs, MemBytes: h.MemBytes, DiskBytes: h.DiskBytes, GPUs: h.GPUs,
		},
		Verdict: verdict.Verdict{
			State: t.State, Ended: t.Ended, Reason: t.Reason, ExitCode: t.ExitCode, StopsForDisk: t.StopsForDisk,
			OutOfMemory: t.OutOfMemory, Summary: t.Summary, PartialSummary: t.PartialSummary,
		},
		Condition: verdict.Condition{Health: publicHealth(t.Health), Ready: t.Ready, Unready: t.Unready, Crashed: t.Crashed},
		Members:   mapSlice(t.Members, publicMember),
		Statuses:  mapSlice(t.Statuses, publicStatus),
		Processes: mapSlice(t.Processes, publicProcess),
		Latest:    t.Latest, Usage: t.Usage, Err: publicError(t.Err),
	}
}

func publicHealth(h *verdict.Health) *verdict.Health {
	if h == nil {
		return nil
	}
	return &verdict.Health{Healthy: h.Healthy, Time: h.Time, Failures: h.Failures, Process: h.Process}
}

func publicMember(m verdict.Member) verdict.Member {
	return verdict.Member{
		TaskID: m.TaskID, Job: m.Job, Process: m.Process, Reserved: m.Reserved,
		State: m.State, Health: publicHealth(m.Health), Reason: m.Reason, ExitCode: m.ExitCode,
	}
}

func publicStatus(s checkpoint.Status) checkpoint.Status {
	return checkpoint.Status{State: s.State, Time: s.Time}
}

func publicProcess(p checkpoint.Process) checkpoint.Process {
	return checkpoint.Process{Name: p.Name, Runs: mapSlice(p.Runs, publicRun), Failures: p.Failures, Restarts: p.Restarts}
}

func publicRun(r checkpoint.Run) checkpoint.Run {
	public := checkpoint.Run{
		Number: r.Number, State: r.State, PID: r.PID, Started: r.Started, Stopped: r.Stopped,
		ReturnCode: r.ReturnCode, OutOfMemory: r.OutOfMemory, Ready: r.Ready, Restarted: r.Restarted,
	}
	if r.Interruption != nil {
		public.Interruption = &checkpoint.Interruption{Kind: r.Interruption.Kind}
	}
	return public
}

// mapSlice keeps nil as it is.
func mapSlice[T any](items []T, change func(T) T) []T {
	if items == nil {
		return nil
	}
	changed := make([]T, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

// withheld is the Origin of a task's public part, and a sandbox that refuses every file.
type withheld struct {
	whole   *tasks.Task
	visitor *visitor
}

func (w withheld) Files() files.Sandbox            { return w }
func (w withheld) Records() files.Sandbox          { return w }
func (w withheld) Open(string) (files.File, error) { return nil, w.visitor.refusal() }
func (w withheld) Reload() *tasks.Task             { return publicPart(w.whole.Reload(), w.visitor) }

// isWithheld reports whether a task is only a public part.
func isWithheld(t *tasks.Task) bool {
	_, is := t.Origin.(withheld)
	return is
}

// wholeOf undoes publicPart, for what is not shown to the visitor.
func wholeOf(t *tasks.Task) *tasks.Task {
	if w, is := t.Origin.(withheld); is {
		return w.whole
	}
	return t
}

// refusalOf returns nil for a whole task.
func refusalOf(t *tasks.Task) error {
	if w, is := t.Origin.(withheld); is {
		return w.visitor.refusal()
	}
	return nil
}

// recordsOf gives as much of the records as of the task. A public part's own methods give nothing.
func recordsOf(t *tasks.Task) view.Records {
	if w, is := t.Origin.(withheld); is {
		return w
	}
	return t
}

func (w withheld) Samples(each func(*usage.Sample) error) error {
	return publicError(w.whole.Samples(each))
}

// History has only the processes and the verdicts of health checks.
func (w withheld) History() (*checkpoint.State, error) {
	whole, err := w.whole.History()
	public := new(checkpoint.State)
	for _, p := range whole.Processes {
		public.Processes = append(public.Processes, new(publicProcess(*p)))
	}
	for _, h := range whole.Health {
		public.Health = append(public.Health, checkpoint.Health{Healthy: h.Healthy, Time: h.Time, Failures: h.Failures, Process: h.Process})
	}
	return public, publicError(err)
}

// Definition has only each process's name and kind.
func (w withheld) Definition() (*task.Task, error) {
	whole, err := w.whole.Definition()
	if err != nil {
		return nil, publicError(err)
	}
	return &task.Task{Processes: mapSlice(whole.Processes, func(p task.Process) task.Process {
		public := task.Process{Name: p.Name, Daemon: p.Daemon, Ephemeral: p.Ephemeral, Final: p.Final}
		if p.Ready != nil {
			public.Ready = new(task.Ready)
		}
		return public
	})}, nil
}
