package taskfile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/runner/task"
)

// TrialBind binds the task as a launch would, to find the mistakes that show only
// then. A payload has its own bindings; other tasks get a made-up user and any
// ports that they lack.
func (f *File) TrialBind(taskID string, ports map[string]int) (*task.Task, error) {
	if job := f.Job; job != nil {
		if f.Config != nil {
			var err error
			if job, err = f.Config.Assign(trial(taskID, ports)); err != nil {
				return nil, err
			}
		}
		return job.Task.Bind(job.Bindings(cmp.Or(job.Role, "USER")))
	}
	all := map[string]int{}
	for i, name := range f.Task.Ports() {
		all[name] = aurora.TrialPort(i)
	}
	maps.Copy(all, ports)
	return f.Task.Bind(task.Bindings{TaskID: taskID, User: "USER", Ports: all})
}

// Check binds the task, and writes to w the order of its processes and how they
// are run. maxRuns is the executor's default for --max-process-runs.
func (f *File) Check(w io.Writer, maxRuns int) error {
	bound, err := f.TrialBind("TASK_ID", nil)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Task %s: %s\n", printable.Line(bound.Name), summary(bound))
	if f.Job != nil {
		describeJob(table, f.Job, bound.HealthCheck != nil)
	} else if ports := f.Task.Ports(); len(ports) > 0 {
		fmt.Fprintf(table, "Ports: %s\n", strings.Join(ports, ", "))
	}
	describeTaskSettings(table, bound, f.Job != nil && f.Job.HealthCheck != nil)
	if len(bound.Processes) == 0 {
		return table.Flush()
	}
	fmt.Fprint(table, "\nSTEP\tPROCESS\tAFTER\tRUNS\tCOMMAND\n")
	order := steps(bound)
	for _, s := range order {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", s.label(), printable.Line(s.Name), s.waitsFor(), runs(s.Process), printable.Line(excerpt(s.Cmdline)))
	}
	describeProcessSettings(table, bound, order)
	fmt.Fprintf(table, "\nA process that a signal kills is run again, up to %d runs in all (--max-process-runs).\n", maxRuns)
	return table.Flush()
}

func summary(t *task.Task) string {
	text := fmt.Sprintf("%d processes", len(t.Processes))
	if len(t.Processes) == 1 {
		text = "1 process"
	}
	if t.MaxConcurrency > 0 {
		text += fmt.Sprintf(", at most %d at once", t.MaxConcurrency)
	}
	return text
}

// step is a process and its place in the order.
type step struct {
	*task.Process
	depth   int // the length of the longest chain before it
	after   []string
	next    []*step
	waiting int // how many of after have no depth yet
}

// steps lists a valid task's processes so that each follows all it waits for.
func steps(t *task.Task) []*step {
	all := make([]*step, len(t.Processes))
	named := make(map[string]*step, len(all))
	for i := range t.Processes {
		all[i] = &step{Process: &t.Processes[i]}
		named[all[i].Name] = all[i]
	}
	for _, c := range t.Constraints {
		for i, name := range c.Order[1:] {
			before, s := named[c.Order[i]], named[name]
			awaited := before.Name
			if before.Ready != nil {
				awaited += " (ready)"
			}
			before.next, s.after = append(before.next, s), append(s.after, awaited)
			s.waiting++
		}
	}
	ready := slices.DeleteFunc(slices.Clone(all), func(s *step) bool { return s.waiting > 0 })
	for i := 0; i < len(ready); i++ {
		for _, s := range ready[i].next {
			s.depth = max(s.depth, ready[i].depth+1)
			if s.waiting--; s.waiting == 0 {
				ready = append(ready, s)
			}
		}
	}
	rank := func(s *step) int {
		if s.Final {
			return len(all) + s.depth
		}
		return s.depth
	}
	slices.SortStableFunc(all, func(a, b *step) int { return rank(a) - rank(b) })
	return all
}

func (s *step) label() string {
	if s.Final {
		return fmt.Sprint("final ", s.depth+1)
	}
	return strconv.Itoa(s.depth + 1)
}

func (s *step) waitsFor() string {
	const most = 4
	names := slices.Compact(slices.Sorted(slices.Values(s.after)))
	if len(names) > most {
		names = append(names[:most-1], fmt.Sprintf("%d more", len(names)-most+1))
	}
	return cmp.Or(printable.Line(strings.Join(names, ", ")), "-")
}

func runs(p *task.Process) string {
	var notes []string
	if p.Daemon {
		notes = append(notes, "daemon")
	}
	if p.Ephemeral {
		notes = append(notes, "ephemeral")
	}
	if p.MaxFailures == 0 {
		notes = append(notes, "may fail without limit")
	} else if p.MaxFailures > 1 {
		notes = append(notes, fmt.Sprintf("up to %d failures", p.MaxFailures))
	}
	return cmp.Or(strings.Join(notes, ", "), "until it exits")
}

// excerpt returns the beginning of a command, on one line.
func excerpt(cmdline string) string {
	const most = 100
	cmdline = strings.TrimSpace(cmdline)
	start, _, _ := strings.Cut(fmt.Sprintf("%.*s", most, cmdline), "\n")
	if len(start) < len(cmdline) {
		return start + " ..."
	}
	return start
}
