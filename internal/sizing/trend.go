package sizing

import (
	"math"
	"slices"
)

// A job has shrunk once shrunkAfter runs in a row needed clearly less than every run before them.
const shrunkAfter = 10

// trend is how a job's need moves from run to run. It works on logarithms, so its
// figures are close to shares of the need.
type trend struct {
	// growth is the rise for each run, or the fall. It is zero unless that stands out from the noise.
	growth float64
	// noise is the usual difference between a run and the next, growth aside.
	noise float64
}

// trendOf takes the logarithms of at most windowRuns needs, oldest first.
func trendOf(logs []float64) (t trend) {
	if len(logs) < 3 {
		return t
	}
	var buffer [windowRuns]float64
	steps := buffer[:len(logs)-1]
	for i := range steps {
		steps[i] = logs[i+1] - logs[i]
	}
	usual := median(steps)
	for i := range steps {
		steps[i] = math.Abs(steps[i] - usual)
	}
	t.noise = median(steps)

	// Each third must lie above the one before it, or each below. One step, or a few
	// large runs, then do not pass for a trend.
	third := len(logs) / 3
	var levels [3]float64
	for i := range levels {
		levels[i] = median(append(buffer[:0], logs[len(logs)-(3-i)*third:][:third]...))
	}
	first, second := levels[1]-levels[0], levels[2]-levels[1]
	if least := min(math.Abs(first), math.Abs(second)); first*second > 0 && least > 2*t.noise/math.Sqrt(float64(third)) {
		t.growth = math.Copysign(least, first) / float64(third)
	}
	return t
}

// shrunkAt returns the index from which a job has needed less than it did in every
// run before, or zero if there is none.
func shrunkAt(needs []float64) int {
	var lowestBefore [windowRuns + 1]float64
	lowestBefore[0] = math.Inf(1)
	for i, need := range needs {
		lowestBefore[i+1] = min(lowestBefore[i], need)
	}
	highestSince := 0.0
	for i := len(needs) - 1; i >= 3; i-- {
		if highestSince = max(highestSince, needs[i]); len(needs)-i >= shrunkAfter && highestSince*headroom < lowestBefore[i] {
			return i
		}
	}
	return 0
}

// median sorts its argument.
func median(figures []float64) float64 {
	slices.Sort(figures)
	return Percentile(figures, 50)
}

// Percentile returns the least of some sorted figures that p percent of them do not exceed.
func Percentile(sorted []float64, p int) float64 { return sorted[max(0, (len(sorted)*p+99)/100-1)] }
