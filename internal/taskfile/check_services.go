package taskfile

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/runner/task"
)

// describeTaskSettings writes the task's own health check and variables.
func describeTaskSettings(w io.Writer, t *task.Task, jobHasCheck bool) {
	if h := t.HealthCheck; h != nil && jobHasCheck {
		fmt.Fprintln(w, "The task's health_check is not used: the job's comes first")
	} else if h != nil {
		fmt.Fprintf(w, "Health check: %s, every %s after %s; %d failed in a row will kill the task\n",
			printable.Line(describeProbe(h.Probe)), duration(h.Interval), duration(h.Delay), h.ConsecutiveFailures)
	}
	for _, variable := range variables(t.Env) {
		fmt.Fprintln(w, "Variable:", printable.Line(variable))
	}
}

// describeProcessSettings writes a table of the processes' fields for services, if any has one.
func describeProcessSettings(w io.Writer, t *task.Task, order []*step) {
	header := "\nPROCESS\tFIELD\tMEANING\n"
	for _, s := range order {
		name := printable.Line(s.Name)
		for _, row := range settings(s.Process, t.FinalizationWait) {
			fmt.Fprintf(w, "%s%s\t%s\t%s\n", header, name, row.field, printable.Line(row.meaning))
			header, name = "", ""
		}
	}
}

type setting struct{ field, meaning string }

func settings(p *task.Process, finalizationWait time.Duration) (rows []setting) {
	for _, variable := range variables(p.Env) {
		rows = append(rows, setting{"env", variable})
	}
	if p.WorkingDir != "" {
		rows = append(rows, setting{"working_dir", excerpt(p.WorkingDir)})
	}
	if p.Timeout > 0 {
		rows = append(rows, setting{"timeout", "a run is stopped after " + duration(p.Timeout) + ", and has failed"})
	}
	if r := p.Ready; r != nil {
		limit := "without limit"
		if r.Timeout > 0 {
			limit = "for up to " + duration(r.Timeout)
		}
		rows = append(rows, setting{"ready", fmt.Sprintf("%s, every %s %s", describeProbe(r.Probe), duration(r.Interval), limit)})
	}
	if p.Stop != nil {
		rows = append(rows, setting{"stop", describeStop(p.Stop, finalizationWait)})
	}
	return rows
}

func variables(env *task.Env) (pairs []string) {
	vars := env.Vars()
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		pairs = append(pairs, excerpt(name+"="+vars[name]))
	}
	return pairs
}

func describeProbe(p task.Probe) string {
	switch {
	case p.HTTP != nil:
		return fmt.Sprintf("GET %s on port %s", excerpt(p.HTTP.Path), p.HTTP.Port)
	case p.TCP != nil:
		return "connect to port " + p.TCP.Port
	}
	return excerpt(p.Command)
}

func describeStop(s *task.Stop, finalizationWait time.Duration) string {
	text := s.SignalName() + " to its top process"
	if s.Group {
		text = s.SignalName() + " to all its processes"
	}
	switch {
	case s.Timeout == 0:
		return text + ", SIGKILL within " + duration(finalizationWait)
	case s.Timeout > finalizationWait:
		return fmt.Sprintf("%s, SIGKILL after %s; when the task ends, finalization_wait cuts that short at %s", text, duration(s.Timeout), duration(finalizationWait))
	}
	return text + ", SIGKILL after " + duration(s.Timeout)
}

// duration writes a configured time exactly, as a task would have it: 250ms, 1m30s, 2h.
func duration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
