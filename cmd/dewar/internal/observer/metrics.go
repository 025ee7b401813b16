package observer

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/proto/usage"
)

// What a task can add to a scrape, whatever it writes.
const (
	maxLabelBytes = 255
	maxGPUs       = 32
)

func (o *Observer) metrics() http.Handler {
	own := prometheus.NewRegistry()
	own.MustRegister(prometheus.NewProcessCollector(prometheus.ProcessCollectorOpts{})) //nolint:staticcheck // its new home, package collectors, brings in database/sql
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := own.Gather()
		families = append(families, o.gather(time.Now())...)
		slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
		return families, err
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      zap.NewStdLog(o.cfg.Log),
	})
}

// gather builds the families itself. A Collector's metrics would each be
// copied, checked, hashed and sorted, which is most of the cost of a scrape.
func (o *Observer) gather(now time.Time) []*dto.MetricFamily {
	m := newFamilies()
	m.addTasks(o.index.Tasks(), now)
	if o.cfg.Cluster != nil {
		m.addAgents(view.CountAgents(o.index.Agents()))
	}
	o.ends.gather(m)
	m.historyFailing.add(oneIf(o.history.problem() != ""))
	m.refreshed.add(new(view.Seconds(o.index.Refreshed())))
	m.refreshTook.add(new(o.last.Load().took.Seconds()))
	return slices.DeleteFunc(m.all, func(f *dto.MetricFamily) bool { return len(f.Metric) == 0 })
}

func (m *families) addAgents(counts view.AgentCounts) {
	m.agents.add(new(float64(counts.Active)), label("state", string(tasks.AgentActive)))
	m.agents.add(new(float64(counts.Recovering)), label("state", string(tasks.AgentRecovering)))
	m.agents.add(new(float64(counts.Unreachable)), label("state", string(tasks.AgentUnreachable)))
}

func (m *families) addTasks(listed []*tasks.Task, now time.Time) {
	states := map[checkpoint.TaskState]float64{}
	unreadable := 0.0
	seen := map[string]bool{}
	for _, t := range listed {
		states[t.State]++
		if t.Err != nil && !t.IsUnreachable() {
			unreadable++
		}
		if !t.Active() {
			continue
		}
		// Of two active tasks with one id, the newer has the series.
		id := labelValue(t.ID)
		if !seen[id] {
			seen[id] = true
			m.addTask(t, []*dto.LabelPair{label("task_id", id)}, now)
		}
	}
	for state := checkpoint.TaskActive; state <= checkpoint.TaskFinalizing; state++ {
		m.tasks.add(new(states[state]), label("state", strings.ToLower(state.String())))
	}
	m.unreadable.add(&unreadable)
}

// addTask adds an active task. A figure that is unknown or stale has no series.
func (m *families) addTask(t *tasks.Task, id []*dto.LabelPair, now time.Time) {
	info := []*dto.LabelPair{
		m.sharedLabel("executor", t.Executor.String()), m.sharedLabel("framework_id", t.FrameworkID),
		m.sharedLabel("job_name", t.Job()), m.sharedLabel("name", t.Name), id[0], m.sharedLabel("user", t.Header.User),
	}
	if t.Agent != nil {
		info = slices.Concat([]*dto.LabelPair{m.sharedLabel("agent", t.Agent.Name())}, info)
		m.unreachable.add(oneIf(t.IsUnreachable()), id...)
	}
	m.info.add(new(1.0), info...)
	m.started.add(new(view.Seconds(t.Header.Launched)), id...)
	m.cpuReserved.add(nonzero(t.Header.CPUs), id...)
	m.memReserved.add(nonzero(float64(t.Header.MemBytes)), id...)
	m.diskReserved.add(nonzero(float64(t.Header.DiskBytes)), id...)
	m.gpusReserved.add(nonzero(float64(t.Header.GPUs)), id...)
	if t.Health != nil && !t.IsUnreachable() {
		m.healthy.add(oneIf(t.Health.Healthy), id...)
	}
	if !t.Unrecorded {
		m.restarts.add(new(float64(t.Restarts())), id...)
		m.crashed.add(new(float64(len(t.Crashed))), id...)
		if t.Health != nil {
			m.failedChecks.add(new(float64(t.Health.Failures)), id...)
		}
	}
	if t.Ready != nil && !t.IsUnreachable() {
		m.ready.add(oneIf(*t.Ready), id...)
	}
	if t.Latest.Disk != nil && t.Header.DiskBytes > 0 {
		m.diskOverrun.add(oneIf(t.DiskOverrun() != nil), id...)
	}
	if t.Usage != nil || t.Statistics != nil {
		m.addUsage(t, id, now)
	}
}

func (m *families) addUsage(t *tasks.Task, id []*dto.LabelPair, now time.Time) {
	samples := exportedSamples(t)
	isStale := view.IsStale(t, now)
	if t.Statistics != nil {
		isStale = !view.IsFresh(t, t.Statistics, now)
	}
	m.stale.add(oneIf(isStale), id...)

	s := current(t, samples.Process, now)
	m.cpu.add(s.CpusSystemTimeSecs, m.system, id[0])
	m.cpu.add(s.CpusUserTimeSecs, m.user, id[0])
	m.throttled.add(s.CpusThrottledTimeSecs, id...)
	m.rss.add(float(s.MemRssBytes), id...)
	m.agentMem.add(float(s.MemAgentBytes), id...)
	m.cache.add(float(s.MemCacheBytes), id...)
	m.oomKills.add(float(s.MemOomKills), id...)
	m.processes.add(float(s.Processes), id...)
	m.threads.add(float(s.Threads), id...)
	m.read.add(float(s.IoReadBytes), id...)
	m.written.add(float(s.IoWriteBytes), id...)
	m.cpuWait.add(s.CpusPressureSecs, id...)
	m.memWait.add(s.MemPressureSecs, id...)
	m.ioWait.add(s.IoPressureSecs, id...)
	m.disk.add(float(current(t, samples.Disk, now).DiskUsedBytes), id...)
	m.addGPUs(current(t, samples.GPU, now).Gpus, id[0])
}

// exportedSamples returns the samples of one source. An agent counts the executor too, so a series
// must not pass between its figures and the task's own: each step down would look like a counter's reset.
func exportedSamples(t *tasks.Task) usage.Latest {
	if t.Statistics != nil {
		return usage.Latest{Process: t.Statistics, Disk: t.Statistics}
	}
	own := t.Latest
	if own.Process.GetSource() == tasks.SourceAgent {
		own.Process = nil
	}
	return own
}

func (m *families) addGPUs(gpus []*usage.GPU, id *dto.LabelPair) {
	for i, gpu := range window(gpus, 0, maxGPUs) {
		labels := []*dto.LabelPair{label("gpu", strconv.Itoa(i)), id}
		m.gpuBusy.add(scaled(gpu.UtilizationPercent, 0.01), labels...)
		m.gpuMem.add(float(gpu.MemUsedBytes), labels...)
		m.gpuCapacity.add(float(gpu.MemTotalBytes), labels...)
		m.gpuHeat.add(gpu.TemperatureCelsius, labels...)
		m.gpuPower.add(gpu.PowerWatts, labels...)
	}
}

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

// labelValue escapes control characters, which the format would pass on to terminals and alerts.
func labelValue(text string) string {
	bounded := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxLabelBytes)], "?") }
	return bounded(printable.Text(bounded(text)))
}

func oneIf(holds bool) *float64 {
	if holds {
		return new(1.0)
	}
	return new(0.0)
}

func nonzero(figure float64) *float64 {
	if figure == 0 {
		return nil
	}
	return &figure
}

func float(n *uint64) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n))
}

func scaled(figure *float64, factor float64) *float64 {
	if figure == nil {
		return nil
	}
	return new(*figure * factor)
}
