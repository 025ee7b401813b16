package monitor

import (
	"time"

	"github.com/dewar/dewar/proto/usage"
)

// completeSummary adds what no sample holds.
func completeSummary(s *usage.Summary, wall time.Duration, reserved Reservation) {
	s.WallTimeSecs = wall.Seconds()
	s.CpusReserved = positive[float64](reserved.CPUs)
	s.MemReservedBytes = positive[uint64](reserved.MemBytes)
	s.DiskReservedBytes = positive[uint64](reserved.DiskBytes)
	s.GpusReserved = positive[uint64](reserved.GPUs)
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
