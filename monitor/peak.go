package monitor

import (
	"os"
	"time"

	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/procs"
)

// memoryReading is the task's memory at one moment, in bytes.
type memoryReading struct {
	at       time.Duration // since the monitor started
	resident uint64
	// cache is what the kernel can drop, and pinned the kernel's own memory that it
	// cannot. With resident they make up what a limit counts.
	cache, pinned uint64
	faulted       uint64 // the total that page faults have brought in
	highWater     uint64 // of the charge; zero if unknown
	limit         uint64 // the hard limit, else the reservation, else zero
	oomKills      uint64
}

func (r memoryReading) charge() uint64 { return r.resident + r.cache + r.pinned }

// groupReading converts stats that have Memory, for a task of so many threads.
func groupReading(stats cgroup.Stats, threads uint64) memoryReading {
	m := stats.Memory
	r := memoryReading{resident: m.ResidentBytes, faulted: m.FaultedBytes, highWater: orZero(stats.PeakBytes), oomKills: orZero(stats.OOMKills)}
	r.pinned = m.KernelBytes - m.InodeBytes
	if m.Source == cgroup.V1 {
		// Version 1 does not tell cached inodes apart. This is generous for a
		// process's stack, for the page tables, and for pipes and sockets.
		r.pinned = min(r.pinned, max(threads, orZero(stats.PIDs))*(128<<10)+r.resident/256+m.BufferBytes)
	}
	r.cache = m.CacheBytes + m.KernelBytes - r.pinned
	return r
}

func treeReading(tree *procs.Usage) memoryReading {
	return memoryReading{resident: tree.ResidentBytes, faulted: tree.Faults * uint64(os.Getpagesize())}
}

// memoryPeak follows the most resident memory that a task has held, which no
// counter gives: readings miss short peaks, a cgroup's high-water mark includes
// cache, and that of rusage is of one process and includes the files it maps.
type memoryPeak struct {
	known uint64 // the task has held this much
	bound uint64 // and has needed no more than this, the kernel's memory included
}

// add accounts for the time between two readings.
func (p *memoryPeak) add(before, now memoryReading) {
	p.known = max(p.known, now.resident)
	p.bound = max(p.bound, p.known, now.resident+now.pinned)

	// Memory grows by page faults, but for files in tmpfs. Only v2 tells which faults
	// brought in a huge page.
	reachable := before.resident + minus(now.faulted, before.faulted)
	if now.highWater == 0 {
		// Nothing caps this figure, which is far too high for a task that keeps
		// freeing what it allocates. So it is used only if the readings were sparse.
		if now.at-before.at > 3*activePeriod {
			p.bound = max(p.bound, reachable)
		}
		return
	}
	p.bound = max(p.bound, min(reachable+now.pinned, minus(now.highWater, min(before.cache, now.cache))))
	if now.oomKills > before.oomKills && nearLimit(now.highWater, now.limit) {
		// The kernel drops what cache it can before it kills, and the victim's memory is gone.
		p.known = max(p.known, minus(min(now.highWater, now.limit), now.cache+now.pinned))
	}
	if now.highWater > before.highWater {
		notCache := minus(now.highWater, max(before.cache, now.cache))
		p.known = max(p.known, min(reachable, minus(notCache, now.pinned)))
		// If cache fell, the mark was set by a file that grew and was then deleted.
		if minus(before.cache, now.cache) < moveBytes {
			p.bound = max(p.bound, notCache)
		}
	}
}

// figures returns the peak, and its bound if that is notably higher. largestChild
// is the highest peak that rusage has given for one process.
func (p *memoryPeak) figures(last memoryReading, largestChild uint64) (peak uint64, bound *uint64) {
	if last.highWater > 0 {
		largestChild = min(largestChild, minus(p.bound, last.pinned))
	}
	peak = max(p.known, largestChild)
	if p.bound > peak+max(moveBytes, peak/32) {
		bound = new(p.bound)
	}
	return peak, bound
}

// minus stops at zero.
func minus(a, b uint64) uint64 { return a - min(a, b) }

func orZero(figure *uint64) uint64 {
	if figure == nil {
		return 0
	}
	return *figure
}
