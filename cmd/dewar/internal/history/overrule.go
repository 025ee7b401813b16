package history

import (
	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
)

// overrules reports whether r is to be believed over an earlier sight of the same run. An
// agent's verdict can come after the task's own, and a task that was called lost can turn
// up again. But a viewer that finds a sandbox half removed, or cannot reach it, knows less
// than one that came before.
func (r *Run) overrules(stored *Run) bool {
	switch {
	case r.Active():
		return stored.isLost() && !r.Unreachable
	case r.disprovesLoss(stored):
		return true
	case stored.disprovesLoss(r):
		return false
	case r.measurements() != stored.measurements():
		return r.measurements() > stored.measurements()
	case r.isLost() && stored.isLost() && r.endedAfter(stored):
		return true
	case r.Reason == stored.Reason:
		// A member can be stored before its group goes over.
		return r.correctsJob(stored) || r.GroupOverranDisk && !stored.GroupOverranDisk
	case r.Reason == "":
		return false
	case stored.Reason == "" || stored.isLost():
		return true
	}
	return !r.isLost() && !stored.endedAfter(r)
}

func (r *Run) isLost() bool { return r.Reason == checkpoint.ReasonLost }

// disprovesLoss reports whether the other sight calls the run lost, and r has its true end.
func (r *Run) disprovesLoss(other *Run) bool {
	switch r.Reason {
	case "", checkpoint.ReasonLost:
		return false
	case checkpoint.ReasonKilled:
		// This is also a viewer's guess at a task that went with its framework, and recorded no end.
		return other.isLost() && r.endedAfter(other)
	}
	return other.isLost()
}

// endedAfter compares to the millisecond, as ends are stored.
func (r *Run) endedAfter(other *Run) bool { return r.Ended.UnixMilli() > other.Ended.UnixMilli() }

// correctsJob reports whether r's records name another job than the one that it was stored under.
func (r *Run) correctsJob(stored *Run) bool {
	sameJob := r.Job == stored.Job || r.Job == tasks.JobOf(stored.Job, r.TaskID)
	return r.JobRecorded && !sameJob
}

func (r *Run) measurements() (n int) {
	for _, measured := range [...]bool{r.CPUs.Measured, r.Mem.Measured, r.Disk.Measured} {
		if measured {
			n++
		}
	}
	return n
}
