package sizing

import (
	"cmp"

	"github.com/dewar/dewar/proto/usage"
)

const (
	// A change below noiseBytes is not growth, and a rise below leastRiseBytes
	// explains nothing.
	noiseBytes, leastRiseBytes = 1 << 20, 8 << 20
	// aftermathSecs is how long samples may go on once the kernel has killed the
	// process that grew.
	aftermathSecs = 1
)

// A Rise is how one part of a task's memory grew.
type Rise struct {
	// Process is empty for memory that no process holds, such as files in tmpfs.
	Process            string
	FromBytes, ToBytes uint64
	// Began is the time of the last sample before the rise, and Ended that of the
	// last in which it went on.
	Began, Ended float64
}

func (r Rise) bytes() uint64 { return r.ToBytes - r.FromBytes }

// Growth finds what was growing when a task's samples ended. The zero value is
// empty, and a copy is independent of its original.
type Growth struct {
	// Neither map changes once it is made. That of fullest is from the sample with
	// the most memory among the last ones.
	latest, fullest snapshot
}

type snapshot struct {
	time  float64
	total uint64
	rises map[string]Rise
}

// Add counts a sample. Samples come oldest first.
func (g *Growth) Add(s *usage.Sample) {
	if s.MemRssBytes == nil {
		return
	}
	next := snapshot{time: s.Timestamp, total: *s.MemRssBytes, rises: map[string]Rise{}}
	unheld := next.total
	for _, p := range s.ByProcess {
		if p.MemRssBytes != nil {
			// A process that is new has grown from nothing since the last sample.
			born := Rise{Process: p.Name, Began: cmp.Or(g.latest.time, s.Timestamp)}
			next.rises[p.Name] = cmp.Or(g.latest.rises[p.Name], born).to(*p.MemRssBytes, s.Timestamp)
			unheld -= min(unheld, *p.MemRssBytes)
		}
	}
	if len(next.rises) == 0 && g.latest.rises != nil {
		return // It does not say who holds the memory.
	}
	// What is unheld at first is Dewar's own.
	next.rises[""] = cmp.Or(g.latest.rises[""], Rise{FromBytes: unheld}).to(unheld, s.Timestamp)
	if g.latest = next; next.total >= g.fullest.total || next.time-g.fullest.time > aftermathSecs {
		g.fullest = next
	}
}

// to returns the rise after another reading.
func (r Rise) to(bytes uint64, now float64) Rise {
	switch {
	case bytes < r.FromBytes+noiseBytes:
		r.FromBytes, r.ToBytes, r.Began, r.Ended = min(r.FromBytes, bytes), bytes, now, now
	case bytes >= r.ToBytes+noiseBytes:
		r.ToBytes, r.Ended = bytes, now
	default:
		r.ToBytes = min(r.ToBytes, bytes)
	}
	return r
}

// Cause returns the rise that best explains why memory ran out: of those that
// make up a tenth of the whole, the one that went on last, and then the largest.
func (g *Growth) Cause() (cause Rise, found bool) {
	for _, r := range g.fullest.rises {
		if r.bytes() < max(leastRiseBytes, g.fullest.total/10) {
			continue
		}
		if !found || cmp.Or(cmp.Compare(r.Ended, cause.Ended), cmp.Compare(r.bytes(), cause.bytes()), cmp.Compare(r.Process, cause.Process)) > 0 {
			cause, found = r, true
		}
	}
	return cause, found
}
