package checkpoint

import "path"

// Names in a Mesos sandbox. All except ControlFile, KillFile and RestartFile are Thermos's.
const (
	// WorkDir is the task's working directory, in the sandbox, in LayoutThermos.
	WorkDir = "sandbox"
	// LogsDir holds PROCESS/RUN/{stdout,stderr}, in the working directory.
	LogsDir = ".logs"
	// RecordsDir holds a RecordDir for each task, in the sandbox.
	RecordsDir = "checkpoints/checkpoints"
	// RunnerFile is the runner's checkpoint, in a RecordDir. A live runner
	// holds an exclusive flock on it, and Dewar's executor one on the RecordDir.
	RunnerFile = "runner"
	// ControlFile is a FIFO in a RecordDir that a live executor reads. The line
	// "kill" asks it to stop the task gracefully, and "restart NAME" to restart a process.
	// In LayoutMesos it is a directory that a live executor has locked.
	ControlFile = "control"
	// KillFile, created in that directory, is the request to stop.
	KillFile = "kill"
	// RestartFile, renamed into place in that directory, holds the name of a process to restart.
	RestartFile = "restart"
	// ActiveDir holds the bound task as JSON, named by its id, in the sandbox.
	ActiveDir = "checkpoints/tasks/active"
	// FinishedDir is where that file moves when the task ends.
	FinishedDir = "checkpoints/tasks/finished"
)

// RecordDir returns the directory of a task's records, relative to its sandbox.
func RecordDir(taskID string) string { return path.Join(RecordsDir, taskID) }

// LogDir is LayoutThermos.LogDir.
func LogDir(process string, run int) string { return LayoutThermos.LogDir(process, run) }
