package terminal

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/internal/text/units"
)

const labelColumns = 9

// detailLines is the page of one task: its fields, resources and processes.
func detailLines(t *tasks.Task, now time.Time, width int) []text {
	lines := []text{slices.Concat(styled(ansi.Bold, "%s", t.ID), blank(2), stateCell(t), styled(ansi.Plain, " %s", age(t, now)))}
	addField := func(label string, s ansi.Style, value string) {
		if value != "" {
			lines = append(lines, paragraph(label, s, value, width)...)
		}
	}
	if t.ExitCode != nil {
		addField("Reason", ansi.Plain, fmt.Sprintf("%s, with exit code %d", t.Reason, *t.ExitCode))
	} else {
		addField("Reason", ansi.Plain, string(t.Reason))
	}
	if t.IsUnreachable() {
		addField("Contact", ansi.Yellow, outOfReach(t, now)+"; the rest is what was last known")
	}
	addField("Cause", ansi.Plain, t.Cause)
	if m := t.OutOfMemory; m != nil && len(m.Climb) > 1 {
		addField("Climb", ansi.Plain, verdict.LastSteps(m.Climb, view.Seconds(t.Ended))+" before the end")
	}
	lines = append(lines, conditionLines(t, now, width)...)
	if overrun := t.DiskOverrun(); overrun != nil {
		addField("Overrun", ansi.Yellow, strings.Join(overrun.Lines(), "\n"))
	}
	if t.Err != nil {
		addField("Error", ansi.Red, t.Err.Error())
	}
	if t.Name != t.ID {
		addField("Name", ansi.Plain, t.Name)
	}
	if job := t.Job(); job != t.Name {
		addField("Job", ansi.Plain, job)
	}
	addField("Labels", ansi.Plain, labelWords(t.Header.Labels))
	addField("Started", ansi.Plain, describeStart(&t.Header))
	addField("Ports", ansi.Plain, units.Ports(t.Header.Ports))
	if t.Agent != nil {
		addField("Agent", ansi.Plain, joinNonEmpty(", ", t.Agent.Hostname, t.Agent.Address, t.Agent.ID))
	}
	if t.Sandbox != "" { // one line whatever the width, so that it can be copied
		lines = append(lines, labelled("Sandbox", plain(t.Sandbox)))
	}
	lines = slices.Concat(lines, []text{nil}, resourceLines(t, now, width))
	addField("Advice", ansi.Plain, strings.Join(t.Advice().Lines(), "\n"))
	if t.Members != nil {
		return slices.Concat(lines, []text{nil}, memberLines(t, now, width))
	}
	if processes := processLines(t, now, width); processes != nil {
		return slices.Concat(lines, []text{nil}, processes)
	}
	return lines
}

func describeStart(h *checkpoint.Header) string {
	var when, who string
	if !h.Launched.IsZero() {
		when = h.Launched.UTC().Format("2006-01-02 15:04:05 UTC")
	}
	if h.User != "" {
		who = joinNonEmpty(" on ", "as "+h.User, h.Hostname)
	}
	return joinNonEmpty(", ", when, who)
}

func labelWords(labels map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		words = append(words, key+"="+labels[key])
	}
	return strings.Join(words, " ")
}

func age(t *tasks.Task, now time.Time) string {
	var ended, elapsed string
	if !t.Ended.IsZero() {
		ended = wholeSeconds(now.Sub(t.Ended)) + " ago"
	}
	switch {
	case !view.HasElapsed(t):
	case !t.Active():
		elapsed = "after " + units.Duration(t.Elapsed(now))
	case t.IsUnreachable():
		elapsed = "(started " + wholeSeconds(t.Elapsed(now)) + " ago)"
	case t.State == checkpoint.TaskActive:
		elapsed = "for " + wholeSeconds(t.Elapsed(now))
	default:
		elapsed = "after " + wholeSeconds(t.Elapsed(now))
	}
	return joinNonEmpty(", ", ended, elapsed)
}

func labelled(label string, value text) text {
	return slices.Concat(styled(ansi.Dim, "%-*s", labelColumns, label), value)
}

// paragraph wraps value at spaces. Every line is indented, so that a task's
// text cannot imitate a field.
func paragraph(label string, s ansi.Style, value string, width int) (lines []text) {
	for line := range strings.Lines(strings.TrimSpace(value)) {
		rest := printable.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
		for rest != "" {
			head, tail := rest, ""
			if width > 2*labelColumns {
				head, tail = printable.Cut(rest, width-labelColumns)
			}
			splitsWord, space := tail != "" && tail[0] != ' ', strings.LastIndexByte(head, ' ')
			if splitsWord && space > 0 {
				head, tail = rest[:space], rest[space:]
			}
			if head == "" {
				head, tail = tail, "" // one character, wider than the screen
			}
			lines = append(lines, labelled(label, styled(s, "%s", head)))
			label, rest = "", strings.TrimLeft(tail, " ")
		}
	}
	return lines
}
