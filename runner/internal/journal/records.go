package journal

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
)

// Now reads the clock that delays and deadlines are counted on. Unlike Go's
// monotonic readings, it means the same to a runner, its successor and the executor.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// Outcome is a terminal state and its cause. It has the fields of runner.Outcome.
type Outcome struct {
	State       checkpoint.TaskState
	Cause       string
	Reason      checkpoint.Reason
	ExitCode    int
	HasExitCode bool
}

// Cleaning records that the task is being stopped, and how it will end.
func (j *Journal) Cleaning(outcome Outcome) {
	record := outcomeRecord(checkpoint.TaskCleaning, outcome)
	record.TaskStatus.Outcome = new(thermos.TaskState(outcome.State))
	j.append(record)
}

// Finalizing records that the final processes may start.
func (j *Journal) Finalizing() {
	j.append(taskRecord(checkpoint.TaskFinalizing, os.Getpid()))
}

// Waiting records that a run is about to start, unless that is recorded
// already, and returns its number.
func (j *Journal) Waiting(name string) (run int) {
	fields := thermos.ProcessStatus{Failures: new(int64(0))}
	if p := j.State.Process(name); p != nil {
		if p.Last().State == checkpoint.RunWaiting {
			return p.Last().Number
		}
		run, fields.Failures = p.Last().Number+1, new(int64(p.Failures))
		if p.Restarts > 0 || p.WasReady {
			fields.Restarts, fields.WasReady = new(int64(p.Restarts)), new(p.WasReady)
		}
	}
	fields.Run = new(int64(run))
	j.appendRunState(name, checkpoint.RunWaiting, fields)
	j.compactIfDue()
	return run
}

// Running records the start of a waiting run, or what is missing of it.
func (j *Journal) Running(name string, pid int) {
	run, now, id := j.State.Process(name).Last(), unixSeconds(), new(int32(pid))
	if run.State == checkpoint.RunWaiting {
		j.appendRunState(name, checkpoint.RunForked, thermos.ProcessStatus{CoordinatorPid: id, ForkTime: now})
	}
	if run.State == checkpoint.RunForked {
		j.appendRunState(name, checkpoint.RunRunning, thermos.ProcessStatus{Pid: id, StartTime: now, MonotonicNs: new(int64(Now()))})
	}
}

// Exited records the end of a run: its exit code, or minus its signal.
func (j *Journal) Exited(name string, code int, outOfMemory bool) {
	j.exited(name, code, outOfMemory, thermos.ProcessStatus{})
}

// Stopped is Exited for a member that was asked to stop.
func (j *Journal) Stopped(name string, code int, outOfMemory bool, why Outcome) {
	j.exited(name, code, outOfMemory, stopFields(why))
}

// StoppedWaiting is NotStarted for a member that was asked to stop.
func (j *Journal) StoppedWaiting(name string, cause error, why Outcome) {
	fields := stopFields(why)
	fields.StartError = new(cause.Error())
	j.end(name, checkpoint.RunFailed, fields)
}

func stopFields(why Outcome) thermos.ProcessStatus {
	return thermos.ProcessStatus{StopOutcome: new(thermos.TaskState(why.State)), StopCause: &why.Cause, StopReason: new(string(why.Reason))}
}

func (j *Journal) exited(name string, code int, outOfMemory bool, fields thermos.ProcessStatus) {
	state := checkpoint.RunFailed
	fields.ReturnCode = new(int32(code))
	switch run := j.State.Process(name).Last(); {
	case run.Overdue():
	case code < 0, run.Restarted:
		state = checkpoint.RunKilled
	case code == 0:
		state = checkpoint.RunSuccess
	}
	if outOfMemory {
		fields.OutOfMemory = &outOfMemory
	}
	j.end(name, state, fields)
}

// NotStarted records that a waiting run could not be started.
func (j *Journal) NotStarted(name string, cause error) {
	j.end(name, checkpoint.RunFailed, thermos.ProcessStatus{StartError: new(cause.Error())})
}

// Lost records that the end of a run cannot be known.
func (j *Journal) Lost(name string) {
	j.end(name, checkpoint.RunLost, thermos.ProcessStatus{})
}

func (j *Journal) end(name string, state checkpoint.RunState, fields thermos.ProcessStatus) {
	fields.StopTime, fields.MonotonicNs = unixSeconds(), new(int64(Now()))
	j.appendRunState(name, state, fields)
}

func (j *Journal) appendRunState(name string, state checkpoint.RunState, fields thermos.ProcessStatus) {
	var seq int64
	if p := j.State.Process(name); p != nil {
		seq = p.Seq + 1
	}
	fields.Process, fields.State, fields.Seq = &name, new(thermos.ProcessState(state)), &seq
	j.append(&thermos.RunnerCkpt{ProcessStatus: &fields})
}

func taskRecord(state checkpoint.TaskState, runnerPID int) *thermos.RunnerCkpt {
	return &thermos.RunnerCkpt{TaskStatus: &thermos.TaskStatus{
		State:       new(thermos.TaskState(state)),
		TimestampMs: new(time.Now().UnixMilli()),
		RunnerPid:   new(int32(runnerPID)),
		RunnerUID:   new(int32(os.Getuid())),
		MonotonicNs: new(int64(Now())),
	}}
}

func outcomeRecord(state checkpoint.TaskState, outcome Outcome) *thermos.RunnerCkpt {
	record := taskRecord(state, os.Getpid())
	if outcome.Cause != "" {
		record.TaskStatus.Cause = &outcome.Cause
	}
	if outcome.Reason != "" {
		record.TaskStatus.Reason = new(string(outcome.Reason))
	}
	if outcome.HasExitCode {
		record.TaskStatus.ExitCode = new(int32(outcome.ExitCode))
	}
	return record
}

func unixSeconds() *float64 { return new(float64(time.Now().UnixMicro()) / 1e6) }
