package runner

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/task"
)

const (
	// blockBytes is the least that a file or a directory takes.
	blockBytes = 4 << 10
	// maxCopyBytes is the most that the copies of a whole task take.
	maxCopyBytes = 40 << 20
	// A run's copy is a file and one backup for each stream.
	copyFilesPerRun = 4
	// A process that can run again keeps the copies of this many runs: more, as
	// long as each file has ampleCopyBytes.
	minCopyRuns, maxCopyRuns = 2, 100
	ampleCopyBytes           = 256 << 10
)

// logPolicy says where a process's output goes.
func (c *Config) logPolicy(p task.Process) logs.Policy {
	logger := cmp.Or(p.Logger, c.Logger, task.NewLogger())
	both := logger.Destination == task.DestinationBoth
	policy := logs.Policy{
		File:    both || logger.Destination == task.DestinationFile,
		Console: both || logger.Destination == task.DestinationConsole,
	}
	if logger.Mode == task.ModeRotate && logger.Rotate.Backups > 0 {
		policy.RotateBytes, policy.Backups = logger.Rotate.LogSizeBytes, logger.Rotate.Backups
	}
	if c.Layout != checkpoint.LayoutMesos || p.Logger != nil {
		return policy
	}

	byDefault := logger.Destination == task.DestinationFile && policy.RotateBytes == 0
	isLoneCommand := c.Command != nil && c.Members == nil
	switch {
	case isLoneCommand && (byDefault || logger.Destination == task.DestinationConsole):
		return logs.Policy{Console: true, Direct: true}
	case byDefault:
		return c.copyPolicy()
	}
	policy.Console = policy.Console || policy.File
	return policy
}

// copyPolicy gives each process an equal part of the room for copies, which the agent's own
// disk limit counts. If a part holds nothing, there is only the console.
func (c *Config) copyPolicy() logs.Policy {
	room := min(cmp.Or(c.CopyBytes, maxCopyBytes), maxCopyBytes)
	perProcess := room/int64(len(c.Task.Processes)) - blockBytes
	runs := int64(1)
	if c.Members == nil {
		runs = min(max(perProcess/(copyFilesPerRun*ampleCopyBytes), minCopyRuns), maxCopyRuns)
	}
	blocksPerFile := (perProcess/runs - blockBytes) / copyFilesPerRun / blockBytes
	if blocksPerFile < 1 {
		return logs.Policy{Console: true}
	}
	return logs.Policy{File: true, Console: true, Copy: true, RotateBytes: blocksPerFile * blockBytes, Backups: 1, Runs: int(runs)}
}

// logDir is where the header says that output is.
func (c *Config) logDir() string {
	needsOwnDir := func(p task.Process) bool {
		policy := c.logPolicy(p)
		return policy.File || !policy.Console
	}
	if c.Layout == checkpoint.LayoutMesos && !slices.ContainsFunc(c.Task.Processes, needsOwnDir) {
		return c.workDir()
	}
	return filepath.Join(c.Sandbox, c.Layout.LogsDir(c.Layout.Home()))
}
