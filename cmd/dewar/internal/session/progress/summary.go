package progress

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/internal/text/units"
	"github.com/dewar/dewar/proto/usage"
)

// Finish shows the terminal update, and the summary in its labels or else one made
// from the samples. It reports whether the task succeeded: any other end is
// exit code 1.
func (d *Display) Finish(status mesos.TaskStatus) (succeeded bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.close()
	succeeded = status.GetState() == mesos.TASK_FINISHED
	colour := ansi.Red
	if succeeded {
		colour = ansi.Green
	} else if status.GetState() == mesos.TASK_KILLED {
		colour = ansi.Yellow
	}
	d.status(status, ansi.Bold+";"+colour)

	summary, err := verdict.SummaryIn(&status)
	if err != nil {
		d.printEvent("no summary: " + printable.Text(err.Error()))
	}
	if summary == nil {
		var story []string
		if summary, story = summarize(&d.history, status, d.reserved); hasFigures(summary) {
			story = append(story, "the task left no summary; these peaks are from its samples, and may be low")
		}
		if len(story) > 0 {
			d.printEvent(strings.Join(story, "\n"))
		}
	}
	if hasFigures(summary) {
		ending := new(verdict.FromMesos(&status)).Ending()
		d.print("\n" + d.table(summary) + d.diskOverrun(summary, ending) + d.advice(summary, ending))
	}
	return succeeded
}

func hasFigures(s *usage.Summary) bool {
	return s.CpusTimeSecs != nil || s.MemPeakBytes != nil || s.DiskPeakBytes != nil || s.GpusPeakUtilizationPercent != nil
}

func (d *Display) table(s *usage.Summary) string {
	var table strings.Builder
	table.WriteString(d.errs.Paint(ansi.Dim, fmt.Sprintf("  %-6s %10s %10s", "", "peak", "reserved")) + "\n")
	row := func(g gauge, remarks ...string) {
		line := fmt.Sprintf("  %-6s %10s %10s", g.name, g.used, cmp.Or(g.reserved, "none"))
		if !math.IsNaN(g.share) {
			if d.errs.Escapes {
				line += "  " + d.bar(g, 10)
			}
			line += fmt.Sprintf(" %5s", units.Percent(100*g.share))
		}
		if len(remarks) > 0 {
			line += "  " + d.errs.Paint(ansi.Dim, strings.Join(remarks, ", "))
		}
		table.WriteString(line + "\n")
	}

	var cpu, memory, disk []string
	if s.CpusTimeSecs != nil {
		cpu = append(cpu, units.Seconds(sizing.CPUSecs(s))+" of CPU in "+units.Seconds(s.WallTimeSecs))
	}
	if s.GetCpusThrottledTimeSecs() > 0 {
		cpu = append(cpu, "throttled for "+units.Seconds(*s.CpusThrottledTimeSecs))
	}
	if s.MemPeakBoundBytes != nil {
		memory = append(memory, "at most "+units.Bytes(*s.MemPeakBoundBytes))
	}
	if kills := s.GetMemOomKills(); kills > 0 {
		memory = append(memory, fmt.Sprintf("out-of-memory kills: %d", kills))
	}
	if s.DiskPeakLowerBound {
		disk = append(disk, "or more")
	} else if s.DiskPeakBoundBytes != nil {
		disk = append(disk, "perhaps "+units.Bytes(*s.DiskPeakBoundBytes))
	}
	if rest := s.GetDiskRestPeakBytes(); rest >= 1<<20 {
		disk = append(disk, units.Bytes(rest)+" more in the rest of the sandbox")
	}
	row(newGauge("cpu", s.CpusPeakRate, s.GetCpusReserved(), units.Cores), cpu...)
	row(newGauge("memory", s.MemPeakBytes, s.GetMemReservedBytes(), units.Bytes), memory...)
	row(newGauge("disk", s.DiskPeakBytes, s.GetDiskReservedBytes(), units.Bytes), disk...)
	if s.GetGpusReserved() > 0 || s.GpusPeakUtilizationPercent != nil {
		g := newGauge("gpus", s.GpusPeakUtilizationPercent, 0, units.Percent)
		if s.GetGpusReserved() > 0 {
			g.reserved = strconv.FormatUint(s.GetGpusReserved(), 10)
		}
		row(g, "mean "+units.Optional(s.GpusMeanUtilizationPercent, units.Percent),
			"memory "+units.Optional(s.GpusMemPeakBytes, units.Bytes)+" / "+units.Optional(s.GpusMemTotalBytes, units.Bytes))
	}
	return table.String()
}

// diskOverrun tells of one that the task was not stopped for.
func (d *Display) diskOverrun(s *usage.Summary, ending sizing.Ending) string {
	overrun := verdict.DiskOverrunOf(s.GetDiskPeakBytes(), s.GetDiskReservedBytes(), ending)
	if overrun == nil {
		return ""
	}
	return "\n  " + d.errs.Paint(ansi.Yellow, strings.Join(overrun.Lines(), "\n  ")) + "\n"
}

// advice says what to reserve next time.
func (d *Display) advice(s *usage.Summary, ending sizing.Ending) string {
	advice := sizing.Advise(s, ending)
	if advice == nil {
		return ""
	}
	lines := advice.Lines()
	lines[0] = strings.Replace(lines[0], advice.Flags(), d.errs.Paint(ansi.Bold, advice.Flags()), 1)
	return "\n  " + strings.Join(lines, "\n  ") + "\n"
}
