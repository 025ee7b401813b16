package monitor

import (
	"context"
	"sync"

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
}

// Directory is a part of the working directory. The task chose its Path.
type Directory struct {
	Path  string
	Bytes int64
}

func (m *Monitor) diskCollector() func(context.Context) {
	holders := &holders{warn: m.warn}
	collector := disk.New(disk.Config{
		Dir:        m.config.WorkDir,
		Volumes:    m.config.Volumes,
		LimitBytes: m.config.Reservation.DiskBytes,
		Interval:   m.config.DiskInterval,
		Origin:     m.origin(),
		CPUBudget:  m.config.DiskCPUBudget,
		PIDs:       holders.pids,
		Log:        m.log,
	})
	return func(ctx context.Context) {
		defer holders.close()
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
		if reading, ok := collector.Last(ctx); ok {
			overrun := m.publishDisk(reading)
			m.mu.Lock()
			m.lastOverrun = overrun
			m.mu.Unlock()
		}
	}
}

// publishDisk returns the overrun, if the reading is one.
func (m *Monitor) publishDisk(reading disk.Reading) *Overrun {
	reserved := m.config.Reservation.DiskBytes
	m.publish(usage.CollectorDisk, m.config.DiskInterval, &usage.Sample{
		DiskUsedBytes:  new(uint64(reading.UsedBytes)),
		DiskLimitBytes: positive[uint64](reserved),
		DiskMethod:     reading.Method,
		DiskLowerBound: reading.LowerBound,
	})
	if reserved > 0 && reading.UsedBytes > reserved-reserved/10 {
		m.warn("disk use has passed 90% of the reservation; above 100% the task is stopped",
			zap.String("used", units.Bytes(reading.UsedBytes)), zap.String("reserved", units.Bytes(reserved)))
	}
	if !reading.Overrun {
		return nil
	}
	overrun := &Overrun{Reserved: reserved, Used: reading.UsedBytes}
	for _, directory := range reading.Largest {
		overrun.Largest = append(overrun.Largest, Directory{directory.Path, directory.Bytes})
	}
	return overrun
}

// holders lists the processes that may hold the task's files open. It has a
// tree of its own, so that it needs no process collector and waits for none.
type holders struct {
	warn func(string, ...zap.Field)
	mu   sync.Mutex
	tree *procs.Tree
}

func (h *holders) pids() (pids []int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	if h.tree == nil {
		h.tree, err = procs.Open(procRoot, 0)
	}
	if err == nil {
		pids, err = h.tree.Descendants()
	}
	if err != nil {
		h.warn("the task's processes cannot be listed: files that they deleted but hold open may not be counted", zap.Error(err))
	}
	return pids
}

func (h *holders) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tree != nil {
		h.tree.Close()
		h.tree = nil
	}
}
