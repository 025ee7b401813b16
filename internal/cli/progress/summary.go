package progress

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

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

	summary, err := labelledSummary(status)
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
		d.print("\n" + d.table(summary) + d.advice(summary, succeeded))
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

	var cpu, memory []string
	if s.CpusTimeSecs != nil {
		cpu = append(cpu, units.Seconds(taskCPUSecs(s))+" of CPU in "+units.Seconds(s.WallTimeSecs))
	}
	if s.GetCpusThrottledTimeSecs() > 0 {
		cpu = append(cpu, "throttled for "+units.Seconds(*s.CpusThrottledTimeSecs))
	}
	if kills := s.GetMemOomKills(); kills > 0 {
		memory = append(memory, fmt.Sprintf("out-of-memory kills: %d", kills))
	}
	row(newGauge("cpu", s.CpusPeakRate, s.GetCpusReserved(), units.Cores), cpu...)
	row(newGauge("memory", s.MemPeakBytes, s.GetMemReservedBytes(), units.Bytes), memory...)
	row(newGauge("disk", s.DiskPeakBytes, s.GetDiskReservedBytes(), units.Bytes))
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

// taskCPUSecs leaves out what the container used before the task started, where
// the summary tells.
func taskCPUSecs(s *usage.Summary) float64 {
	if s.CpusMeanRate == nil {
		return s.GetCpusTimeSecs()
	}
	return *s.CpusMeanRate * s.WallTimeSecs
}

// advice says what to reserve next time.
func (d *Display) advice(s *usage.Summary, succeeded bool) string {
	const megabyte, headroom = 1 << 20, 1.25
	var flags []string
	add := func(flag string, amount, step float64) {
		amount = max(1, math.Ceil(amount/step-1e-9)) * step
		flags = append(flags, "--"+flag+" "+strconv.FormatFloat(math.Round(amount*10)/10, 'f', -1, 64))
	}
	if s.CpusTimeSecs != nil {
		// A task of a few milliseconds keeps a core busy, yet does not need one.
		// Nor is there headroom here: a task short of CPU is slowed, not stopped.
		cores := taskCPUSecs(s)
		if s.WallTimeSecs >= 1 {
			cores = s.GetCpusPeakRate()
		}
		add("cpus", cores, 0.1)
	}
	if s.GetMemOomKills() > 0 && s.GetMemReservedBytes() > 0 {
		add("mem", 2*float64(max(s.GetMemPeakBytes(), s.GetMemReservedBytes()))/megabyte, 16)
	} else if s.MemPeakBytes != nil {
		// Mesos sets no limit below 32 MB.
		add("mem", max(32, headroom*float64(*s.MemPeakBytes)/megabyte), 16)
	}
	if s.DiskPeakBytes != nil {
		add("disk", headroom*float64(*s.DiskPeakBytes)/megabyte, 8)
	}
	if gpus := s.GetGpusReserved(); gpus > 0 {
		add("gpus", float64(gpus), 1)
	}
	if len(flags) == 0 {
		return ""
	}
	text := "\n  Next time, reserve " + d.errs.Paint(ansi.Bold, strings.Join(flags, " "))
	if !succeeded {
		text += ", or more: the task did not finish"
	}
	if s.GetGpusReserved() > 0 && s.GpusPeakUtilizationPercent != nil && *s.GpusPeakUtilizationPercent == 0 {
		text += "\n  The GPUs were idle in every sample."
	}
	return text + "\n"
}
