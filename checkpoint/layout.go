package checkpoint

import (
	"path"
	"strconv"
)

// Layout says where in its Mesos sandbox a task works. Any value but LayoutMesos
// is taken for LayoutThermos, so a Header's can be used as it is.
type Layout string

// The layouts.
const (
	// LayoutThermos gives the task a directory of its own, WorkDir.
	LayoutThermos Layout = "thermos"
	// LayoutMesos gives it the sandbox itself, as Mesos's own executors do.
	LayoutMesos Layout = "mesos"
)

// WorkDir returns the task's working directory, relative to the sandbox.
func (l Layout) WorkDir() string {
	if l == LayoutMesos {
		return "."
	}
	return WorkDir
}

// LogDir returns the directory of a run's output, relative to the sandbox.
func (l Layout) LogDir(process string, run int) string {
	return path.Join(l.WorkDir(), LogsDir, process, strconv.Itoa(run))
}
