package sizing

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The constants of AdviseRuns were chosen on the seeds below heldOutSeeds. The
// benchmark uses only those from there on.
const heldOutSeeds = 2_000_000

// A kind of job gives the memory that its run number i needs, as a multiple of its
// usual need and before noise.
type kind struct {
	name string
	// The noise is log-normal, with a sigma between these.
	leastNoise, mostNoise float64
	shape                 func(rng *rand.Rand, runs int) func(i int) float64
}

func between(rng *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, rng.Float64())
}

func flat(*rand.Rand, int) func(int) float64 { return func(int) float64 { return 1 } }

var kinds = []kind{
	{"steady", 0.005, 0.05, flat},
	{"noisy", 0.05, 0.3, flat},
	{"growing", 0.005, 0.1, func(rng *rand.Rand, runs int) func(int) float64 {
		total, linear := between(rng, 1.3, 5), rng.IntN(2) == 0
		return func(i int) float64 {
			if linear {
				return 1 + (total-1)*float64(i)/float64(runs)
			}
			return math.Pow(total, float64(i)/float64(runs))
		}
	}},
	{"shrinking", 0.005, 0.1, func(rng *rand.Rand, runs int) func(int) float64 {
		total := between(rng, 1.3, 3)
		return func(i int) float64 { return math.Pow(total, -float64(i)/float64(runs)) }
	}},
	{"releases", 0.005, 0.1, func(rng *rand.Rand, _ int) func(int) float64 {
		level, every := 1.0, between(rng, 20, 100)
		return func(int) float64 {
			if rng.Float64() < 1/every {
				level *= between(rng, 0.55, 1.8)
			}
			return level
		}
	}},
	{"drifting", 0.005, 0.1, func(rng *rand.Rand, _ int) func(int) float64 {
		level, step := 1.0, between(rng, 0.005, 0.05)
		return func(int) float64 {
			level *= math.Exp(step * rng.NormFloat64())
			return level
		}
	}},
	{"cyclic", 0.005, 0.1, func(rng *rand.Rand, _ int) func(int) float64 {
		period, swing, phase := []float64{7, 24, 168}[rng.IntN(3)], between(rng, 0.1, 0.4), 2*math.Pi*rng.Float64()
		return func(i int) float64 { return 1 + swing*math.Sin(phase+2*math.Pi*float64(i)/period) }
	}},
	{"spiky", 0.005, 0.1, func(rng *rand.Rand, _ int) func(int) float64 {
		chance, height := between(rng, 0.01, 0.2), between(rng, 1.3, 3)
		return func(int) float64 {
			if rng.Float64() < chance {
				return height
			}
			return 1
		}
	}},
}

// An attempt is a run that has yet to meet its limit.
type attempt struct {
	need float64
	// fails is set if it gives up early, for a reason of its own.
	fails bool
}

func (k kind) history(seed uint64) []attempt {
	rng := rand.New(rand.NewPCG(seed, 0))
	attempts := make([]attempt, int(between(rng, 20, 300)))
	usual, noise, failing := between(rng, 256, 16384)*mib, between(rng, k.leastNoise, k.mostNoise), 0.1*rng.Float64()
	shape := k.shape(rng, len(attempts))
	for i := range attempts {
		attempts[i].need = usual * shape(i) * math.Exp(noise*rng.NormFloat64())
		if i > 0 && rng.Float64() < failing {
			attempts[i] = attempt{attempts[i].need * rng.Float64(), true}
		}
	}
	return attempts
}

// A rule gives the memory limit for the next run. No rule sees what a run that was
// cut short would have needed.
type rule struct {
	name  string
	limit func([]Run) float64
}

var rules = []rule{
	{"dewar", func(runs []Run) float64 { return float64(AdviseRuns(runs).MemBytes) }},
	{"vpa", func(runs []Run) float64 { return vpa(runs, false) }},
	{"vpa-recent", func(runs []Run) float64 { return vpa(runs[max(0, len(runs)-windowRuns):], true) }},
}

// vpa is the 90th percentile of the peaks plus 15%. With bump, a run that was cut
// short counts as 20% or 100 MiB more, as it does in Kubernetes's recommender.
// That also lets old peaks fade, for which vpa-recent keeps as many runs as Dewar does.
func vpa(runs []Run, bump bool) float64 {
	peaks := make([]float64, len(runs))
	for i, r := range runs {
		if peaks[i] = r.Mem.Peak; bump && r.Mem.CutShort {
			peaks[i] = max(1.2*peaks[i], peaks[i]+100*mib)
		}
	}
	slices.Sort(peaks)
	return 1.15 * Percentile(peaks, 90)
}

// score adds up jobs, each of which weighs the same.
type score struct{ jobs, unused, overruns float64 }

func (s *score) add(other score) {
	s.jobs, s.unused, s.overruns = s.jobs+other.jobs, s.unused+other.unused, s.overruns+other.overruns
}

func (s score) unusedPercent() float64  { return 100 * s.unused / s.jobs }
func (s score) overrunPercent() float64 { return 100 * s.overruns / s.jobs }

// replay gives the first run all that it needs, and each other run what the rule
// advises from those before it. A run that is cut short counts as using all it had.
func replay(attempts []attempt, r rule) score {
	var runs []Run
	var reserved, used, overruns float64
	for i, a := range attempts {
		limit := 4 * a.need
		if i > 0 {
			limit = r.limit(runs)
			reserved, used = reserved+limit, used+min(a.need, limit)
		}
		peak, cutShort := min(a.need, limit), a.need > limit
		if cutShort {
			overruns++
		}
		runs = append(runs, Run{Finished: !a.fails && !cutShort, Mem: Use{Reserved: limit, Peak: peak, Need: peak, Measured: true, CutShort: cutShort}})
	}
	return score{1, 1 - used/reserved, overruns / float64(len(attempts)-1)}
}

func replayKinds(kinds []kind, r rule, firstSeed, jobs uint64) (total score) {
	for _, k := range kinds {
		for seed := firstSeed; seed < firstSeed+jobs; seed++ {
			total.add(replay(k.history(seed), r))
		}
	}
	return total
}

func BenchmarkReplayedJobs(b *testing.B) {
	report := func(name string, kinds []kind) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, r := range rules {
					s := replayKinds(kinds, r, heldOutSeeds, 250)
					b.ReportMetric(s.unusedPercent(), fmt.Sprintf("%s-unused-%%", r.name))
					b.ReportMetric(s.overrunPercent(), fmt.Sprintf("%s-overruns-%%", r.name))
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
	for _, k := range kinds {
		report(k.name, []kind{k})
	}
	report("all", kinds)
}

func TestAdviceOverManyRunsBeatsTheVPARule(t *testing.T) {
	ours, theirs := replayKinds(kinds, rules[0], 1, 30), replayKinds(kinds, rules[1], 1, 30)
	if ours.unused >= theirs.unused || ours.overruns >= theirs.overruns {
		t.Errorf("%.1f%% unused and %.1f%% overruns, against the rule's %.1f%% and %.1f%%",
			ours.unusedPercent(), ours.overrunPercent(), theirs.unusedPercent(), theirs.overrunPercent())
	}
}
