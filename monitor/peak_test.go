package monitor

import (
	"testing"
	"time"
)

func TestPeakBetweenTwoReadings(t *testing.T) {
	// In MiB. The task holds 10 at both readings, which are a second apart.
	for name, c := range map[string]struct {
		cache, highWater [2]uint64
		faulted, child   uint64
		kills            uint64
		peak, bound      uint64
	}{
		"nothing happened":             {highWater: [2]uint64{10, 10}, peak: 10},
		"a burst sets the mark":        {highWater: [2]uint64{10, 210}, faulted: 200, peak: 210},
		"memory is reused":             {highWater: [2]uint64{10, 30}, faulted: 5000, peak: 30},
		"a file is written":            {cache: [2]uint64{0, 500}, highWater: [2]uint64{10, 510}, peak: 10},
		"a file grows and is deleted":  {cache: [2]uint64{300, 0}, highWater: [2]uint64{310, 510}, peak: 10},
		"a burst below an old mark":    {highWater: [2]uint64{700, 700}, faulted: 200, peak: 10, bound: 210},
		"of one process":               {highWater: [2]uint64{700, 700}, faulted: 200, child: 205, peak: 205},
		"a burst displaces full cache": {cache: [2]uint64{590, 190}, highWater: [2]uint64{600, 600}, faulted: 900, peak: 10, bound: 410},
		"it runs out of memory":        {cache: [2]uint64{590, 0}, highWater: [2]uint64{600, 600}, faulted: 900, kills: 1, peak: 600},
		"a process maps a large file":  {cache: [2]uint64{0, 500}, highWater: [2]uint64{10, 510}, child: 505, peak: 10},
		"a burst without a cgroup":     {faulted: 200, child: 50, peak: 50, bound: 210},
	} {
		before := memoryReading{resident: 10 * mib, cache: c.cache[0] * mib, highWater: c.highWater[0] * mib}
		now := memoryReading{at: time.Second, resident: 10 * mib, cache: c.cache[1] * mib, highWater: c.highWater[1] * mib, faulted: c.faulted * mib}
		now.oomKills, now.limit = c.kills, 600*mib
		var p memoryPeak
		p.add(before, now)
		peak, bound := p.figures(now, c.child*mib)
		if peak != c.peak*mib || orZero(bound) != c.bound*mib {
			t.Errorf("%s: %d MiB, at most %d; want %d and %d", name, peak/mib, orZero(bound)/mib, c.peak, c.bound)
		}
	}
}
