package monitor

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/text/units"
	"github.com/dewar/dewar/monitor/internal/disk"
	"github.com/dewar/dewar/monitor/internal/procs"
	"github.com/dewar/dewar/proto/usage"
)

// Overrun is disk use above the reservation, in bytes.
type Overrun struct {
	Reserved, Used int64
	// Largest is the directories that hold the most, largest first.
	Largest []Directory
	// LargestFiles is the files that hold the most, largest first. The path of
	// one that is deleted but still open ends in " (deleted)".
	LargestFiles []File
}

// File is a file in the working directory. The task chose its Path.
type File struct {
	Path  string
	Bytes int64
}

// Directory is a part of the working directory. The task chose its Path.
type Directory struct {
	Path  string
	Bytes int64
}

func (m *Monitor) diskCollector() func(context.Context) {
	lister := &pidLister{warn: m.warn}
	var sandbox string
	if rel, err := filepath.Rel(m.config.Sandbox, m.config.WorkDir); err == nil && rel != "." && filepath.IsLocal(rel) {
		sandbox = m.config.Sandbox
	}
	collector := disk.New(disk.Config{
		Dir:         m.config.WorkDir,
		Sandbox:     sandbox,
		Volumes:     m.config.Volumes,
		LimitBytes:  m.config.Reservation.DiskBytes,
		OverrunOnce: m.config.WarnOfOverrun,
		Interval:    m.config.DiskInterval,
		Origin:      m.origin(),
		CPUBudget:   m.config.DiskCPUBudget,
		PIDs:        lister.pids,
		Log:         m.log,
	})
	return func(ctx context.Context) {
		defer lister.close()
		defer collector.Close()
		collector.Run(ctx, func(reading disk.Reading) {
			if overrun := m.publishDisk(reading); overrun != nil {
				select {
				case m.overrun <- *overrun:
				default: // the last one has not been taken yet
				}
			}
		})

		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWalk)
		defer cancel()
		var overrun *Overrun
		reading, ok := collector.Last(ctx)
		if ok {
			overrun = m.publishDisk(reading)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.lastOverrun = overrun
		if !ok && m.latest.Disk != nil { // the peak may have risen since the last record
			peak := collector.Peak()
			peak.LowerBound = true
			m.tally.Add(withDiskPeak(&usage.Sample{Timestamp: timestamp(time.Now())}, peak))
		}
	}
}

// withDiskPeak leaves out a bound that is within 1% and 1 MiB of the peak.
func withDiskPeak(s *usage.Sample, peak disk.Peak) *usage.Sample {
	s.DiskPeakBytes, s.DiskPeakLowerBound = new(uint64(peak.Bytes)), peak.LowerBound
	if peak.UnmeasuredBytes > peak.Bytes+peak.Bytes/100+1<<20 {
		s.DiskPeakBoundBytes = new(uint64(peak.UnmeasuredBytes))
	}
	return s
}

// publishDisk returns the overrun, if the reading is one that should stop the task.
func (m *Monitor) publishDisk(reading disk.Reading) *Overrun {
	reserved := m.config.Reservation.DiskBytes
	sample := &usage.Sample{
		DiskUsedBytes:  new(uint64(reading.UsedBytes)),
		DiskLimitBytes: positive[uint64](reserved),
		DiskMethod:     reading.Method,
		DiskLowerBound: reading.LowerBound,

		DiskSampleCpuSecs:      new(reading.CPU.Seconds()),
		DiskSampleDurationSecs: new(reading.Duration.Seconds()),
	}
	if reading.RestBytes != nil {
		sample.DiskRestBytes = new(uint64(*reading.RestBytes))
	}
	m.publish(usage.CollectorDisk, m.config.DiskInterval, withDiskPeak(sample, reading.Peak))
	if reserved > 0 && reading.UsedBytes <= reserved && reading.SandboxBytes() > reserved {
		m.warn("the whole sandbox holds more than the disk reservation; Dewar counts only the working directory, "+
			"but a Mesos agent that enforces disk counts it all",
			zap.String("sandbox", units.Bytes(reading.SandboxBytes())), zap.String("working_directory", units.Bytes(reading.UsedBytes)),
			zap.String("reserved", units.Bytes(reserved)))
	}
	if m.config.WarnOfOverrun {
		if reading.Overrun {
			m.warnOfOverrun(reading)
		}
		return nil
	}
	if reserved > 0 && reading.UsedBytes > reserved-reserved/10 {
		m.warn("disk use has passed 90% of the reservation; above 100% the task is stopped",
			zap.String("used", units.Bytes(reading.UsedBytes)), zap.String("reserved", units.Bytes(reserved)))
	}
	if !reading.Overrun {
		return nil
	}
	overrun := &Overrun{Reserved: reserved, Used: reading.UsedBytes}
	for _, directory := range reading.Largest {
		overrun.Largest = append(overrun.Largest, Directory(directory))
	}
	for _, file := range reading.LargestFiles {
		overrun.LargestFiles = append(overrun.LargestFiles, File(file))
	}
	return overrun
}

func (m *Monitor) warnOfOverrun(reading disk.Reading) {
	fields := []zap.Field{zap.String("used", units.Bytes(reading.UsedBytes)), zap.String("reserved", units.Bytes(m.config.Reservation.DiskBytes))}
	addLargest := func(key string, places []disk.Place) {
		if len(places) > 0 {
			fields = append(fields, zap.String(key, places[0].Path), zap.String(key+"_size", units.Bytes(places[0].Bytes)))
		}
	}
	addLargest("largest_file", reading.LargestFiles)
	addLargest("largest_directory", reading.Largest)
	m.warn("disk use is over the reservation; --disk-overrun stop would have stopped the task", fields...)
}

// pidLister lists the task's processes. It has a tree of its own, so that it
// needs no process collector and waits for none. It runs at each poll of a busy
// task, where proctree would cost twenty times as much.
type pidLister struct {
	warn func(string, ...zap.Field)
	mu   sync.Mutex
	tree *procs.Tree
}

func (l *pidLister) pids() (pids []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if l.tree == nil {
		l.tree, err = procs.Open(procRoot, 0)
	}
	if err == nil {
		pids, err = l.tree.Descendants()
	}
	if err != nil {
		l.warn("the task's processes cannot be listed: files that they deleted but hold open may not be counted", zap.Error(err))
	}
	return pids
}

func (l *pidLister) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tree != nil {
		l.tree.Close()
		l.tree = nil
	}
}
