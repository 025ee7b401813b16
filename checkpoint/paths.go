package checkpoint

import "path"

// Names in a Mesos sandbox. Those of the directories and of RunnerFile are Thermos's. A home is
// the directory of Dewar's own files: see Layout.Home.
const (
	// HiddenHome is the home in LayoutMesos.
	HiddenHome = ".dewar"
	// IgnoreFile, in HiddenHome, keeps that out of a Git repository that the task makes of its sandbox.
	IgnoreFile = ".gitignore"
	// UsageLogFile shows the samples to a person, in the home.
	UsageLogFile = "usage.log"
	// ExecutorLogFile holds what the executor does not log to stderr, in the home.
	ExecutorLogFile = "executor.log"
	// WorkDir is the task's working directory, in the sandbox, in LayoutThermos.
	WorkDir = "sandbox"
	// LogsDir holds PROCESS/RUN/{stdout,stderr}: see Layout.LogsDir.
	LogsDir = ".logs"
	// RecordsDir holds a RecordDir for each task, in the home.
	RecordsDir = "checkpoints/checkpoints"
	// RunnerFile is the runner's checkpoint, in a RecordDir. It has an exclusive
	// flock for as long as the task has a runner or an executor.
	RunnerFile = "runner"
	// ControlFile is a FIFO in a RecordDir that a live executor reads. The line
	// "kill" asks it to stop the task gracefully, and "restart NAME" to restart a process.
	// In LayoutMesos it is a directory that a live executor has locked.
	ControlFile = "control"
	// KillFile, created in that directory, is the request to stop.
	KillFile = "kill"
	// RestartFile, renamed into place in that directory, holds the name of a process to restart.
	RestartFile = "restart"
	// ActiveDir holds the bound task as JSON, named by its id, in the home.
	ActiveDir = "checkpoints/tasks/active"
	// FinishedDir is where that file moves when the task ends.
	FinishedDir = "checkpoints/tasks/finished"
)

// RecordDir returns the directory of a task's records, relative to its home.
func RecordDir(taskID string) string { return path.Join(RecordsDir, taskID) }
