// Package sizing works out from a task's samples how much it used. The monitor
// and the viewers share it, so they agree on a task that left no summary.
package sizing

import (
	"cmp"

	"github.com/dewar/dewar/proto/usage"
)

// Tally adds samples up to a summary. The zero value is empty, and a copy is
// independent of its original.
type Tally struct {
	firstTime, lastTime float64

	cpuTime, cpuPeak, throttled *float64
	oomKills                    *uint64

	diskPeak, diskBound, diskRest *uint64
	diskPeakLowerBound            bool

	memPeak, memBound *uint64
	tmpfsUnseen       bool

	gpuSum              float64
	gpuSamples          int
	gpuPeak             *float64
	gpuMemPeak, gpuSize *uint64
}

// Add counts a sample, of any release and thinned or not. Samples come oldest
// first, and must not change afterwards.
func (t *Tally) Add(s *usage.Sample) {
	t.firstTime, t.lastTime = cmp.Or(t.firstTime, s.Timestamp), max(t.lastTime, s.Timestamp)
	if s.CpusUserTimeSecs != nil && s.CpusSystemTimeSecs != nil {
		t.cpuTime = new(*s.CpusUserTimeSecs + *s.CpusSystemTimeSecs)
	}
	raise(&t.cpuPeak, s.CpusRate)
	raise(&t.cpuPeak, s.CpusPeakRate)
	raise(&t.throttled, s.CpusThrottledTimeSecs)
	raise(&t.oomKills, s.MemOomKills)
	t.addDisk(s)
	t.addMemory(s)
	t.addGPUs(s)
}

func (t *Tally) addMemory(s *usage.Sample) {
	if s.MemRssBytes == nil {
		return
	}
	raise(&t.memPeak, s.MemRssBytes)
	t.tmpfsUnseen = cmp.Or(s.MemSource, s.Source) == "procfs"
	switch {
	case s.MemRssPeakBytes != nil:
		raise(&t.memPeak, s.MemRssPeakBytes)
		raise(&t.memBound, s.MemRssPeakBoundBytes)
	// The first release has only mem_peak_bytes, which in a cgroup includes cache.
	case t.tmpfsUnseen:
		raise(&t.memPeak, s.MemPeakBytes)
	default:
		raise(&t.memBound, s.MemPeakBytes)
	}
}

func (t *Tally) addDisk(s *usage.Sample) {
	raise(&t.diskPeak, s.DiskUsedBytes)
	raise(&t.diskPeak, s.DiskPeakBytes)
	raise(&t.diskBound, s.DiskPeakBoundBytes)
	raise(&t.diskRest, s.DiskRestBytes)
	t.diskPeakLowerBound = t.diskPeakLowerBound || s.DiskLowerBound || s.DiskPeakLowerBound
}

func (t *Tally) addGPUs(s *usage.Sample) {
	// The host's figures would be mistaken for the task's in a summary.
	if s.GpusHostWide {
		return
	}
	utilization, used, size := s.GPUTotals()
	if utilization != nil {
		t.gpuSum += *utilization
		t.gpuSamples++
	}
	raise(&t.gpuPeak, utilization)
	raise(&t.gpuMemPeak, used)
	raise(&t.gpuSize, size)
}

// Summary returns a new summary of the samples so far. It has no reservations,
// which samples do not hold, and its wall time is from the first to the last.
func (t *Tally) Summary() *usage.Summary {
	s := &usage.Summary{
		WallTimeSecs:               t.lastTime - t.firstTime,
		CpusTimeSecs:               t.cpuTime,
		CpusPeakRate:               t.cpuPeak,
		CpusThrottledTimeSecs:      t.throttled,
		MemPeakBytes:               t.memPeak,
		MemTmpfsUnseen:             t.tmpfsUnseen,
		MemOomKills:                t.oomKills,
		DiskPeakBytes:              t.diskPeak,
		DiskPeakLowerBound:         t.diskPeakLowerBound,
		DiskRestPeakBytes:          t.diskRest,
		GpusPeakUtilizationPercent: t.gpuPeak,
		GpusMemPeakBytes:           t.gpuMemPeak,
		GpusMemTotalBytes:          t.gpuSize,
	}
	if t.memBound != nil && *t.memBound > *t.memPeak {
		s.MemPeakBoundBytes = t.memBound
	}
	if t.diskBound != nil && *t.diskBound > s.GetDiskPeakBytes() {
		s.DiskPeakBoundBytes = t.diskBound
	}
	if t.gpuSamples > 0 {
		s.GpusMeanUtilizationPercent = new(t.gpuSum / float64(t.gpuSamples))
	}
	return s
}

func raise[T cmp.Ordered](peak **T, figure *T) {
	if figure != nil && (*peak == nil || **peak < *figure) {
		*peak = figure
	}
}
