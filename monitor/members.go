package monitor

import (
	"time"

	"github.com/dewar/dewar/proto/usage"
)

// memberPeaks are the peaks so far of a share that is a task of its own.
type memberPeaks struct {
	cpuRate  float64
	resident uint64 // in a sample
	// largestChild is the highest peak that rusage has given for one of its processes.
	largestChild uint64
	last         *usage.Process
}

// notePeaks gives a share its peaks.
func (m *Monitor) notePeaks(process int, share *usage.Process, whole *usage.Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.members[process]
	p.cpuRate, p.resident, p.last = max(p.cpuRate, share.GetCpusRate()), max(p.resident, share.GetMemRssBytes()), share
	share.CpusPeakRate = new(p.cpuRate)
	if peak := p.memory(whole); peak > 0 {
		share.MemRssPeakBytes = &peak
	}
}

// memory caps rusage's figure, which includes mapped files, at what the whole group can have held.
func (p *memberPeaks) memory(whole *usage.Sample) uint64 {
	if whole.GetMemRssPeakBytes() == 0 {
		return max(p.resident, p.largestChild)
	}
	return max(p.resident, min(p.largestChild, max(whole.GetMemRssPeakBytes(), whole.GetMemRssPeakBoundBytes())))
}

// MemberSummary returns what the process with that index has used, from its share
// and from all that was given to Reaped. It needs Config.Members. The disk and the
// GPUs are measured only for the whole group.
func (m *Monitor) MemberSummary(process int, reserved Reservation) *usage.Summary {
	summary, wall := &usage.Summary{}, time.Since(m.started)
	completeSummary(summary, wall, reserved)
	if m.config.ProcessInterval <= 0 {
		return summary
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.members[process]
	used := max(m.reaped[process].Total().Seconds(), p.last.GetCpusUserTimeSecs()+p.last.GetCpusSystemTimeSecs())
	mean := capAtCores(used / wall.Seconds())
	summary.CpusTimeSecs, summary.CpusMeanRate, summary.CpusPeakRate = &used, &mean, new(max(p.cpuRate, mean))
	// The newest sample may be from before the peak, so it is no cap here.
	summary.MemPeakBytes = positive[uint64](p.memory(nil))
	return summary
}
