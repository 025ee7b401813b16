package indextest

import (
	"encoding/json"
	"os"
	"path"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/task"
)

// AsService redefines the task: main gets a readiness check, and side becomes
// ephemeral. Call it before a viewer has read the task.
func (s *Sandbox) AsService() *Sandbox {
	main, side := task.NewProcess("main", "exec ./serve"), task.NewProcess("side", "exec ./watch")
	main.Ready, side.Ephemeral = task.NewReady(task.Probe{Command: "./ping"}), true
	definition, err := json.Marshal(task.New("job", main, side))
	s.must(err)
	s.must(os.WriteFile(s.Path(path.Join(checkpoint.ActiveDir, s.ID)), definition, 0o644))
	return s
}

// Health records a verdict on an ACTIVE task, or on a member's process. No failures is healthy.
func (s *Sandbox) Health(process string, failures int64, message string, at time.Time) {
	s.note(&thermos.TaskStatus{Health: &thermos.HealthVerdict{
		Process: &process, Healthy: new(failures == 0), Failures: &failures, Message: &message, TimestampMs: new(at.UnixMilli()),
	}})
}

// Ready records that a process's newest run has passed its readiness check.
func (s *Sandbox) Ready(process string, at time.Time) { s.Interrupt(process, "ready", "", at) }

// Interrupt records the decision to stop a process's newest run.
func (s *Sandbox) Interrupt(process string, kind checkpoint.InterruptionKind, detail string, at time.Time) {
	s.note(&thermos.TaskStatus{RunEvent: &thermos.RunEvent{
		Process: &process, Run: new(s.runs[process] - 1), Kind: new(string(kind)), Detail: &detail, TimestampMs: new(at.UnixMilli()),
	}})
}

// Signal records that a signal ended a process's run.
func (s *Sandbox) Signal(process string, signal int32, at time.Time) {
	s.record(s.step(process, checkpoint.RunKilled, thermos.ProcessStatus{ReturnCode: new(-signal), StopTime: new(Seconds(at))}))
}

func (s *Sandbox) note(status *thermos.TaskStatus) {
	status.State, status.TimestampMs = new(thermos.TaskState_ACTIVE), new(s.launched.UnixMilli())
	s.record(&thermos.RunnerCkpt{TaskStatus: status})
}
