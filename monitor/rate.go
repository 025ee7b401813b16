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

func (r reading) rateSince(earlier reading) float64 {
	if r.at <= earlier.at {
		return 0
	}
	return capAtCores(float64(max(r.used-earlier.used, 0)) / float64(r.at-earlier.at))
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
	return m.last.rateSince(since)
}

// peek is read for a sample that is out of turn: the interval goes on. There is no
// rate while the task is younger than shortest.
func (m *rateMeter) peek(cpu procs.CPU, at, shortest time.Duration) (cores float64, ok bool) {
	m.cpu = m.cpu.Advance(cpu)
	ahead := *m
	return ahead.read(cpu, at, shortest), at >= shortest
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

// skip starts the next interval without computing a rate.
func (m *rateMeter) skip(at time.Duration) {
	m.before, m.last = m.last, reading{at, m.cpu.Total()}
}
