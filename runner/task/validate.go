package task

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// The limits on a task's fields. docs/tasks.md states them.
const (
	maxNameBytes    = 255         // a process's name is a directory's name
	maxCmdlineBytes = 128<<10 - 1 // Linux's limit on one argument, less its NUL
	maxBackups      = 10000       // each rotation renames them all
)

// Validate returns the task's first mistake, naming the field and the fix, or
// nil if the task can run once [Task.Bind] has been given what it refers to.
//
// The rules are Thermos's, and the limits of docs/tasks.md. Beyond them it
// refuses what [Parse] would drop: two processes of one name.
func (t *Task) Validate() error {
	if t.Bound || !t.hasTemplates() {
		if p := t.check(); p != nil {
			return p
		}
		return t.checkDistinct()
	}
	resolved, err := t.resolve(&schema.Resolver{Lookup: schema.LookupLater})
	if err != nil || len(resolved.Processes) == len(t.Processes) {
		return err
	}
	return cmp.Or(t.checkDistinct(), error(problem("processes", "templates give two processes one name; rename one")))
}

func (t *Task) checkDistinct() error {
	index := t.index()
	for i, p := range t.Processes {
		if last := index[p.Name]; last != i {
			return problem(processField(i, "name"), "%s is also the name of processes[%d]; rename one", document.Quote(p.Name), last)
		}
	}
	return nil
}

func problem(field, format string, args ...any) *document.Problem {
	return &document.Problem{Field: field, Message: fmt.Sprintf(format, args...)}
}

func processField(i int, field string) string { return fmt.Sprintf("processes[%d].%s", i, field) }

// check applies every rule, taking text as it stands.
func (t *Task) check() *document.Problem {
	if p := t.checkValues(); p != nil {
		return p
	}
	if p := checkName(t.Name); p != nil {
		// The task's name is by default its first process's, which is then the one to fix.
		if len(t.Processes) == 0 || t.Processes[0].Name != t.Name {
			return p
		}
	}
	for i := range t.Processes {
		if p := t.Processes[i].checkText(); p != nil {
			p.Field = processField(i, p.Field)
			return p
		}
	}
	return cmp.Or(t.Env.checkText(), t.HealthCheck.checkText(), t.checkOrder())
}

// checkValues applies the rules that no template can affect.
func (t *Task) checkValues() *document.Problem {
	if len(t.Processes) > schema.MaxProcesses {
		return problem("processes", "%d are over the limit of %d; split the task", len(t.Processes), schema.MaxProcesses)
	}
	if p := cmp.Or(
		checkAmount("max_failures", float64(t.MaxFailures), "for no limit"),
		checkAmount("max_concurrency", float64(t.MaxConcurrency), "for no limit"),
		checkTime("finalization_wait", t.FinalizationWait, "for no wait"),
		checkAmount("resources.cpu", t.Resources.CPU, "to ask for none"),
		checkAmount("resources.ram", float64(t.Resources.RAMBytes), "to ask for none"),
		checkAmount("resources.disk", float64(t.Resources.DiskBytes), "to ask for none"),
		checkAmount("resources.gpu", float64(t.Resources.GPU), "to ask for none"),
		t.Env.checkValues(),
		t.HealthCheck.checkValues(),
	); p != nil {
		return p
	}
	for i, process := range t.Processes {
		if p := cmp.Or(
			checkAmount("max_failures", float64(process.MaxFailures), "for no limit"),
			checkTime("min_duration", process.MinDuration, "for no pause"),
			checkUTF8("name", process.Name),
			checkUTF8("cmdline", process.Cmdline),
			process.Logger.check(),
			process.Env.checkValues(),
			checkUTF8("working_dir", process.WorkingDir),
			checkTime("timeout", process.Timeout, "for no limit"),
			process.Ready.checkValues(),
			process.Stop.checkValues(),
		); p != nil {
			p.Field = processField(i, p.Field)
			return p
		}
	}
	return checkUTF8("name", t.Name)
}

func checkAmount(field string, amount float64, zeroMeans string) *document.Problem {
	switch {
	case amount > schema.MaxNumber:
		return problem(field, "%v is over the limit of %d; use a smaller number", amount, int64(schema.MaxNumber))
	case amount >= 0:
		return nil
	}
	return problem(field, "found %v; write a positive number, or 0 %s", amount, zeroMeans)
}

func checkTime(field string, d time.Duration, zeroMeans string) *document.Problem {
	if d.Seconds() > schema.MaxSeconds {
		return problem(field, "%v is over the limit of %.0f seconds; use a shorter time", d, schema.MaxSeconds)
	}
	return checkAmount(field, d.Seconds(), zeroMeans)
}

func checkUTF8(field, text string) *document.Problem {
	if utf8.ValidString(text) {
		return nil
	}
	return problem(field, "is not UTF-8, so JSON cannot carry it; convert it")
}

func checkName(name string) *document.Problem {
	if len(name) > maxNameBytes {
		return problem("name", "%d bytes are over the limit of %d; shorten it", len(name), maxNameBytes)
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return problem("name", "%s holds a line break or another control character; remove it", document.Quote(name))
	}
	return nil
}

func (p *Process) checkText() *document.Problem {
	switch {
	case p.Name == "":
		return problem("name", "is empty; give the process a name")
	case p.Name[0] == '.':
		return problem("name", "%s begins with a dot, and it names a log directory; remove the dot", document.Quote(p.Name))
	case strings.Contains(p.Name, "/"):
		return problem("name", `%s holds a slash, and it names a log directory; use "-" or "_"`, document.Quote(p.Name))
	case strings.Contains(p.WorkingDir, "\x00"):
		return problem("working_dir", "holds a NUL byte, which no path can; remove it")
	}
	return cmp.Or(checkCommand("cmdline", p.Cmdline), checkName(p.Name), p.Env.checkText(), p.Ready.checkText())
}

func checkCommand(field, command string) *document.Problem {
	switch {
	case len(command) > maxCmdlineBytes:
		return problem(field, "%d bytes are over Linux's limit of %d; move the script into a file", len(command), maxCmdlineBytes)
	case strings.Contains(command, "\x00"):
		return problem(field, `holds a NUL byte, which no command can be given; have printf '\0' write it`)
	}
	return nil
}

func (l *Logger) check() *document.Problem {
	if l == nil {
		return nil
	}
	switch l.Destination {
	case DestinationFile, DestinationConsole, DestinationBoth, DestinationNone:
	default:
		return problem("logger.destination", "found %s; write one of file, console, both, none", document.Quote(string(l.Destination)))
	}
	switch {
	case l.Mode == ModeStandard:
	case l.Mode != ModeRotate:
		return problem("logger.mode", "found %s; write one of standard, rotate", document.Quote(string(l.Mode)))
	case l.Rotate.LogSizeBytes <= 0:
		return problem("logger.rotate.log_size", "found %d; write a positive size, such as 100MB", l.Rotate.LogSizeBytes)
	case l.Rotate.Backups <= 0 || l.Rotate.Backups > maxBackups:
		return problem("logger.rotate.backups", "found %d; write a number from 1 to the limit of %d", l.Rotate.Backups, maxBackups)
	}
	return checkAmount("logger.rotate.log_size", float64(l.Rotate.LogSizeBytes), "in standard mode")
}
