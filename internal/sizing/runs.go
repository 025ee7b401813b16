package sizing

import (
	"fmt"
	"math"
	"slices"
)

// Below fewRuns finished runs, a note says that the advice rests on little.
const fewRuns = 5

// AdviseRuns returns what to reserve for a job that has had these runs, oldest
// first, or nil if they tell nothing. For a single run its figures are those of Advise.
func AdviseRuns(runs []Run) *Advice {
	if len(runs) == 0 {
		return nil
	}
	newest := &runs[len(runs)-1]
	cpus, mem, disk := windowOf(runs, CPUs), windowOf(runs, Mem), windowOf(runs, Disk)
	a := &Advice{GPUs: newest.GPUs}
	a.noteEvidence(cpus, mem, disk)

	if len(cpus.runs) > 0 {
		a.CPUs = roundUpCores(cpus.percentile(95))
		if n := cpus.count(func(r *Run) bool { return r.Throttled }); n > 0 {
			a.note(fmt.Sprintf("It was throttled in %s, and would use more CPU if it had it.", cpus.share(n)))
		}
	}
	if len(mem.runs) > 0 {
		// The limit is the sum of both reservations, and the peak includes the executor.
		executor := min(mem.runs[len(mem.runs)-1].ExecutorBytes, usualExecutorBytes)
		a.MemBytes = roundUp(max(mem.ceiling()-executor, mem.pastLimits()), minMemBytes)
		if executor > 0 && float64(a.MemBytes) < mem.highest(func(*Run) bool { return true }) {
			a.note(executorNote)
		}
		a.noteSize(mem, "memory")
		a.noteEarlierPeak(runs, Mem, float64(a.MemBytes)+executor, "memory")
		if mem.count(func(r *Run) bool { return r.TmpfsUnseen }) > 0 {
			a.note("Without a memory cgroup, files in tmpfs are not seen: add any that the job keeps there.")
		}
	}
	if len(disk.runs) > 0 {
		need := max(disk.ceiling(), disk.pastLimits())
		a.noteSize(disk, "disk")
		if least := disk.highest(func(r *Run) bool { return r.DiskLowerBound }) * lowerBoundHeadroom; least > need {
			need = least
			a.note("Some disk use was not measured, so its peak may be higher: this has extra headroom.")
		}
		a.DiskBytes = roundUp(need, minDiskBytes)
		a.noteEarlierPeak(runs, Disk, float64(a.DiskBytes), "disk")
	}
	if a.CPUs == 0 && a.MemBytes == 0 && a.DiskBytes == 0 {
		return nil
	}
	if recent := runs[max(0, len(runs)-windowRuns):]; a.GPUs > 0 && !slices.ContainsFunc(recent, func(r Run) bool { return !r.GPUsIdle }) {
		a.note("The GPUs were idle in every sample.")
	}
	return a
}

func (a *Advice) noteEvidence(windows ...window) {
	finished := 0
	for _, w := range windows {
		finished = max(finished, w.count(func(r *Run) bool { return r.Finished }))
	}
	switch {
	case finished == 0:
		a.note("No measured run has finished, and a whole one may need more.")
	case finished == 1:
		a.note("This rests on only 1 finished run.")
	case finished < fewRuns:
		a.note(fmt.Sprintf("This rests on only %d finished runs.", finished))
	}
}

func (a *Advice) noteSize(w window, resource string) {
	if n := w.count(func(r *Run) bool { return w.of(r).CutShort }); n > 0 {
		a.note(fmt.Sprintf("It ran out of %s in %s, so this allows for more than it had then.", resource, w.share(n)))
	}
	if w.growth >= 0.001 {
		ahead := fmt.Sprintf("%.0f more runs", w.ahead())
		if math.Round(w.ahead()) == 1 {
			ahead = "1 more run"
		}
		a.note(fmt.Sprintf("Its %s grows by %.1f%% a run; this allows for %s.", resource, 100*math.Expm1(w.growth), ahead))
	}
}

// noteEarlierPeak warns of runs that the advice would not have held. They are from
// before the window, or before the job shrank.
func (a *Advice) noteEarlierPeak(runs []Run, of Resource, limit float64, resource string) {
	for i := len(runs) - 1; i >= 0; i-- {
		if use := of(&runs[i]); use.Peak > limit || use.CutShort && use.Reserved >= limit {
			a.note(fmt.Sprintf("It last needed more %s than this %d runs ago.", resource, len(runs)-i))
			return
		}
	}
}
