package sizing

import (
	"slices"
	"testing"

	"github.com/dewar/dewar/proto/usage"
)

func TestGrowthNamesTheCause(t *testing.T) {
	// A reading is a time, and then in MiB the total and the shares of a and b.
	type reading struct {
		time        float64
		total, a, b uint64
	}
	for name, test := range map[string]struct {
		readings []reading
		want     Rise
	}{
		"a leak beside something large": {
			[]reading{{1, 9, 2, 2}, {2, 207, 200, 2}, {3, 235, 200, 30}, {4, 265, 200, 60}}, Rise{"b", 0, 60 << 20, 0.5, 4},
		},
		"a rise with a fall in it": {
			[]reading{{1, 55, 50, 0}, {5, 15, 10, 0}, {9, 15, 10, 0}, {10, 95, 90, 0}}, Rise{"a", 0, 90 << 20, 0.5, 10},
		},
		"a sample after the kill": {
			[]reading{{1, 5, 0, 0}, {2, 96, 90, 1}, {2.1, 6, 0, 1}}, Rise{"a", 0, 90 << 20, 1, 2},
		},
		"tmpfs":                  {[]reading{{1, 6, 1, 0}, {2, 6, 1, 0}, {3, 90, 1, 0}}, Rise{"", 5 << 20, 89 << 20, 2, 3}},
		"one that ended earlier": {[]reading{{1, 85, 80, 0}, {6, 7, 0, 2}}, Rise{}},
		"a large one that stood still, and then a jump between samples": {
			[]reading{{1, 9, 2, 2}, {2, 207, 200, 2}, {7, 207, 200, 2}}, Rise{},
		},
		"one that stood still at the limit": {
			[]reading{{1, 9, 2, 2}, {2, 297, 290, 2}, {7, 297, 290, 2}}, Rise{"a", 0, 290 << 20, 0.5, 2},
		},
		"a slow leak": {
			[]reading{{1, 9, 2, 0}, {3000, 105, 100, 0}, {3030, 105, 100, 0}}, Rise{"a", 0, 100 << 20, 0.5, 3000},
		},
		"nothing seen": {[]reading{{1, 20, 1, 0}}, Rise{}},
	} {
		var g Growth
		g.Add(&usage.Sample{Timestamp: 0.5, DiskUsedBytes: new(uint64(1))})
		for _, r := range test.readings {
			s := &usage.Sample{Timestamp: r.time, MemRssBytes: new(r.total << 20), MemLimitBytes: new(uint64(300 << 20))}
			for process, share := range map[string]uint64{"a": r.a, "b": r.b} {
				if share > 0 {
					s.ByProcess = append(s.ByProcess, &usage.Process{Name: process, MemRssBytes: new(share << 20)})
				}
			}
			g.Add(s)
			g.Add(&usage.Sample{Timestamp: r.time, DiskUsedBytes: new(uint64(1))})
		}
		if got, found := g.Cause(); got != test.want || found != (test.want != Rise{}) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestClimb(t *testing.T) {
	// Samples are 2 s apart, from 2 on. Sizes are in MiB.
	for name, test := range map[string]struct {
		totals []uint64
		want   []Step
	}{
		"none":                     {nil, nil},
		"steady":                   {[]uint64{50, 55, 60, 65, 70, 75, 80}, []Step{{2, 50}, {6, 60}, {12, 75}, {14, 80}}},
		"a plateau and a jump":     {[]uint64{50, 51, 50, 50, 200}, []Step{{8, 50}, {10, 200}}},
		"an earlier, higher spike": {[]uint64{10, 300, 20, 90}, []Step{{2, 10}, {6, 20}, {8, 90}}},
	} {
		var g Growth
		for i, total := range test.totals {
			before, climb := g, g.Climb()
			g.Add(&usage.Sample{Timestamp: float64(2 + 2*i), MemRssBytes: new(total << 20), ByProcess: []*usage.Process{{MemRssBytes: new(total)}}})
			if !slices.Equal(before.Climb(), climb) {
				t.Errorf("%s: sample %d changed a copy", name, i)
			}
		}
		got := g.Climb()
		for i := range got {
			got[i].Bytes >>= 20
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
