package sizing

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dewar/dewar/proto/usage"
)

func TestOneRunGetsTheFiguresOfAdvise(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	size := func() *uint64 {
		if rng.IntN(4) == 0 {
			return nil
		}
		return new(rng.Uint64N(4096 * mib))
	}
	for range 2000 {
		s := &usage.Summary{
			WallTimeSecs: 100 * rng.Float64(), CpusTimeSecs: new(10 * rng.Float64()), CpusPeakRate: new(8 * rng.Float64()),
			MemPeakBytes: new(rng.Uint64N(4096 * mib)), MemPeakBoundBytes: size(), MemReservedBytes: size(), MemExecutorBytes: size(),
			MemOomKills: new(rng.Uint64N(2)), DiskPeakBytes: size(), DiskPeakBoundBytes: size(), DiskReservedBytes: size(),
			DiskPeakLowerBound: rng.IntN(2) == 0, GpusReserved: new(rng.Uint64N(2)),
		}
		ending := []Ending{{}, {Finished: true}, {OutOfDisk: true}}[rng.IntN(3)]
		if got, want := AdviseRuns([]Run{RunOf(s, ending)}).Flags(), Advise(s, ending).Flags(); got != want {
			t.Fatalf("got %s, want %s, for %v", got, want, s)
		}
	}
}

func finishedAt(reservedMiB float64, needsMiB ...float64) (runs []Run) {
	for _, need := range needsMiB {
		runs = append(runs, Run{Finished: true, Mem: Use{Reserved: reservedMiB * mib, Peak: need * mib, Need: need * mib, Measured: true}})
	}
	return runs
}

func unfinished(runs []Run) []Run {
	for i := range runs {
		runs[i].Finished = false
	}
	return runs
}

func TestAdviseRuns(t *testing.T) {
	steady := func(n int, need float64) []Run { return finishedAt(2000, slices.Repeat([]float64{need}, n)...) }
	// Nothing need be measured of a run that the kernel killed at once.
	killed := []Run{{Mem: Use{Reserved: 2000 * mib, CutShort: true}}}
	for name, c := range map[string]struct {
		runs              []Run
		leastMiB, mostMiB uint64
		note              string
	}{
		"few runs":                         {steady(2, 1000), 1100, 1150, "only 2 finished runs"},
		"many runs need less headroom":     {steady(100, 1000), 1030, 1080, ""},
		"growth":                           {finishedAt(2000, 1000, 1100, 1210, 1331, 1464, 1611), 1949, 2200, "grows by 10.0% a run"},
		"the executor's share":             {[]Run{{Finished: true, Mem: steady(1, 80)[0].Mem, ExecutorBytes: 32 * mib}}, 60, 60, "executor's own"},
		"one step up is no growth":         {slices.Concat(steady(15, 500), steady(15, 1000)), 1030, 1080, ""},
		"a recent spike counts":            {slices.Concat(steady(20, 500), steady(1, 1000), steady(20, 500)), 1030, 1080, ""},
		"an old spike is told of":          {slices.Concat(steady(1, 1000), steady(40, 500)), 515, 540, "more memory than this 41 runs ago"},
		"a job that has shrunk":            {slices.Concat(steady(30, 1000), steady(12, 500)), 515, 550, "13 runs ago"},
		"a short lull":                     {slices.Concat(steady(30, 1000), steady(5, 500)), 1030, 1080, ""},
		"early failures teach nothing":     {slices.Concat(steady(10, 1000), unfinished(steady(500, 10))), 1030, 1100, ""},
		"a failure's peak counts":          {slices.Concat(steady(10, 500), unfinished(steady(1, 1000))), 1030, 1100, ""},
		"a service keeps its headroom":     {unfinished(steady(50, 1000)), 1150, 1190, "No measured run has finished"},
		"cut short":                        {slices.Concat(steady(10, 1000), killed), 4000, 4100, "out of memory in 1 of its last 11 runs"},
		"cut short, and the limit is kept": {slices.Concat(killed, steady(10, 1000)), 4000, 4100, "out of memory"},
		"cut short, and given more":        {slices.Concat(killed, finishedAt(4000, 2100, 2100, 2100, 2100, 2100)), 2200, 2400, "out of memory"},
	} {
		a := AdviseRuns(c.runs)
		notes := strings.Join(a.Notes, " ")
		if got := a.MemBytes / mib; got < c.leastMiB || got > c.mostMiB || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: got %d MiB and %q, want %d to %d and %q", name, got, notes, c.leastMiB, c.mostMiB, c.note)
		}
		if a.CPUs != 0 || a.DiskBytes != 0 {
			t.Errorf("%s: advice on what was not measured: %s", name, a.Flags())
		}
	}
	if a := AdviseRuns([]Run{{Finished: true, Mem: Use{Reserved: mib}}}); a != nil {
		t.Errorf("advice without a measurement: %v", a)
	}
}

func TestCPUAdviceLeavesOutRarePeaks(t *testing.T) {
	runs := slices.Repeat([]Run{{Finished: true, CPUs: Use{Need: 0.45, Measured: true}}}, 30)
	runs[20].CPUs.Need = 8
	if a := AdviseRuns(runs); a.CPUs != 0.5 {
		t.Errorf("got %v CPUs, want 0.5", a.CPUs)
	}
}
