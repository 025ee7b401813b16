package disk

import (
	"time"

	"go.uber.org/zap"
)

// Config says what to measure, and how often.
type Config struct {
	// Dir is the task's working directory.
	Dir string
	// Sandbox, if set, is a directory above Dir. The rest of it is measured, but
	// does not count against the limit.
	Sandbox string
	// Volumes are absolute paths, of directories or files, that are not counted,
	// whatever comes to lie there.
	Volumes []string
	// LimitBytes is the reservation. With zero there is never an overrun.
	LimitBytes int64
	// OverrunOnce is for a task that outlives an overrun. Once Run has reported one,
	// the task is measured as if it had no limit, and at no more cost.
	OverrunOnce bool
	// Interval is the time between scheduled samples. It must be positive.
	Interval time.Duration
	// Origin is a time with which samples and polls keep in step. The zero
	// Time means that of the call to New.
	Origin time.Time
	// CPUBudget is the fraction of a core to use after the first sample.
	// Zero means DefaultCPUBudget.
	CPUBudget float64
	// PIDs lists the task's live processes, parents first, and should include the
	// process that starts them: while none of these runs, the task counts as idle.
	// If it is nil, open files are not looked for.
	PIDs func() []int
	// Log may be nil.
	Log *zap.Logger
}

// DefaultCPUBudget is 2% of a core.
const DefaultCPUBudget = 0.02

// The values of Reading.Method.
const (
	MethodQuota       = "quota"
	MethodWalk        = "walk"
	MethodIncremental = "incremental"
)

// Reading is one measurement.
type Reading struct {
	UsedBytes int64
	Method    string
	// LowerBound is set when some of the space could not be measured.
	LowerBound bool
	// RestBytes is what else Config.Sandbox held lately, or nil if that is unknown.
	RestBytes *int64
	// CPU and Duration are what this reading cost. Duration includes pauses for the budget.
	CPU, Duration time.Duration
	// Peak includes this reading.
	Peak Peak
	// Overrun is set when the task was confirmed to hold more than LimitBytes.
	Overrun bool
	// Largest and LargestFiles say which directories and files hold the space,
	// largest first. They are filled only on an overrun.
	Largest, LargestFiles []Place
}

// SandboxBytes is UsedBytes and, if it is known, the rest.
func (r Reading) SandboxBytes() int64 {
	if r.RestBytes == nil {
		return r.UsedBytes
	}
	return r.UsedBytes + *r.RestBytes
}

// Peak is the most that the task has held.
type Peak struct {
	// Bytes is the highest of all the readings, reported or not.
	Bytes int64
	// UnmeasuredBytes is the most that free space and the task's writes both showed,
	// at times when a large tree was too costly to measure. It is usually zero.
	UnmeasuredBytes int64
	// LowerBound is set when a reading was one.
	LowerBound bool
}

// Place is a directory or file that holds much of a task's space.
type Place struct {
	// Path is relative to Config.Dir, or is DeletedFiles. The task chose it, so
	// it may hold any bytes.
	Path string
	// Bytes leaves out what other entries of the same list hold.
	Bytes int64
}

// DeletedFiles is the Path under which deleted but open files are listed.
const DeletedFiles = "(deleted files still open)"
