package checkpoint

import "slices"

// Reason is one word for why a task ended, for programs to act on. It is stored
// and shown as it is spelt here. The empty Reason is unknown.
type Reason string

// The reasons. A task has the first that applied to it.
const (
	// ReasonFinished: its processes did their work.
	ReasonFinished Reason = "finished"
	// ReasonExit: a process failed.
	ReasonExit Reason = "exit"
	// ReasonMemory: it ran out of memory.
	ReasonMemory Reason = "memory"
	// ReasonDisk: it used more disk than it may.
	ReasonDisk Reason = "disk"
	// ReasonHealth: it failed its health check.
	ReasonHealth Reason = "health"
	// ReasonTimeout: a time limit passed.
	ReasonTimeout Reason = "timeout"
	// ReasonKilled: a scheduler, an agent or a person asked for it to stop.
	ReasonKilled Reason = "killed"
	// ReasonInvalid: it was refused, or could not be set up.
	ReasonInvalid Reason = "invalid"
	// ReasonLost: its runner, executor, agent or machine failed.
	ReasonLost Reason = "lost"
)

// Reasons lists them all.
func Reasons() []Reason {
	return []Reason{ReasonFinished, ReasonExit, ReasonMemory, ReasonDisk, ReasonHealth, ReasonTimeout, ReasonKilled, ReasonInvalid, ReasonLost}
}

// ParseReason returns the Reason that is spelt so, or else the empty one.
func ParseReason(word string) Reason {
	known := Reasons()
	if i := slices.Index(known, Reason(word)); i >= 0 {
		return known[i]
	}
	return ""
}
