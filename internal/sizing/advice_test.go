package sizing

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dewar/dewar/proto/usage"
)

func mebibytes(n uint64) *uint64 { return new(n << 20) }

func TestAdvice(t *testing.T) {
	for name, c := range map[string]struct {
		summary     usage.Summary
		flags, note string
	}{
		"a small task":  {usage.Summary{CpusTimeSecs: new(0.0), MemPeakBytes: mebibytes(6), DiskPeakBytes: mebibytes(0)}, "--cpus 0.1 --mem 32 --disk 8", ""},
		"headroom":      {usage.Summary{MemPeakBytes: mebibytes(100), DiskPeakBytes: mebibytes(1000)}, "--mem 116 --disk 1152", ""},
		"the peak rate": {usage.Summary{WallTimeSecs: 60, CpusTimeSecs: new(30.0), CpusPeakRate: new(1.7)}, "--cpus 1.7", ""},
		"no peak rate":  {usage.Summary{WallTimeSecs: 60, CpusTimeSecs: new(30.0)}, "--cpus 0.5", ""},
		"a brief task after a costly launch": {
			usage.Summary{WallTimeSecs: 0.05, CpusTimeSecs: new(0.5), CpusMeanRate: new(1.0), CpusPeakRate: new(1.0)}, "--cpus 0.1", "",
		},
		"throttled": {
			usage.Summary{WallTimeSecs: 10, CpusTimeSecs: new(5.0), CpusPeakRate: new(0.5), CpusThrottledTimeSecs: new(5.0)}, "--cpus 0.5", "throttled",
		},
		"the executor's share":   {usage.Summary{MemPeakBytes: mebibytes(100), MemExecutorBytes: mebibytes(32)}, "--mem 84", "executor's own"},
		"Thermos's larger share": {usage.Summary{MemPeakBytes: mebibytes(100), MemExecutorBytes: mebibytes(128)}, "--mem 84", "executor's own"},
		"bounded memory":         {usage.Summary{MemPeakBytes: mebibytes(100), MemPeakBoundBytes: mebibytes(200)}, "--mem 232", "only bounded"},
		"no cgroup":              {usage.Summary{MemPeakBytes: mebibytes(100), MemTmpfsUnseen: true}, "--mem 116", "tmpfs"},
		"out of memory": {
			usage.Summary{MemPeakBytes: mebibytes(10), MemReservedBytes: mebibytes(64), MemOomKills: new(uint64(1))}, "--mem 128", "ran out of memory",
		},
		"bounded disk":          {usage.Summary{DiskPeakBytes: mebibytes(100), DiskPeakLowerBound: true}, "--disk 140", "not measured"},
		"disk between readings": {usage.Summary{DiskPeakBytes: mebibytes(10), DiskPeakBoundBytes: mebibytes(100)}, "--disk 116", "between measurements"},
		"idle GPUs":             {usage.Summary{GpusReserved: new(uint64(2)), GpusPeakUtilizationPercent: new(0.0)}, "--gpus 2", "idle"},
	} {
		a := Advise(&c.summary, Ending{Finished: true})
		if notes := strings.Join(a.Notes, "\n"); a.Flags() != c.flags || len(a.Notes) != min(len(c.note), 1) || !strings.Contains(notes, c.note) {
			t.Errorf("%s: %q with the notes %q, want %q with %q", name, a.Flags(), notes, c.flags, c.note)
		}
		if unfinished := Advise(&c.summary, Ending{}); unfinished.Flags() != c.flags || len(unfinished.Notes) != len(a.Notes)+1 {
			t.Errorf("%s, unfinished: %+v", name, unfinished)
		}
	}
}

func TestOnlyAStopLeavesTheNeedForDiskUnknown(t *testing.T) {
	s := &usage.Summary{DiskPeakBytes: mebibytes(60), DiskReservedBytes: mebibytes(50)}
	for ending, want := range map[Ending]string{{OutOfDisk: true}: "--disk 120", {Finished: true}: "--disk 70", {}: "--disk 70"} {
		a := Advise(s, ending)
		if a.Flags() != want || strings.Contains(strings.Join(a.Notes, " "), "outgrew") != ending.OutOfDisk {
			t.Errorf("after %+v: got %+v, want %s", ending, a, want)
		}
		if overran := RunOf(s, ending).Disk.Overran(); overran == ending.OutOfDisk {
			t.Errorf("after %+v: Overran is %v", ending, overran)
		}
	}
}

func TestNoMeasurementGivesNoAdvice(t *testing.T) {
	for _, s := range []*usage.Summary{nil, {WallTimeSecs: 3, MemReservedBytes: mebibytes(64), GpusReserved: new(uint64(1))}} {
		if a := Advise(s, Ending{Finished: true}); a != nil {
			t.Errorf("%+v for %v", a, s)
		}
	}
}

func TestAdviceHoldsThePeakAndLittleMore(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		peak, share := uint64(math.Exp2(20+20*random.Float64())), random.Uint64N(33<<20)
		a := Advise(&usage.Summary{MemPeakBytes: &peak, MemExecutorBytes: &share, DiskPeakBytes: &peak}, Ending{Finished: true})
		for _, limit := range []uint64{a.MemBytes + share, a.DiskBytes} {
			if ratio := float64(limit) / float64(peak); ratio < 1.149 || ratio > 1.2 && peak > 64<<20 {
				t.Fatalf("a peak of %d and a share of %d: %+v", peak, share, a)
			}
		}
	}
}

func TestDamagedFiguresGiveAdviceThatIsJSON(t *testing.T) {
	huge := new(uint64(math.MaxUint64))
	for _, x := range []float64{math.NaN(), math.Inf(1), math.MaxFloat64, -1} {
		a := Advise(&usage.Summary{WallTimeSecs: x, CpusTimeSecs: &x, CpusMeanRate: &x, CpusPeakRate: &x, MemPeakBytes: huge, DiskPeakBytes: huge}, Ending{Finished: true})
		if _, err := json.Marshal(a); err != nil || a.MemBytes < 1<<60 {
			t.Errorf("%+v: %v", a, err)
		}
	}
}
