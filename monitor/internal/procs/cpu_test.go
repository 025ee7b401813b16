package procs

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAdvanceNeverGoesBackwards(t *testing.T) {
	cpu := rapid.Custom(func(t *rapid.T) CPU {
		return CPU{time.Duration(rapid.Int64Range(0, 1e17).Draw(t, "user")), time.Duration(rapid.Int64Range(0, 1e17).Draw(t, "system"))}
	})
	for seed := range 2000 {
		c, next := cpu.Example(2*seed), cpu.Example(2*seed+1)
		if got := c.Advance(next); got.User < c.User || got.System < c.System || got.Total() != max(c.Total(), next.Total()) {
			t.Fatalf("%v then %v gives %v", c, next, got)
		}
	}
}

func TestChildReapedBetweenTwoReads(t *testing.T) {
	parent, child := &process{cpu: CPU{User: 1}}, &process{cpu: CPU{User: 100}}
	var l cpuAccount
	step := func(want time.Duration, live ...*process) {
		t.Helper()
		for _, p := range live {
			l.count(p)
		}
		if got := l.endWalk(CPU{}).Total(); got != want {
			t.Errorf("total %d, want %d", got, want)
		}
	}
	step(101, parent, child)

	// The parent was read before it reaped, and the child after.
	parent.cpu.User = 3
	l.countExited(child, false)
	step(103, parent)

	parent.stat.reaped.User = 105
	step(108, parent)
}

func FuzzParseStat(f *testing.F) {
	f.Add([]byte("12 (a) b (c) S 1 12 12 0 -1 4194368 5 6 0 0 7 8 9 10 20 0 1 0 99 4096 3 18446744073709551615 1 1 140 0 0 0 0 65536 0 0\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, name, ok := parseStat(text); !ok && (s != stat{} || name != nil) {
			t.Errorf("figures from a refused file: %+v", s)
		}
	})
}
