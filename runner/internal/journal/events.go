package journal

import (
	"os"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
)

// Ready records that a process's newest run has passed its readiness check.
func (j *Journal) Ready(name string) { j.appendRunEvent(name, "ready", "") }

// Interrupted records why a process's newest run is about to be stopped.
func (j *Journal) Interrupted(name string, kind checkpoint.InterruptionKind, detail string) {
	j.appendRunEvent(name, string(kind), detail)
}

func (j *Journal) appendRunEvent(name, kind, detail string) {
	record := j.currentStatus()
	record.TaskStatus.RunEvent = &thermos.RunEvent{
		Process: &name, Run: new(int64(j.State.Process(name).Last().Number)), Kind: &kind, Detail: &detail,
		TimestampMs: new(time.Now().UnixMilli()), MonotonicNs: new(int64(Now())),
	}
	j.append(record)
}

// Health records a verdict, unless it is the last one again, as a successor is sent it.
func (j *Journal) Health(h checkpoint.Health) {
	last := j.State.LastHealth(h.Process)
	if last != nil && last.Time.UnixMilli() == h.Time.UnixMilli() && last.Healthy == h.Healthy && last.Failures == h.Failures {
		return
	}
	record := j.currentStatus()
	record.TaskStatus.Health = &thermos.HealthVerdict{
		Process: &h.Process, Healthy: &h.Healthy, TimestampMs: new(h.Time.UnixMilli()), Failures: new(int64(h.Failures)), Message: &h.Message,
	}
	j.append(record)
	j.compactIfDue()
}

// currentStatus repeats the task's state and its time, so that for Thermos nothing changes.
func (j *Journal) currentStatus() *thermos.RunnerCkpt {
	current := j.State.Current()
	record := taskRecord(current.State, os.Getpid())
	record.TaskStatus.TimestampMs, record.TaskStatus.MonotonicNs = new(current.Time.UnixMilli()), nil
	return record
}
