package sizing

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/dewar/dewar/proto/usage"
)

const (
	mib = 1 << 20
	// headroom is for the next run, which will differ a little. There is none for
	// CPU: a task short of that is slowed, not stopped.
	headroom = 1.15
	// lowerBoundHeadroom is for a peak of which some was not measured.
	lowerBoundHeadroom = 1.4
	// unknownNeed multiplies a figure that the task is only known to exceed.
	unknownNeed = 2
	// Mesos sets no memory limit below minMemBytes.
	minMemBytes, minDiskBytes = 32 * mib, 8 * mib
	// usualExecutorBytes is what Mesos gives its own executors. Advice counts on no
	// larger share, which an operator may well take back.
	usualExecutorBytes = 32 * mib
)

const executorNote = "The executor's own reservation makes up the rest of the memory."

// Advice is what to reserve for a task next time. Zero is a resource that was
// not measured.
type Advice struct {
	CPUs      float64 `json:"cpus,omitempty"`
	MemBytes  uint64  `json:"mem_bytes,omitempty"`
	DiskBytes uint64  `json:"disk_bytes,omitempty"`
	GPUs      uint64  `json:"gpus,omitempty"`
	// Notes are sentences on what the figures rest on, and on what they may lack.
	Notes []string `json:"notes,omitempty"`
}

// Ending is what a summary does not say of how its task ended.
type Ending struct {
	// Finished is set if it ran to its end and succeeded.
	Finished bool
	// OutOfDisk is set if it was stopped for its use of disk, or is being stopped.
	OutOfDisk bool
}

// Advise returns nil if the summary is nil or has no measurement.
func Advise(s *usage.Summary, ending Ending) *Advice {
	if s == nil || s.CpusTimeSecs == nil && s.MemPeakBytes == nil && s.DiskPeakBytes == nil && s.GpusPeakUtilizationPercent == nil {
		return nil
	}
	a := &Advice{GPUs: s.GetGpusReserved()}
	a.adviseCPUs(s)
	a.adviseMemory(s)
	a.adviseDisk(s, ending)
	if a.GPUs > 0 && s.GpusPeakUtilizationPercent != nil && *s.GpusPeakUtilizationPercent == 0 {
		a.note("The GPUs were idle in every sample.")
	}
	if a.Flags() == "" {
		return nil
	}
	if !ending.Finished {
		a.note("The figures are from an unfinished run, and a whole one may need more.")
	}
	return a
}

func (a *Advice) note(sentence string) { a.Notes = append(a.Notes, sentence) }

// CPUSecs is a task's CPU time, without what its container used before it
// started, where the summary tells.
func CPUSecs(s *usage.Summary) float64 {
	if s.CpusMeanRate == nil {
		return s.GetCpusTimeSecs()
	}
	return *s.CpusMeanRate * s.WallTimeSecs
}

func (a *Advice) adviseCPUs(s *usage.Summary) {
	if s.CpusTimeSecs == nil {
		return
	}
	a.CPUs = roundUpCores(coresNeeded(s))
	if throttled(s) {
		a.note("The task was throttled, and would use more CPU if it had it.")
	}
}

func coresNeeded(s *usage.Summary) float64 {
	if s.CpusPeakRate == nil {
		return CPUSecs(s) / max(s.WallTimeSecs, 1)
	}
	// A task of a few milliseconds keeps a core busy, yet does not need one.
	return min(*s.CpusPeakRate, CPUSecs(s))
}

func throttled(s *usage.Summary) bool { return s.GetCpusThrottledTimeSecs() > s.WallTimeSecs/10 }

// roundUpCores gives tenths of a core, or zero for the absurd figure of a damaged record.
func roundUpCores(cores float64) float64 {
	if cores < 1<<20 { // false for NaN too
		return max(1, math.Ceil(cores*10-1e-9)) / 10
	}
	return 0
}

func (a *Advice) adviseMemory(s *usage.Summary) {
	peak := max(s.GetMemPeakBytes(), s.GetMemPeakBoundBytes())
	if s.GetMemOomKills() > 0 {
		a.MemBytes = roundUp(unknownNeed*float64(max(peak, s.GetMemReservedBytes())), minMemBytes)
		a.note("The task ran out of memory, so its need is unknown: this is twice what it had.")
		return
	}
	if s.MemPeakBytes == nil {
		return
	}
	// The limit is the sum of both reservations, and the peak includes the executor.
	a.MemBytes = roundUp(headroom*float64(peak)-float64(min(s.GetMemExecutorBytes(), usualExecutorBytes)), minMemBytes)
	if a.MemBytes < peak {
		a.note(executorNote)
	}
	if s.MemPeakBoundBytes != nil {
		a.note("The memory peak is only bounded; this allows for the most that it can have been.")
	}
	if s.MemTmpfsUnseen {
		a.note("Without a memory cgroup, files in tmpfs are not seen: add any that the task keeps there.")
	}
}

func (a *Advice) adviseDisk(s *usage.Summary, ending Ending) {
	if s.DiskPeakBytes == nil {
		return
	}
	factor := headroom
	switch {
	case diskUse(s, ending).CutShort:
		factor = unknownNeed
		a.note("The task outgrew its disk, so its need is unknown: this is twice what it had reached.")
	case s.DiskPeakLowerBound:
		factor = lowerBoundHeadroom
		a.note("Some disk use was not measured, so its peak may be higher: this has extra headroom.")
	case s.DiskPeakBoundBytes != nil:
		a.note("Disk use may have peaked between measurements; this allows for that.")
	}
	a.DiskBytes = roundUp(factor*float64(max(*s.DiskPeakBytes, s.GetDiskPeakBoundBytes())), minDiskBytes)
}

// roundUp gives an even number of MiB with six significant bits, which adds at
// most 3% to a large figure. It caps the absurd figure of a damaged record.
func roundUp(bytes, least float64) uint64 {
	n := uint64(math.Ceil(min(max(bytes, least), 1<<60)/mib - 1e-9))
	step := uint64(1) << max(1, bits.Len64(n)-6)
	return (n + step - 1) / step * step * mib
}

// Lines returns the advice for a person: the flags, and then the notes. It returns
// none for nil.
func (a *Advice) Lines() []string {
	if a == nil {
		return nil
	}
	return append([]string{"Next time, reserve " + a.Flags()}, a.Notes...)
}

// Flags returns the advice as the flags of "dewar run" and "dewar submit".
func (a *Advice) Flags() string {
	var flags []string
	add := func(name string, amount float64) {
		if amount > 0 {
			flags = append(flags, name, strconv.FormatFloat(amount, 'f', -1, 64))
		}
	}
	add("--cpus", a.CPUs)
	add("--mem", float64(a.MemBytes/mib))
	add("--disk", float64(a.DiskBytes/mib))
	add("--gpus", float64(a.GPUs))
	return strings.Join(flags, " ")
}
