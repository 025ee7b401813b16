package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// These were chosen by the replay in replay_test.go.
const (
	// windowRuns is how many whole runs the advice looks back over.
	windowRuns = 30
	// runsAhead is the most runs of growth that it allows for.
	runsAhead = 3
	// leastHeadroom is what headroom approaches for a job whose runs are all alike.
	leastHeadroom = 1.03
	// headroomPerOverrun is added to a limit that has since been raised, for each
	// run that was cut short.
	headroomPerOverrun = 0.1
)

// A window is the runs that the advice on one resource rests on, oldest first.
type window struct {
	of   Resource
	runs []*Run
	// whole counts those of them that show all that the job needs. The others only
	// show that it can need so much, and so cannot push a whole one out of the window.
	whole int
	// unfinished is set if no run has finished, as none of a service's does. Those
	// that were not cut short then count as whole.
	unfinished bool
	trend
}

func (w *window) isWhole(r *Run) bool {
	use := w.of(r)
	return use.Measured && !use.CutShort && (r.Finished || w.unfinished)
}

func windowOf(runs []Run, of Resource) window {
	w := window{of: of, unfinished: true, runs: make([]*Run, 0, min(len(runs), windowRuns))}
	for i := len(runs) - 1; i >= 0 && w.unfinished; i-- {
		w.unfinished = !runs[i].Finished || !of(&runs[i]).Measured
	}
	for i := len(runs) - 1; i >= 0 && w.whole < windowRuns; i-- {
		if r := &runs[i]; of(r).Measured || of(r).CutShort && of(r).Reserved > 0 {
			if w.runs = append(w.runs, r); w.isWhole(r) {
				w.whole++
			}
		}
	}
	slices.Reverse(w.runs)

	var needs [windowRuns]float64
	var places [windowRuns]int
	n := 0
	for i, r := range w.runs {
		if w.isWhole(r) {
			needs[n], places[n] = of(r).Need, i
			n++
		}
	}
	first := shrunkAt(needs[:n])
	if first > 0 {
		w.runs, w.whole = w.runs[places[first-1]+1:], n-first
	}
	for i := first; i < n; i++ {
		needs[i] = math.Log(max(needs[i], 0.01))
	}
	w.trend = trendOf(needs[first:n])
	return w
}

// ahead is how many runs to come the advice allows for.
func (w *window) ahead() float64 { return min(runsAhead, math.Ceil(float64(w.whole)/3)) }

// grown returns the need of each run that was not cut short, as it would be after
// the change since then and any growth ahead.
func (w *window) grown() []float64 {
	needs := make([]float64, 0, len(w.runs))
	factor, step, highest := math.Exp(max(0, w.growth)*w.ahead()), math.Exp(w.growth), 0.0
	for _, r := range slices.Backward(w.runs) {
		if use := w.of(r); !use.CutShort {
			needs, highest = append(needs, use.Need*factor), max(highest, use.Need)
		}
		if w.isWhole(r) {
			factor *= step
		}
	}
	for i := range needs {
		needs[i] = min(needs[i], unknownNeed*highest)
	}
	return needs
}

func (w *window) percentile(p int) float64 {
	needs := w.grown()
	slices.Sort(needs)
	return Percentile(needs, p)
}

// ceiling is the highest need with headroom. That is one run's at first. With each
// whole run it comes nearer to leastHeadroom, and more slowly the more they differ.
func (w *window) ceiling() float64 {
	needs := w.grown()
	if len(needs) == 0 {
		return 0
	}
	root := math.Sqrt(float64(max(1, w.whole)))
	factor := leastHeadroom + (headroom-leastHeadroom+w.noise)/root
	if w.unfinished {
		factor = max(factor, headroom)
	}
	return slices.Max(needs) * min(factor, unknownNeed)
}

// pastLimits is what the runs that were cut short are taken to have needed: twice
// what they had, or less once a later run has finished with more room.
func (w *window) pastLimits() (need float64) {
	overruns := float64(w.count(func(r *Run) bool { return w.of(r).CutShort }))
	roomSince := 0.0
	for _, r := range slices.Backward(w.runs) {
		switch use := w.of(r); {
		case use.CutShort && roomSince > use.Reserved:
			need = max(need, min(1+headroomPerOverrun*overruns, unknownNeed)*max(use.Need, use.Reserved))
		case use.CutShort:
			need = max(need, unknownNeed*max(use.Need, use.Reserved))
		case r.Finished:
			roomSince = max(roomSince, cmp.Or(use.Reserved, math.Inf(1)))
		}
	}
	return need
}

func (w *window) count(is func(*Run) bool) (n int) {
	for _, r := range w.runs {
		if is(r) {
			n++
		}
	}
	return n
}

func (w *window) highest(is func(*Run) bool) (need float64) {
	for _, r := range w.runs {
		if is(r) {
			need = max(need, w.of(r).Need)
		}
	}
	return need
}

// share puts a number of the window's runs into words.
func (w *window) share(n int) string {
	if len(w.runs) == 1 {
		return "its last run"
	}
	return fmt.Sprintf("%d of its last %d runs", n, len(w.runs))
}
