// Package history turns tasks into runs of jobs, and keeps the ended ones in an
// SQLite file, where they outlive their sandboxes.
package history

import (
	"cmp"
	"math"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/proto/usage"
)

// Key identifies a run, from whichever machine it is seen.
type Key struct {
	FrameworkID, TaskID string
	// Launch tells apart the runs of one task id. It is the container's id, or
	// where that is unknown the time of the launch in milliseconds.
	Launch string
}

// Run is one run of a job: a task, or a member of a task group.
type Run struct {
	Key
	Job, Host string
	// JobRecorded is set if Job is from the task's records, and so is no stand-in. It is not stored.
	JobRecorded bool
	// Container is set only while its task can be seen, and is the last part of the task's sandbox.
	Container string
	// Unreachable is set if its agent is out of reach. It is not stored.
	Unreachable bool
	// Partial is set if its end was not measured, so that its peaks may have been higher.
	Partial bool
	// GroupOverranDisk is set for a member whose group, for which alone disk is measured, has a DiskOverrun.
	GroupOverranDisk bool
	// Ended is zero while the run is active.
	Launched, Ended time.Time
	Reason          checkpoint.Reason
	ExitCode        *int
	sizing.Run
}

// Active reports whether the run has not ended.
func (r *Run) Active() bool { return r.Ended.IsZero() }

// OverranDisk reports whether the run went over its disk reservation, or its group's, and was not stopped for it.
func (r *Run) OverranDisk() bool { return r.Disk.Overran() || r.GroupOverranDisk }

// MemCeiling returns the most memory that the run can have used: its peak if that is exact,
// infinity if nothing bounds it, and zero if it was not measured.
func (r *Run) MemCeiling() float64 {
	switch {
	case !r.Mem.Measured:
		return 0
	case r.Partial && !r.isBoundedByItsLimit():
		return math.Inf(1)
	}
	return max(r.Mem.Peak, r.Mem.Need)
}

// isBoundedByItsLimit reports whether the run ran out of memory at a known limit, which is then its Mem.Need.
func (r *Run) isBoundedByItsLimit() bool {
	return r.Reason == checkpoint.ReasonMemory && r.Mem.Need > r.Mem.Peak
}

// DiskCeiling is MemCeiling for disk.
func (r *Run) DiskCeiling() float64 {
	switch {
	case !r.Disk.Measured:
		return 0
	case r.Partial || r.DiskLowerBound:
		return math.Inf(1)
	}
	return r.Disk.Peak
}

// RunsOf returns a run for each task, or for each member of a group. The figures of
// an active one are its peaks so far.
func RunsOf(tasks ...*tasks.Task) (runs []Run) {
	for _, t := range tasks {
		run := Run{
			Key: Key{t.FrameworkID, t.ID, launchOf(t)}, Host: t.Header.Hostname, Container: path.Base(t.Sandbox),
			Unreachable: t.IsUnreachable(), Launched: t.Header.Launched, Ended: t.Ended,
		}
		if t.Members == nil {
			run.Job, run.Reason, run.ExitCode = t.Job(), t.Reason, t.ExitCode
			run.Partial, run.JobRecorded = t.PartialSummary, !t.Unrecorded && t.Header.Job != ""
			run.Run = sizing.RunOf(t.SummarySoFar(), t.Ending())
			runs = append(runs, run.completed(t.Reserved()))
			continue
		}
		run.GroupOverranDisk = t.DiskOverrun() != nil
		shares := view.SharesOf(t.Usage)
		for _, m := range t.Members {
			run.Partial = view.IsPartialShare(t, shares[m.Process])
			runs = append(runs, memberRun(run, m, t.Process(m.Process), shares[m.Process]))
		}
	}
	return runs
}

func launchOf(t *tasks.Task) string {
	if container := path.Base(t.Sandbox); t.Sandbox != "" && container != "latest" {
		return container
	}
	if t.Abandoned && t.Unrecorded {
		// It was removed before its first update, so its times are those at which each viewer noticed it.
		return "never"
	}
	return strconv.FormatInt(t.Header.Launched.UnixMilli(), 10)
}

// completed adds what a run has even if nothing was measured.
func (r Run) completed(reserved verdict.MemberReservation) Run {
	r.Job = strings.ToValidUTF8(cmp.Or(r.Job, r.TaskID), "\uFFFD")
	r.CPUs.Reserved, r.Mem.Reserved, r.Disk.Reserved = reserved.CPUs, float64(reserved.MemBytes), float64(reserved.DiskBytes)
	r.GPUs = uint64(max(0, reserved.GPUs))
	r.Mem.CutShort = r.Mem.CutShort || r.Reason == checkpoint.ReasonMemory
	r.Disk.CutShort = r.Disk.CutShort || r.Reason == checkpoint.ReasonDisk
	return r
}

// memberRun takes the run of the whole group. The process and its share may be nil.
// Disk is measured only for a whole group, so a member has no figure for it.
func memberRun(r Run, m verdict.Member, p *checkpoint.Process, share *usage.Process) Run {
	r.TaskID, r.Job, r.Reason, r.ExitCode = m.TaskID, m.Job, m.Reason, m.ExitCode
	if m.State.Terminal() && p != nil && !p.Last().Stopped.IsZero() {
		r.Ended = p.Last().Stopped
	}
	var summary *usage.Summary
	if share != nil {
		summary = &usage.Summary{CpusPeakRate: share.CpusPeakRate, MemPeakBytes: share.MemRssPeakBytes}
		if share.CpusUserTimeSecs != nil && share.CpusSystemTimeSecs != nil && share.CpusPeakRate != nil {
			summary.CpusTimeSecs = new(*share.CpusUserTimeSecs + *share.CpusSystemTimeSecs)
		}
	}
	r.Run = sizing.RunOf(summary, sizing.Ending{Finished: m.State == checkpoint.TaskSuccess})
	return r.completed(m.Reserved)
}
