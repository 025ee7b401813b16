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
	s.MemExecutorBytes = positive[uint64](reserved.ExecutorMemBytes)
	s.DiskReservedBytes = positive[uint64](reserved.DiskBytes)
	s.GpusReserved = positive[uint64](reserved.GPUs)
}
