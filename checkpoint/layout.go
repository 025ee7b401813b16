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

// Home returns the directory that Dewar writes its own files in, relative to the sandbox.
// A reader looks in each of Homes instead.
func (l Layout) Home() string {
	if l == LayoutMesos {
		return HiddenHome
	}
	return ""
}

// Homes returns where the records of a sandbox may be, in the order in which to look. The
// top is the home in LayoutThermos, and in the LayoutMesos of earlier releases.
func Homes() [2]string { return [...]string{HiddenHome, ""} }

// LogsDir returns the directory that holds PROCESS/RUN/, relative to the sandbox.
func (l Layout) LogsDir(home string) string {
	if l == LayoutMesos {
		return path.Join(home, LogsDir)
	}
	return path.Join(WorkDir, LogsDir)
}

// OutputDir returns the directory of a run's stdout and stderr, relative to the sandbox.
// home is where the checkpoint was found.
func (h *Header) OutputDir(home, process string, run int) string {
	if h.ConsoleOnly {
		return "."
	}
	return path.Join(h.Layout.LogsDir(home), process, strconv.Itoa(run))
}
