package checkpoint

import "github.com/dewar/dewar/proto/thermos"

// TaskState is a stage of a task's life.
type TaskState thermos.TaskState

// A task is ACTIVE, then CLEANING while its processes are stopped, then
// FINALIZING while the final ones run, and ends in one of the other states.
const (
	TaskActive     = TaskState(thermos.TaskState_ACTIVE)
	TaskCleaning   = TaskState(thermos.TaskState_CLEANING)
	TaskFinalizing = TaskState(thermos.TaskState_FINALIZING)
	TaskSuccess    = TaskState(thermos.TaskState_SUCCESS)
	TaskFailed     = TaskState(thermos.TaskState_FAILED)
	TaskKilled     = TaskState(thermos.TaskState_KILLED)
	TaskLost       = TaskState(thermos.TaskState_LOST)
)

// String returns Thermos's name for the state.
func (s TaskState) String() string { return thermos.TaskState(s).String() }

// MarshalText returns the state's name.
func (s TaskState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Terminal reports whether the task has ended.
func (s TaskState) Terminal() bool { return s >= TaskSuccess && s <= TaskLost }

// RunState is a stage of one run of a process.
type RunState thermos.ProcessState

// A run is WAITING, FORKED and RUNNING in turn. It ends in SUCCESS with exit
// code 0, FAILED with another, KILLED by a signal, or LOST if nobody saw how.
const (
	RunWaiting = RunState(thermos.ProcessState_WAITING)
	RunForked  = RunState(thermos.ProcessState_FORKED)
	RunRunning = RunState(thermos.ProcessState_RUNNING)
	RunSuccess = RunState(thermos.ProcessState_SUCCESS)
	RunKilled  = RunState(thermos.ProcessState_KILLED)
	RunFailed  = RunState(thermos.ProcessState_FAILED)
	RunLost    = RunState(thermos.ProcessState_LOST)
)

// String returns Thermos's name for the state.
func (s RunState) String() string { return thermos.ProcessState(s).String() }

// MarshalText returns the state's name.
func (s RunState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Terminal reports whether the run has ended.
func (s RunState) Terminal() bool { return s >= RunSuccess && s <= RunLost }
