package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/cmd/dewar/internal/history"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/cluster"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/units"
)

// ReportOptions are the flags of Report.
type ReportOptions struct {
	// Roots are Mesos roots. None means tasks.DefaultRoots.
	Roots []string
	// Cluster, unless it is nil, is read instead.
	Cluster *cluster.Cluster
	// Since, unless it is zero, leaves out the runs that ended longer ago.
	Since time.Duration
	// Job is a pattern for tasks.MatchJob.
	Job       string
	Order     history.Order
	JSON, CSV bool
	// History, which may be nil, is given the ended runs and adds its own.
	History *history.File
}

// Report prints what each job reserved and used, and what it should reserve. If some
// tasks cannot be read, or the history cannot be opened, read or written, it prints what
// it has and then returns that error.
func Report(stdout io.Writer, options ReportOptions) error {
	x, problem, err := readSource(options.Roots, options.Cluster)
	if err != nil {
		return err
	}
	source := history.Source{Seen: history.RunsOf(x.Tasks()...), History: options.History, Now: time.Now()}
	if options.Since > 0 {
		source.Since = source.Now.Add(-options.Since)
	}
	writeErr := updateHistory(source)
	jobs, readErr := source.Jobs(func(job string) bool { return tasks.MatchJob(options.Job, job) })
	if readErr != nil {
		readErr = fmt.Errorf("%w; the report has only the runs that can still be seen", readErr)
	}
	if historyErr := cmp.Or(readErr, writeErr); historyErr != nil {
		// This is a failure, even beside a tasks.ErrAgents.
		problem = errors.New(errors.Join(problem, historyErr).Error())
	}
	options.Order.Sort(jobs, false)
	switch s := ansi.ScreenOf(stdout); {
	case options.JSON:
		err = writeJSON(stdout, jobs, "  ")
	case options.CSV:
		err = writeCSV(stdout, jobs)
	case len(jobs) > 0:
		err = printLines(s, stdout, reportLines(jobs, s.Width)...)
	case problem != nil && !errors.Is(problem, tasks.ErrAgents): // the runs may be among those that cannot be read
	case options.Job != "":
		err = printLines(s, stdout, plain("No run matches."), dim(`--job must match a job's whole name, and "*" stands for any text.`))
	case options.Since > 0:
		err = printLines(s, stdout, plain("No run is active, or ended in that time."))
	case problem == nil:
		err = printLines(s, stdout, noTasksLines(x)...)
	}
	return cmp.Or(err, problem)
}

func updateHistory(source history.Source) error {
	if source.History == nil {
		return nil
	}
	// Tidying goes first, since it makes room.
	if err := source.History.Tidy(source.Now); err != nil {
		return err
	}
	return source.History.Add(source.Seen, source.Now)
}

// reportedResource is a job's figures for one resource, any of which may be nil.
type reportedResource struct {
	name, field                         string
	format                              func(float64) string
	reserved, advice, frees, freesHours *float64
	used                                *history.Spread
}

func reportedResources(j *history.Job) [3]reportedResource {
	advice := cmp.Or(j.Advice, new(sizing.Advice))
	advised := func(figure float64) *float64 {
		if figure == 0 {
			return nil
		}
		return &figure
	}
	size := func(bytes float64) string { return units.Bytes(int64(max(-1<<62, min(bytes, 1<<62)))) }
	return [...]reportedResource{
		{"cpus", "cpus", units.Cores, j.Reserved.CPUs, advised(advice.CPUs), j.Frees.CPUs, j.FreesHours.CPUs, j.Used.CPUs},
		{"memory", "mem_bytes", size, j.Reserved.MemBytes, advised(float64(advice.MemBytes)), j.Frees.MemBytes, j.FreesHours.MemBytes, j.Used.MemBytes},
		{"disk", "disk_bytes", size, j.Reserved.DiskBytes, advised(float64(advice.DiskBytes)), j.Frees.DiskBytes, j.FreesHours.DiskBytes, j.Used.DiskBytes},
	}
}

// figures are in the order of the columns.
func (r *reportedResource) figures() []*float64 {
	if r.used == nil {
		return []*float64{r.reserved, nil, nil, nil, r.advice, r.frees, r.freesHours}
	}
	return []*float64{r.reserved, &r.used.Median, &r.used.P95, &r.used.Highest, r.advice, r.frees, r.freesHours}
}

func (r *reportedResource) highestIsLowerBound() bool { return r.used != nil && r.used.AtLeast }

func (r *reportedResource) cells() []text {
	cells := []text{dim("  " + r.name)}
	for _, figure := range r.figures() {
		style := ansi.Plain
		if figure != nil && *figure < 0 {
			style = ansi.Red
		} else if figure != nil && figure == r.advice {
			style = ansi.Bold
		}
		mark := ""
		if r.highestIsLowerBound() && figure == &r.used.Highest {
			mark = ">"
		}
		cells = append(cells, styled(style, "%s%s", mark, units.Optional(figure, r.format)))
	}
	return cells
}

// reportLines lays all jobs out in one table, so that their columns line up.
func reportLines(jobs []history.Job, width int) []text {
	columns := []column{
		{}, {title: "RESERVED", right: true}, {title: "MEDIAN", right: true, dropRank: 2}, {title: "P95", right: true, dropRank: 3},
		{title: "HIGHEST", right: true}, {title: "ADVICE", right: true}, {title: "FREES", right: true}, {title: "× HOURS", right: true, dropRank: 1},
	}
	var rows [][]text
	var marks legend
	for i := range jobs {
		for _, r := range reportedResources(&jobs[i]) {
			rows = append(rows, r.cells())
			marks.atLeast = marks.atLeast || r.highestIsLowerBound()
		}
	}
	laidOut := table(columns, rows, width)
	var lines []text
	for i := range jobs {
		lines = append(append(lines, jobHeading(&jobs[i]), laidOut[0]), laidOut[1+3*i:][:3]...)
		lines = append(lines, jobOverruns(&jobs[i], width)...)
		lines = append(append(lines, jobAdvice(&jobs[i], width)...), nil)
	}
	lines = append(lines, dim(`FREES is for each run, and "× HOURS" is that over the time that the job ran.`))
	return slices.Concat(lines, marks.lines(), overrunLines(history.OverranDisk(jobs)))
}

// overrunLines close the report with the jobs that a change of the executor's flag would hit.
func overrunLines(jobs []string) []text {
	if jobs == nil {
		return nil
	}
	heading := styled(ansi.Yellow, "With --disk-overrun stop, runs of %s would have been stopped:", units.Counted(len(jobs), "job"))
	lines := []text{nil, heading}
	for _, job := range jobs {
		lines = append(lines, plain("  "+job))
	}
	return lines
}

func jobOverruns(j *history.Job, width int) []text {
	if j.DiskOverruns == 0 {
		return nil
	}
	return paragraph("", ansi.Yellow, units.Counted(j.DiskOverruns, "run")+" went over the disk reservation, and would have been stopped.", width)
}

func jobHeading(j *history.Job) text {
	heading := slices.Concat(styled(ansi.Bold, "%s", j.Name), styled(ansi.Plain, "  %s", units.Counted(j.Total(), "run")))
	separator := ": "
	for _, outcome := range j.Outcomes() {
		style := ansi.Plain
		if outcome.Failed {
			style = ansi.Red
		}
		heading = slices.Concat(heading, plain(separator), styled(style, "%d %s", outcome.Runs, outcome.Text))
		separator = ", "
	}
	if j.Active > 0 {
		heading = append(heading, styled(ansi.Plain, "%s%d active", separator, j.Active)...)
	}
	return append(heading, dim("  ("+units.Seconds(j.RunTimeSecs)+" in all)")...)
}

func jobAdvice(j *history.Job, width int) []text {
	if j.Advice == nil {
		return []text{dim("  No run was measured.")}
	}
	lines := paragraph("  advice", ansi.Plain, j.Advice.Flags(), width)
	if j.Advice.Notes != nil {
		lines = append(lines, paragraph("", ansi.Dim, strings.Join(j.Advice.Notes, "\n"), width)...)
	}
	return lines
}
