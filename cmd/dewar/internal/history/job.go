package history

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sizing"
)

// advisedRuns is how many of a job's newest runs are kept for its advice, at least.
const advisedRuns = 10_000

// UnknownReason stands for the reason of a run that recorded none.
const UnknownReason checkpoint.Reason = "unknown"

// Job is one row of a report. Its JSON is a promise.
type Job struct {
	Name string `json:"job"`
	// Runs counts those that have ended, and Reasons says why they did.
	Runs    int                       `json:"runs"`
	Active  int                       `json:"active"`
	Reasons map[checkpoint.Reason]int `json:"reasons"`
	// DiskOverruns counts the runs, ended or active, that went over their disk reservation and were not stopped for it.
	DiskOverruns int `json:"disk_overruns"`
	// RunTimeSecs adds up how long the runs lasted.
	RunTimeSecs float64 `json:"run_time_secs"`
	// Reserved is the newest reservation.
	Reserved Reservation    `json:"reserved"`
	Used     Each[Spread]   `json:"used"`
	Advice   *sizing.Advice `json:"advice,omitempty"`
	// Frees is Reserved less Advice: what each run would give back, or if it is
	// negative would take.
	Frees Each[float64] `json:"frees"`
	// FreesHours is Frees times the hours of RunTimeSecs.
	FreesHours Each[float64] `json:"frees_hours"`

	// storedAs are the names that its runs have in the history.
	storedAs []string
}

// Total counts the job's runs, ended and active.
func (j *Job) Total() int { return j.Runs + j.Active }

// OverranDisk returns the names of the jobs that have DiskOverruns, from A to Z.
func OverranDisk(jobs []Job) (names []string) {
	for i := range jobs {
		if jobs[i].DiskOverruns > 0 {
			names = append(names, jobs[i].Name)
		}
	}
	slices.Sort(names)
	return names
}

// Each has a figure for each resource, or nil where it is unknown.
type Each[T any] struct {
	CPUs      *T `json:"cpus,omitempty"`
	MemBytes  *T `json:"mem_bytes,omitempty"`
	DiskBytes *T `json:"disk_bytes,omitempty"`
}

// Reservation has nil for what was not reserved.
type Reservation struct {
	Each[float64]
	GPUs uint64 `json:"gpus,omitempty"`
}

// Spread describes the peaks of the runs that were measured.
type Spread struct {
	Median  float64 `json:"median"`
	P95     float64 `json:"p95"`
	Highest float64 `json:"max"`
	// AtLeast is set if a run whose peak is only a lower bound may have gone above Highest.
	AtLeast bool `json:"max_at_least,omitempty"`
}

// tally adds up one job's runs, which come oldest first.
type tally struct {
	job             Job
	now             time.Time
	cpus, mem, disk []float64
	// memCeiling and diskCeiling are the highest of the runs' ceilings.
	memCeiling, diskCeiling float64
	newest                  []sizing.Run
}

func (t *tally) reset(name string, now time.Time) {
	*t = tally{
		job: Job{Name: name, Reasons: map[checkpoint.Reason]int{}}, now: now,
		cpus: t.cpus[:0], mem: t.mem[:0], disk: t.disk[:0], newest: t.newest[:0],
	}
}

func (t *tally) addAll(runs []*Run) {
	for _, r := range runs {
		t.add(r)
	}
}

func (t *tally) add(r *Run) {
	if r.Active() {
		t.job.Active++
	} else {
		t.job.Runs++
		t.job.Reasons[cmp.Or(r.Reason, UnknownReason)]++
	}
	if r.OverranDisk() {
		t.job.DiskOverruns++
	}
	// A task that was refused may have no time of launch.
	if launched := r.Launched.UnixMilli(); launched > 0 {
		t.job.RunTimeSecs += float64(max(0, endOf(r, t.now).UnixMilli()-launched)) / 1000
	}
	t.cpus, t.mem, t.disk = appendPeak(t.cpus, r.CPUs), appendPeak(t.mem, r.Mem), appendPeak(t.disk, r.Disk)
	t.memCeiling, t.diskCeiling = max(t.memCeiling, r.MemCeiling()), max(t.diskCeiling, r.DiskCeiling())
	if len(t.newest) == 2*advisedRuns {
		t.newest = slices.Delete(t.newest, 0, advisedRuns)
	}
	t.newest = append(t.newest, r.Run)
}

func endOf(r *Run, now time.Time) time.Time {
	if r.Active() {
		return now
	}
	return r.Ended
}

func appendPeak(peaks []float64, use sizing.Use) []float64 {
	if use.Measured {
		return append(peaks, use.Peak)
	}
	return peaks
}

func (t *tally) result() Job {
	j := t.job
	j.RunTimeSecs = round(j.RunTimeSecs)
	j.Used = Each[Spread]{spreadOf(t.cpus, 0), spreadOf(t.mem, t.memCeiling), spreadOf(t.disk, t.diskCeiling)}
	for i := len(t.newest) - 1; i >= 0 && j.Reserved == (Reservation{}); i-- {
		j.Reserved = reservationOf(&t.newest[i])
	}
	if j.Advice = sizing.AdviseRuns(t.newest); j.Advice != nil {
		hours := j.RunTimeSecs / 3600
		j.Frees.CPUs, j.FreesHours.CPUs = frees(j.Reserved.CPUs, j.Advice.CPUs, hours)
		j.Frees.MemBytes, j.FreesHours.MemBytes = frees(j.Reserved.MemBytes, float64(j.Advice.MemBytes), hours)
		j.Frees.DiskBytes, j.FreesHours.DiskBytes = frees(j.Reserved.DiskBytes, float64(j.Advice.DiskBytes), hours)
	}
	return j
}

func reservationOf(r *sizing.Run) Reservation {
	return Reservation{Each[float64]{positive(r.CPUs.Reserved), positive(r.Mem.Reserved), positive(r.Disk.Reserved)}, r.GPUs}
}

func spreadOf(peaks []float64, ceiling float64) *Spread {
	if len(peaks) == 0 {
		return nil
	}
	slices.Sort(peaks)
	highest := peaks[len(peaks)-1]
	return &Spread{round(sizing.Percentile(peaks, 50)), round(sizing.Percentile(peaks, 95)), round(highest), ceiling > highest}
}

func frees(reserved *float64, advised, hours float64) (eachRun, overTime *float64) {
	if reserved == nil || advised == 0 {
		return nil, nil
	}
	return new(round(*reserved - advised)), new(round((*reserved - advised) * hours))
}

func positive(figure float64) *float64 {
	if figure > 0 {
		return &figure
	}
	return nil
}

// round keeps six decimals, so that 2 less 1.9 is 0.1, and leaves no negative zero.
func round(figure float64) float64 {
	if figure == math.Trunc(figure) {
		return figure + 0
	}
	return math.Round(figure*1e6)/1e6 + 0
}
