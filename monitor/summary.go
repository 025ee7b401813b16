package monitor

import (
	"cmp"
	"time"

	"github.com/dewar/dewar/proto/usage"
)

// totals keeps what the summary needs of the samples.
type totals struct {
	cpuTime, cpuPeak, throttled *float64
	memPeak, oomKills, diskPeak *uint64

	gpuSum              float64
	gpuSamples          int
	gpuPeak             *float64
	gpuMemPeak, gpuSize *uint64
}

func (t *totals) add(s *usage.Sample) {
	if s.CpusUserTimeSecs != nil {
		t.cpuTime = new(*s.CpusUserTimeSecs + *s.CpusSystemTimeSecs)
	}
	raise(&t.cpuPeak, s.CpusRate)
	raise(&t.throttled, s.CpusThrottledTimeSecs)
	raise(&t.oomKills, s.MemOomKills)
	raise(&t.diskPeak, s.DiskUsedBytes)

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

func (t *totals) summary(wall time.Duration, reserved Reservation) *usage.Summary {
	s := &usage.Summary{
		WallTimeSecs:               wall.Seconds(),
		CpusTimeSecs:               t.cpuTime,
		CpusPeakRate:               t.cpuPeak,
		CpusThrottledTimeSecs:      t.throttled,
		CpusReserved:               positive[float64](reserved.CPUs),
		MemPeakBytes:               t.memPeak,
		MemReservedBytes:           positive[uint64](reserved.MemBytes),
		MemOomKills:                t.oomKills,
		DiskPeakBytes:              t.diskPeak,
		DiskReservedBytes:          positive[uint64](reserved.DiskBytes),
		GpusPeakUtilizationPercent: t.gpuPeak,
		GpusMemPeakBytes:           t.gpuMemPeak,
		GpusMemTotalBytes:          t.gpuSize,
		GpusReserved:               positive[uint64](reserved.GPUs),
	}
	if t.gpuSamples > 0 {
		s.GpusMeanUtilizationPercent = new(t.gpuSum / float64(t.gpuSamples))
	}
	return s
}

// raisePeakToMean raises the peak CPU rate to the mean. It can be lower, as the total
// includes the executor's start and no sampled rate does.
func raisePeakToMean(s *usage.Summary) {
	if s.CpusTimeSecs != nil && s.WallTimeSecs > 0 {
		raise(&s.CpusPeakRate, new(capAtCores(*s.CpusTimeSecs/s.WallTimeSecs)))
	}
}

func raise[T cmp.Ordered](peak **T, figure *T) {
	if figure != nil && (*peak == nil || **peak < *figure) {
		*peak = figure
	}
}

// memoryPeak estimates the most resident memory that a task has held, which no
// counter gives: samples miss short peaks, a cgroup's high-water mark includes
// cached pages and inodes, and that of rusage is of one process.
type memoryPeak struct {
	resident, cache uint64 // the highest sampled
}

func (p *memoryPeak) update(resident, cache uint64, groupPeak *uint64, largestChild uint64) uint64 {
	p.resident, p.cache = max(p.resident, resident), max(p.cache, cache)
	if groupPeak == nil {
		return max(p.resident, largestChild)
	}
	return max(p.resident, *groupPeak-min(p.cache, *groupPeak), min(largestChild, *groupPeak))
}
