package monitor

import (
	"runtime"
	"time"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/monitor/internal/procs"
)

// rateMeter turns readings of a CPU counter into a rate.
type rateMeter struct {
	cpu          procs.CPU // never decreases
	last, before reading
}

type reading struct {
	at   time.Duration // since the monitor started, by the monotonic clock
	used time.Duration
}

// read takes a reading and returns the cores used since the last one. If that
// was less than shortest ago, as it can be when a task ends, rounding in the
// counters would look like a spike, so the rate covers the interval before too.
func (m *rateMeter) read(cpu procs.CPU, at, shortest time.Duration) float64 {
	m.cpu = m.cpu.Advance(cpu)
	since := m.last
	if at-since.at < shortest {
		since = m.before
	}
	// The first reading may come from a finer counter, and be ahead of this one.
	m.before, m.last = since, reading{at, max(m.cpu.Total(), m.last.used)}
	if at <= since.at {
		return 0
	}
	return capAtCores(float64(m.last.used-since.used) / float64(at-since.at))
}

// capAtCores limits a rate to the machine's cores: time that is counted late
// seems to have been used faster than it can be.
func capAtCores(rate float64) float64 {
	cores := runtime.NumCPU()
	if rate > float64(cores) {
		// The task may run on cores that the executor may not.
		if fs, err := procfs.NewFS(procRoot); err == nil {
			stat, _ := fs.Stat()
			cores = max(cores, len(stat.CPU))
		}
	}
	return min(rate, float64(cores))
}

// skip takes a reading without computing a rate.
func (m *rateMeter) skip(cpu procs.CPU, at time.Duration) {
	m.cpu = m.cpu.Advance(cpu)
	m.before, m.last = m.last, reading{at, m.cpu.Total()}
}
