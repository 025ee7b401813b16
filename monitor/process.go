package monitor

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/procs"
	"github.com/dewar/dewar/proto/usage"
)

const (
	sourceProcfs = "procfs"
	// maxShares bounds a sample's size.
	maxShares = 256
)

// processSampler takes each figure from the task's cgroup, or else from its
// process tree. Shares always come from the tree.
type processSampler struct {
	*Monitor
	cgroup *cgroup.Group
	tree   *procs.Tree // nil if /proc cannot be read

	// The sources are fixed at the start: two sources' counters do not continue
	// each other.
	cpuSource, memorySource string

	total    rateMeter
	shares   []rateMeter
	snapshot []procs.CPU // of Monitor.reaped
	peak     memoryPeak
}

func (m *Monitor) processCollector() func(context.Context) {
	p := m.newProcessSampler()
	interval := m.config.ProcessInterval
	collect := func() { m.publish(usage.CollectorProcess, interval, p.sample()) }
	return func(ctx context.Context) {
		defer p.close()
		m.every(ctx, interval, collect)
		collect()
	}
}

func (m *Monitor) newProcessSampler() *processSampler {
	shares := len(m.config.Processes)
	p := &processSampler{Monitor: m, cgroup: m.group(), shares: make([]rateMeter, shares)}
	if tree, err := procs.Open(procRoot, shares); err != nil {
		m.warn("the task's processes cannot be measured", zap.Error(err))
	} else {
		p.tree, p.cpuSource, p.memorySource = tree, sourceProcfs, sourceProcfs
		tree.WithIO = !p.cgroup.CountsIO()
	}

	// What was used before now is in the totals, but must not be in a rate.
	stats := p.cgroup.Read()
	used := rusageTime(syscall.RUSAGE_SELF) + rusageTime(syscall.RUSAGE_CHILDREN)
	if stats.CPU != nil {
		p.cpuSource, used = stats.CPU.Source, stats.CPU.Total
	}
	p.total.last = reading{time.Since(m.started), used}
	p.total.before = p.total.last
	if stats.Memory != nil {
		p.memorySource = stats.Memory.Source
	}

	fields := []zap.Field{zap.String("cpu", p.cpuSource), zap.String("memory", p.memorySource)}
	if p.cpuSource == sourceProcfs || p.memorySource == sourceProcfs {
		fields = append(fields, zap.NamedError("cgroup_not_the_tasks", p.cgroup.Shared()))
	}
	m.log.Info("measuring the task", fields...)
	return p
}

func rusage(who int) (used syscall.Rusage) {
	_ = syscall.Getrusage(who, &used) // it fails only for a bad argument
	return used
}

func rusageTime(who int) time.Duration {
	used := rusage(who)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func (p *processSampler) close() {
	p.cgroup.Close()
	if p.tree != nil {
		p.tree.Close()
	}
}

func (p *processSampler) sample() *usage.Sample {
	at := time.Since(p.started)
	stats := p.cgroup.Read()
	reserved := p.config.Reservation
	s := &usage.Sample{
		Source:                p.cpuSource,
		CpusLimit:             cmp.Or(stats.Cores, positive[float64](reserved.CPUs)),
		CpusThrottledTimeSecs: stats.ThrottledSecs,
		CpusNrPeriods:         stats.Periods,
		CpusNrThrottled:       stats.ThrottledPeriods,
		MemLimitBytes:         cmp.Or(stats.LimitBytes, positive[uint64](reserved.MemBytes)),
		MemOomKills:           stats.OOMKills,
		Pids:                  stats.PIDs,
		PidsLimit:             stats.PIDsLimit,
		IoReadBytes:           stats.ReadBytes,
		IoWriteBytes:          stats.WriteBytes,
		CpusPressureSecs:      stats.CPUPressureSecs,
		MemPressureSecs:       stats.MemoryPressureSecs,
		IoPressureSecs:        stats.IOPressureSecs,
	}
	if p.memorySource != p.cpuSource {
		s.MemSource = p.memorySource
	}

	tree := p.measureTree()
	if tree != nil {
		s.Processes, s.Threads = new(tree.Processes), new(tree.Threads)
		s.ByProcess = p.byProcess(tree.Shares, at)
		if tree.HasIO {
			s.IoReadBytes, s.IoWriteBytes = new(tree.ReadBytes), new(tree.WriteBytes)
		}
	}

	switch cpu := stats.CPU; {
	case cpu != nil && cpu.Source == p.cpuSource:
		s.CpusUserTimeSecs, s.CpusSystemTimeSecs, s.CpusRate = p.cpuFigures(&p.total, procs.CPU{User: cpu.User, System: cpu.System}.Scale(cpu.Total), at)
	case tree != nil && p.cpuSource == sourceProcfs:
		s.CpusUserTimeSecs, s.CpusSystemTimeSecs, s.CpusRate = p.cpuFigures(&p.total, tree.CPU, at)
	default:
		p.warn("CPU time is unknown: its source cannot be read", zap.String("source", p.cpuSource))
	}

	var cached uint64
	switch memory := stats.Memory; {
	case memory != nil && memory.Source == p.memorySource:
		s.MemRssBytes, s.MemCacheBytes = new(memory.ResidentBytes), new(memory.CacheBytes)
		cached = memory.CacheBytes + memory.KernelBytes
	case tree != nil && p.memorySource == sourceProcfs:
		s.MemRssBytes = new(tree.ResidentBytes)
	default:
		p.warn("memory use is unknown: its source cannot be read", zap.String("source", p.memorySource))
	}
	if s.MemRssBytes != nil {
		p.mu.Lock()
		resident := p.peak.update(*s.MemRssBytes, cached, stats.PeakBytes, p.largestChild)
		p.mu.Unlock()
		s.MemRssPeakBytes = &resident
		s.MemPeakBytes = cmp.Or(stats.PeakBytes, &resident)
	}
	return s
}

// measureTree returns nil if the tree cannot be read.
func (p *processSampler) measureTree() *procs.Usage {
	if p.tree == nil {
		return nil
	}
	p.mu.Lock()
	p.snapshot = append(p.snapshot[:0], p.reaped...)
	p.mu.Unlock()
	tree, err := p.tree.Measure(p.snapshot)
	if err != nil {
		p.warn("a sample of the task's processes failed", zap.Error(err))
	}
	return tree
}

func (p *processSampler) cpuFigures(m *rateMeter, cpu procs.CPU, at time.Duration) (user, system, rate *float64) {
	cores := m.read(cpu, at, min(p.config.ProcessInterval, firstSampleDelay)/2)
	figures := &[...]float64{m.cpu.User.Seconds(), m.cpu.System.Seconds(), cores}
	return &figures[0], &figures[1], &figures[2]
}

// byProcess lists the processes that have started, in the task's order. If
// there are too many, it keeps the running ones, then those that used most CPU.
func (p *processSampler) byProcess(shares []procs.Share, at time.Duration) []*usage.Process {
	var started []int
	for i, share := range shares {
		if share.Processes > 0 || share.CPU.Total() > 0 {
			started = append(started, i)
		}
	}
	if len(started) > maxShares {
		slices.SortStableFunc(started, func(i, j int) int {
			a, b := shares[i], shares[j]
			return cmp.Or(cmp.Compare(min(b.Processes, 1), min(a.Processes, 1)), cmp.Compare(b.CPU.Total(), a.CPU.Total()))
		})
		started = started[:maxShares]
		slices.Sort(started)
	}
	listed := make([]*usage.Process, 0, len(started))
	for i, share := range shares {
		if len(started) == 0 || started[0] != i {
			p.shares[i].skip(share.CPU, at)
			continue
		}
		started = started[1:]
		counts := &[...]uint64{share.ResidentBytes, share.Processes, share.Threads}
		process := &usage.Process{Name: p.config.Processes[i], MemRssBytes: &counts[0], Processes: &counts[1], Threads: &counts[2]}
		process.CpusUserTimeSecs, process.CpusSystemTimeSecs, process.CpusRate = p.cpuFigures(&p.shares[i], share.CPU, at)
		if share.State != 0 {
			process.State = string([]byte{share.State})
		}
		listed = append(listed, process)
	}
	return listed
}

// positive returns a reservation as a figure, or nil if there is none.
func positive[To, From int | int64 | uint64 | float64](reserved From) *To {
	if reserved > 0 {
		return new(To(reserved))
	}
	return nil
}
