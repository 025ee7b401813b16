package observer

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/history"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/sizing"
)

type jobList struct {
	Hostname string    `json:"hostname"`
	History  bool      `json:"history"`
	Problem  string    `json:"problem,omitempty"`
	Matched  int       `json:"matched"`
	Totals   jobTotals `json:"totals"`
	Jobs     []jobRow  `json:"jobs"`
}

// jobTotals are of all the jobs that matched.
type jobTotals struct {
	Runs   int      `json:"runs"`
	Active int      `json:"active"`
	Failed int      `json:"failed"`
	CPUs   jobWaste `json:"cpus"`
	Mem    jobWaste `json:"mem_bytes"`
	Disk   jobWaste `json:"disk_bytes"`
	// OverranDisk names those that have disk overruns, on whichever page they are.
	OverranDisk []string `json:"disk_overrun_jobs,omitempty"`
}

// jobWaste adds up what the advice would free of one resource. A job that needs more does
// not make up for one that has too much, so it is only counted.
type jobWaste struct {
	FreesHours float64 `json:"frees_hours"`
	Advised    int     `json:"advised_jobs"`
	Short      int     `json:"short_jobs"`
}

type jobRow struct {
	history.Job
	Failed   int                    `json:"failed"`
	Outcomes []history.OutcomeCount `json:"outcomes"`
	Newest   []jobRun               `json:"newest_runs"`
}

type jobRun struct {
	TaskID string `json:"task_id"`
	// ContainerID is left out once the task has no page.
	ContainerID string            `json:"container_id,omitempty"`
	Launched    float64           `json:"launched,omitempty"`
	Ended       float64           `json:"ended,omitempty"`
	Reason      checkpoint.Reason `json:"reason,omitempty"`
	Outcome     history.Outcome   `json:"outcome,omitzero"`
	Unreachable bool              `json:"unreachable,omitempty"`
	OverranDisk bool              `json:"disk_overrun,omitempty"`
	CPUs        jobRunUse         `json:"cpus"`
	Mem         jobRunUse         `json:"mem_bytes"`
	Disk        jobRunUse         `json:"disk_bytes"`
}

type jobRunUse struct {
	Used     *float64 `json:"used,omitempty"`
	Reserved *float64 `json:"reserved,omitempty"`
	CutShort bool     `json:"cut_short,omitempty"`
	AtLeast  bool     `json:"at_least,omitempty"`
}

func (o *Observer) jobRoutes(handle router) {
	handle(jsonHandler(o.jobs), "/api/v1/jobs")
	handle(page(pointerTo(`The jobs are at /api/v1/jobs, and in "dewar report".`)), "/jobs")
}

// jobs reads the tasks whoever the visitor is, since a run has nothing private.
func (o *Observer) jobs(r *http.Request) (any, error) {
	query, err := parseJobQuery(r)
	if err != nil {
		return nil, err
	}
	// One request at a time, so that many visitors take no more memory than one.
	o.jobCache.mu.Lock()
	defer o.jobCache.mu.Unlock()
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	runs := sync.OnceValue(func() history.Source { return o.runsIn(query.jobScope) })
	jobs, jobsErr := o.jobCache.get(query.jobScope, func() ([]history.Job, error) { return runs().Jobs(query.includes) })
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j history.Job) bool { return !strings.Contains(strings.ToLower(j.Name), query.search) })
	query.order.Sort(jobs, query.reverse)
	shown, err := askedPart(jobs, r)
	if err != nil {
		return nil, err
	}
	var newest map[string][]*history.Run
	var newestErr error
	if query.runs > 0 {
		newest, newestErr = runs().Newest(shown, query.runs)
	}

	problem := o.history.problem()
	if readErr := cmp.Or(jobsErr, newestErr); readErr != nil {
		problem = readErr.Error()
		o.history.recheck()
	}
	visitor := o.visitorOf(r)
	return jobList{
		Hostname: o.hostname, History: o.cfg.History != nil, Problem: cmp.Or(visitor.problem(problem), o.problemFor(visitor, time.Now())),
		Matched: len(jobs), Totals: totalsOfJobs(jobs), Jobs: jobRows(shown, newest),
	}, nil
}

func (o *Observer) runsIn(scope jobScope) history.Source {
	source := history.Source{Seen: history.RunsOf(o.index.Tasks()...), History: o.cfg.History, Now: time.Now()}
	if scope.age > 0 {
		source.Since = source.Now.Add(-scope.age)
	}
	return source
}

func totalsOfJobs(jobs []history.Job) (totals jobTotals) {
	for i := range jobs {
		j := &jobs[i]
		totals.Runs += j.Runs
		totals.Active += j.Active
		totals.Failed += j.Failed()
		totals.CPUs.add(j.Frees.CPUs, j.FreesHours.CPUs)
		totals.Mem.add(j.Frees.MemBytes, j.FreesHours.MemBytes)
		totals.Disk.add(j.Frees.DiskBytes, j.FreesHours.DiskBytes)
	}
	totals.OverranDisk = history.OverranDisk(jobs)
	return totals
}

func (w *jobWaste) add(frees, freesHours *float64) {
	if frees == nil {
		return
	}
	w.Advised++
	if *frees < 0 {
		w.Short++
	} else {
		w.FreesHours += *freesHours
	}
}

func jobRows(jobs []history.Job, newest map[string][]*history.Run) []jobRow {
	rows := make([]jobRow, len(jobs))
	for i, job := range jobs {
		rows[i] = jobRow{Job: job, Failed: job.Failed(), Outcomes: job.Outcomes(), Newest: []jobRun{}}
		for _, r := range newest[job.Name] {
			rows[i].Newest = append(rows[i].Newest, jobRunOf(r))
		}
	}
	return rows
}

func jobRunOf(r *history.Run) jobRun {
	run := jobRun{
		TaskID: r.TaskID, ContainerID: r.Container, Launched: max(0, view.Seconds(r.Launched)), Ended: view.Seconds(r.Ended), Reason: r.Reason,
		Unreachable: r.Unreachable, OverranDisk: r.OverranDisk(), CPUs: runUse(r.CPUs), Mem: runUse(r.Mem), Disk: runUse(r.Disk),
	}
	run.Mem.AtLeast, run.Disk.AtLeast = r.MemCeiling() > r.Mem.Peak, r.DiskCeiling() > r.Disk.Peak
	if !r.Active() {
		run.Outcome = history.OutcomeOf(r.Reason)
	}
	return run
}

func runUse(use sizing.Use) jobRunUse {
	out := jobRunUse{Reserved: nonzero(use.Reserved), CutShort: use.CutShort}
	if use.Measured {
		out.Used = &use.Peak
	}
	return out
}
