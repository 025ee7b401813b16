package sizing

import "github.com/dewar/dewar/proto/usage"

// Run is what advice over many runs needs to know of one.
type Run struct {
	// CPUs is in cores, and the other two are in bytes.
	CPUs, Mem, Disk Use
	// ExecutorBytes is the memory that the executor reserved for itself.
	ExecutorBytes float64
	GPUs          uint64
	// Finished is set if it ran to its end and succeeded.
	Finished bool
	// The caveats of a summary.
	Throttled, TmpfsUnseen, DiskLowerBound, GPUsIdle bool
}

// Use is what a run reserved and used of one resource.
type Use struct {
	// Reserved is zero if there was no reservation, or it is unknown.
	Reserved float64
	// Need is the figure to reserve by. That is Peak, unless the peak is only
	// bounded, or is a CPU rate that lasted less than a second.
	Peak, Need float64
	// Measured is set if Peak and Need are known.
	Measured bool
	// CutShort is set if the run hit its limit, so that it needed more than it used.
	CutShort bool
}

// Overran reports whether the run went over its reservation, and was not stopped for it.
// For disk that is certain, since the monitor records such a peak only once it has confirmed it.
func (u Use) Overran() bool { return u.isOver() && !u.CutShort }

func (u Use) isOver() bool { return u.Reserved > 0 && u.Peak > u.Reserved }

// RunOf takes a run's figures from its summary, which may be nil.
func RunOf(s *usage.Summary, ending Ending) Run {
	if s == nil {
		return Run{Finished: ending.Finished}
	}
	r := Run{
		CPUs:          Use{Reserved: s.GetCpusReserved()},
		Mem:           sizeUse(s.GetMemReservedBytes(), s.MemPeakBytes, s.GetMemPeakBoundBytes()),
		Disk:          diskUse(s, ending),
		ExecutorBytes: float64(s.GetMemExecutorBytes()),
		GPUs:          s.GetGpusReserved(),
		Finished:      ending.Finished, Throttled: throttled(s), TmpfsUnseen: s.MemTmpfsUnseen, DiskLowerBound: s.DiskPeakLowerBound,
		GPUsIdle: s.GpusPeakUtilizationPercent != nil && *s.GpusPeakUtilizationPercent == 0,
	}
	if s.CpusTimeSecs != nil {
		r.CPUs.Measured, r.CPUs.Need = true, coresNeeded(s)
		r.CPUs.Peak = max(r.CPUs.Need, s.GetCpusPeakRate())
	}
	r.Mem.CutShort = s.GetMemOomKills() > 0
	return r
}

func diskUse(s *usage.Summary, ending Ending) Use {
	use := sizeUse(s.GetDiskReservedBytes(), s.DiskPeakBytes, s.GetDiskPeakBoundBytes())
	use.CutShort = ending.OutOfDisk && use.isOver()
	return use
}

func sizeUse(reserved uint64, peak *uint64, bound uint64) Use {
	if peak == nil {
		return Use{Reserved: float64(reserved)}
	}
	return Use{Reserved: float64(reserved), Peak: float64(*peak), Need: float64(max(*peak, bound)), Measured: true}
}

// Resource picks one of a run's resources.
type Resource func(*Run) *Use

// CPUs is a Resource.
func CPUs(r *Run) *Use { return &r.CPUs }

// Mem is a Resource.
func Mem(r *Run) *Use { return &r.Mem }

// Disk is a Resource.
func Disk(r *Run) *Use { return &r.Disk }
