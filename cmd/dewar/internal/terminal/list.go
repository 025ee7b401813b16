package terminal

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/files"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/units"
)

// partition splits tasks into the active ones, in the same order, and the
// others, the last to end first.
func partition(listed []*tasks.Task) (active, finished []*tasks.Task) {
	for _, t := range listed {
		if t.Active() {
			active = append(active, t)
		} else {
			finished = append(finished, t)
		}
	}
	slices.SortStableFunc(finished, func(a, b *tasks.Task) int { return b.Ended.Compare(a.Ended) })
	return active, finished
}

// activeTable returns a line of titles and a line for each task and each member.
func activeTable(listed []*tasks.Task, by SortKey, now time.Time, width int) iter.Seq[text] {
	state, health := column{title: "STATE"}, column{title: "HEALTH"}
	if !slices.ContainsFunc(listed, (*tasks.Task).IsUnreachable) {
		state.dropRank = 2
	}
	if !slices.ContainsFunc(listed, inTrouble) {
		health.dropRank = 3
	}
	notes := column{title: "NOTE", minWidth: 16, dropRank: 6}
	if slices.ContainsFunc(listed, hasDiskOverrun) {
		notes.minWidth, notes.dropRank = len(overDisk), 1
	}
	columns := []column{
		{title: "TASK", minWidth: 26, sorted: by == byTask},
		{title: "AGENT", minWidth: 16, dropRank: 1},
		state,
		health,
		{title: "TIME", right: true, dropRank: 4, sorted: by == byTime},
		{title: "CPU", right: true, sorted: by == byCPU},
		{title: "MEMORY", right: true, sorted: by == byMemory},
		{title: "DISK", right: true, dropRank: 1, sorted: by == byDisk},
		{title: "GPU", right: true, dropRank: 3, sorted: by == byGPU},
		{title: "PROCS", right: true, dropRank: 7},
		{title: "RESTARTS", right: true, dropRank: 5},
		{title: "USER", minWidth: 8, dropRank: 8},
		{title: "JOB", minWidth: 16, dropRank: 6},
		notes,
	}
	if !slices.ContainsFunc(listed, hasCondition) {
		hide(columns, "HEALTH")
	}
	if by != byGPU && !slices.ContainsFunc(listed, hasGPUs) {
		hide(columns, "GPU")
	}
	if !slices.ContainsFunc(listed, func(t *tasks.Task) bool { return note(t, now).width() > 0 }) {
		hide(columns, "NOTE")
	}
	return tableOfTasks(listed, columns, width, func(t *tasks.Task) [][]text {
		return append([][]text{activeRow(t, now, width)}, memberRows(t, columns, now, activeMemberCells)...)
	})
}

func activeRow(t *tasks.Task, now time.Time, width int) []text {
	g, procs := view.GaugesOf(t, now), units.Unknown
	if t.Usage != nil {
		procs = units.Optional(t.Usage.Processes, units.Count)
	}
	return []text{
		plain(t.ID), agentCell(t), stateCell(t), conditionCell(t, t.Condition, width), plain(wholeSeconds(t.Elapsed(now))),
		inCores(g.CPU).cell(), inBytes(g.Mem).cell(), inBytes(g.Disk).cell(), inPercent(g.GPUPercent).cell(), plain(procs),
		restartsCell(t), plain(cmp.Or(t.Header.User, units.Unknown)), jobCell(t), note(t, now),
	}
}

// tableOfTasks names agents only for the tasks of a cluster, and jobs only if the ids do not.
func tableOfTasks(listed []*tasks.Task, columns []column, width int, rowsOf func(*tasks.Task) [][]text) iter.Seq[text] {
	if !slices.ContainsFunc(listed, hasAgent) {
		hide(columns, "AGENT")
	}
	if !slices.ContainsFunc(listed, idHidesJob) {
		hide(columns, "JOB")
	}
	return longTable(columns, func(yield func([]text) bool) {
		for _, t := range listed {
			for _, row := range rowsOf(t) {
				if !yield(row) {
					return
				}
			}
		}
	}, width)
}

func hasGPUs(t *tasks.Task) bool { return t.Header.GPUs > 0 || len(t.Latest.GPU.GetGpus()) > 0 }

func hasDiskOverrun(t *tasks.Task) bool { return t.DiskOverrun() != nil }

func hasAgent(t *tasks.Task) bool { return t.Agent != nil }

// idHidesJob allows for Aurora's ids, which have dashes for the job's slashes.
func idHidesJob(t *tasks.Task) bool {
	return t.Members == nil && !strings.Contains(t.ID, strings.ReplaceAll(t.Header.Job, "/", "-"))
}

// jobCell is empty for a group, since each member has its own.
func jobCell(t *tasks.Task) text {
	const maxColumns = 60
	if t.Members != nil {
		return nil
	}
	return plain(t.Job()).fit(maxColumns)
}

func agentCell(t *tasks.Task) text {
	if t.Agent == nil {
		return nil
	}
	return plain(t.Agent.Name())
}

func restartsCell(t *tasks.Task) text {
	if t.Unrecorded {
		return plain(units.Unknown)
	}
	return styled(ansi.Plain, "%d", t.Restarts())
}

func finishedTable(listed []*tasks.Task, now time.Time, width int) iter.Seq[text] {
	columns := []column{
		{title: "TASK", minWidth: 20},
		{title: "AGENT", minWidth: 16, dropRank: 4},
		{title: "STATE"},
		{title: "REASON"},
		{title: "AGO", right: true, dropRank: 1},
		{title: "RAN", right: true, dropRank: 2},
		{title: "CPU-TIME", right: true, dropRank: 5},
		{title: "PEAK-CPU", right: true, dropRank: 7},
		{title: "PEAK-MEM", right: true, dropRank: 3},
		{title: "PEAK-DISK", right: true, dropRank: 6},
		{title: "JOB", minWidth: 16, dropRank: 8},
		{title: "CAUSE", minWidth: 26},
	}
	return tableOfTasks(listed, columns, width, func(t *tasks.Task) [][]text {
		return append([][]text{finishedRow(t, now)}, memberRows(t, columns, now, finishedMemberCells)...)
	})
}

func finishedRow(t *tasks.Task, now time.Time) []text {
	g, cpuTime, ago, ran := view.GaugesOf(t, now), units.Unknown, units.Unknown, units.Unknown
	if t.Summary != nil {
		cpuTime = units.Optional(t.Summary.CpusTimeSecs, units.Seconds)
	}
	if !t.Ended.IsZero() {
		ago = wholeSeconds(now.Sub(t.Ended))
	}
	if view.HasElapsed(t) {
		ran = units.Duration(t.Elapsed(now))
	}
	return []text{
		plain(t.ID), agentCell(t), stateCell(t), plain(reasonWord(t.Reason, t.ExitCode)), plain(ago), plain(ran),
		plain(cpuTime), inCores(g.CPU).cell(), inBytes(g.Mem).cell(), inBytes(g.Disk).cell(), jobCell(t), note(t, now),
	}
}

// reasonWord is one word, with the exit code of a process that failed: "exit:3".
func reasonWord(reason checkpoint.Reason, exitCode *int) string {
	if reason == checkpoint.ReasonExit && exitCode != nil {
		return fmt.Sprintf("%s:%d", reason, *exitCode)
	}
	return cmp.Or(string(reason), units.Unknown)
}

func stateStyle(state checkpoint.TaskState) ansi.Style {
	switch state {
	case checkpoint.TaskActive:
		return ansi.Cyan
	case checkpoint.TaskSuccess:
		return ansi.Green
	case checkpoint.TaskFailed, checkpoint.TaskLost:
		return ansi.Red
	}
	return ansi.Yellow
}

// isInDoubt reports whether a task's state may be wrong, since its files cannot all be
// read. That of an unreachable task says so itself.
func isInDoubt(t *tasks.Task) bool { return t.Err != nil && !t.IsUnreachable() }

func stateCell(t *tasks.Task) text {
	style := stateStyle(t.State)
	if isInDoubt(t) {
		return styled(ansi.Red, "%v?", t.State)
	} else if t.IsUnreachable() {
		style = ansi.Yellow
	}
	return styled(style, "%s", view.StateName(t))
}

const overDisk = "over disk, not stopped"

// note is what a task's row says in words. An overrun comes first, since no other column tells of it.
func note(t *tasks.Task, now time.Time) text {
	rest := causeCell(t, now)
	switch {
	case !hasDiskOverrun(t):
		return rest
	case rest.width() == 0:
		return styled(ansi.Yellow, overDisk)
	}
	return slices.Concat(styled(ansi.Yellow, overDisk), plain("; "), rest)
}

// causeCell returns a task's error, cause or origin, on one line.
func causeCell(t *tasks.Task, now time.Time) text {
	const maxColumns = 200
	// The state beside it already says so.
	cause := strings.Join(strings.Fields(strings.TrimPrefix(t.Cause, "Task failed. ")), " ")
	// An outage has a warning of its own, and does not change why a task ended.
	keepsCause := !t.Active() && cause != "" && files.IsOutage(t.Err)
	switch {
	case t.IsUnreachable():
		return styled(ansi.Yellow, "%s", outOfReach(t, now)).fit(maxColumns)
	case t.Err != nil && !keepsCause:
		return styled(ansi.Red, "%v", t.Err).fit(maxColumns)
	case !t.Active() && t.Crashed != nil:
		return slices.Concat(styled(ansi.Red, "crashed:"), firstOf(t.Crashed).in(ansi.Red), plain(" "+cause)).fit(maxColumns)
	case cause != "":
		return plain(cause).fit(maxColumns)
	case t.Executor == tasks.Thermos:
		return styled(ansi.Dim, "run by Thermos")
	case t.Executor == tasks.OtherExecutor:
		return styled(ansi.Dim, "run by another executor")
	case t.Executor == tasks.UnknownExecutor && t.Usage == nil:
		return styled(ansi.Dim, "waiting for its agent")
	}
	return nil
}

// outOfReach is a sentence on an unreachable task.
func outOfReach(t *tasks.Task, now time.Time) string {
	// If we have only just found out, we do not know for how long.
	const justFound = 10 * time.Second
	if t.Err != nil && now.Sub(t.Unreachable) < justFound {
		return t.Err.Error()
	}
	agent := "its agent"
	if t.Agent != nil {
		agent += " " + t.Agent.Name()
	}
	return agent + " has been out of reach for " + wholeSeconds(now.Sub(t.Unreachable))
}

// wholeSeconds is units.Duration for a time that is still running, where fractions
// of a second would only flicker.
func wholeSeconds(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%ds", max(0, d)/time.Second)
	}
	return units.Duration(d)
}
