package progress

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/dewar/dewar/runner/task"
)

// maxConsoleLine is how much of a line waits for its end. It is far more than
// any line of the executor's log.
const maxConsoleLine = 64 << 10

// Console sorts the executor's stdout and stderr, where its own log is mixed
// with the output of processes whose destination is console or both.
//
// A process of the second kind has files too, which say who wrote what. They
// are used unless another process has only the console: that must then be shown,
// and it cannot be told apart.
type Console struct {
	// Quiet drops the lines that are neither the executor's log nor a process's.
	Quiet bool

	screen *Display
	// shown says that processes' output is taken from here; shared, that there is any.
	shown, shared bool
	// writer names the process that writes here, if only one does.
	writer  string
	writers map[string]bool

	logLine *regexp.Regexp
	line    []byte // the unfinished end of stderr
}

// NewConsole returns the console of a task whose processes, unless they have a logger,
// write to the usual destination.
func NewConsole(screen *Display, processes []task.Process, usual task.Destination) *Console {
	c := &Console{
		screen:  screen,
		writers: map[string]bool{},
		// It may follow a process's unfinished line.
		logLine: regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}(?:Z|[-+]\d{4})\t(DEBUG|INFO|WARN|ERROR|DPANIC|PANIC|FATAL)\t(.*)\n`),
	}
	for _, p := range processes {
		destination := usual
		if p.Logger != nil {
			destination = p.Logger.Destination
		}
		if destination == task.DestinationConsole || destination == task.DestinationBoth {
			c.shown = c.shown || destination == task.DestinationConsole
			c.shared, c.writer, c.writers[p.Name] = true, p.Name, true
		}
	}
	if len(c.writers) != 1 {
		c.writer = UnknownProcess
	}
	return c
}

// LeavesToFiles reports whether a process's output is to be read from its files.
func (c *Console) LeavesToFiles(process string) bool { return !c.shown || !c.writers[process] }

// Write takes a piece of either stream. It fails as Display.Output does.
func (c *Console) Write(stderr bool, data []byte) error {
	if !stderr {
		return c.output(false, data)
	}
	c.line = append(c.line, data...)
	rest := c.line
	for {
		end := bytes.IndexByte(rest, '\n') + 1
		if end == 0 && len(rest) < maxConsoleLine {
			c.line = append(c.line[:0], rest...)
			return nil
		} else if end == 0 {
			end = len(rest)
		}
		if err := c.sort(rest[:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
}

// Close shows an unfinished line.
func (c *Console) Close() {
	_ = c.sort(c.line) // the display keeps its error
}

func (c *Console) sort(line []byte) error {
	var match []int
	if bytes.IndexByte(line, '\t') >= 0 {
		match = c.logLine.FindSubmatchIndex(line)
	}
	if match == nil {
		return c.output(true, line)
	}
	err := c.output(true, line[:match[0]])
	if level := string(line[match[2]:match[3]]); level != "DEBUG" && level != "INFO" {
		c.screen.Warn(strings.ReplaceAll(string(line[match[4]:match[5]]), "\t", "  "))
	}
	return err
}

// output takes what is not the executor's log.
func (c *Console) output(stderr bool, data []byte) error {
	switch {
	case len(data) == 0:
	case c.shown:
		return c.screen.Output(c.writer, stderr, data)
	case !c.shared && !c.Quiet: // so it is the executor's, and in trouble
		c.screen.Note("executor: " + strings.TrimSuffix(string(data), "\n"))
	}
	return nil
}
