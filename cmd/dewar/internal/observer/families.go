package observer

import (
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// families are the metrics of one scrape.
type families struct {
	all          []*dto.MetricFamily
	user, system *dto.LabelPair
	// shared holds the labels that many tasks have alike, by name and value.
	shared map[[2]string]*dto.LabelPair

	tasks, agents, unreadable, refreshed, refreshTook             family
	ended, lastEnded, historyFailing                              family
	info, started, restarts, stale, unreachable                   family
	healthy, failedChecks, ready, crashed                         family
	cpu, throttled, cpuReserved, cpuWait                          family
	rss, agentMem, cache, memReserved, oomKills, memWait          family
	disk, diskReserved, diskOverrun, read, written, ioWait        family
	processes, threads                                            family
	gpusReserved, gpuBusy, gpuMem, gpuCapacity, gpuHeat, gpuPower family
}

// newFamilies names every metric. The names are a promise.
func newFamilies() *families {
	m := &families{user: label("mode", "user"), system: label("mode", "system"), shared: map[[2]string]*dto.LabelPair{}}
	m.tasks = m.define("dewar_tasks", "Tasks whose sandboxes are on this machine, or with --master those of the cluster, by state.")
	m.agents = m.define("dewar_agents", "With --master, the agents of the cluster, by state.")
	m.unreadable = m.define("dewar_tasks_unreadable", "Tasks whose checkpoint or usage file is damaged or cannot be opened.")
	m.refreshed = m.define("dewar_observer_last_refresh_timestamp_seconds", "When the observer last read the tasks' files.")
	m.refreshTook = m.define("dewar_observer_last_refresh_duration_seconds", "How long that took.")
	m.historyFailing = m.define("dewar_observer_history_failing", "1 if the last write to the history failed.")
	m.ended = m.define("dewar_tasks_ended_total", "Tasks that have ended, by job and reason.")
	m.lastEnded = m.define("dewar_tasks_last_end_timestamp_seconds", "When the last of those ended.")

	m.info = m.define("dewar_task_info", "An active task's job, name, user, framework and executor. Always 1.")
	m.started = m.define("dewar_task_start_time_seconds", "When the task was launched.")
	m.restarts = m.define("dewar_task_restarts_total", "Runs of the task's processes after each one's first.")
	m.stale = m.define("dewar_task_usage_stale", "1 if a collector's sample is overdue or the task's agent is out of reach, in which case those figures are left out.")
	m.unreachable = m.define("dewar_task_unreachable", "With --master, 1 while the task's agent is out of reach, else 0.")

	m.healthy = m.define("dewar_task_healthy", "1 if the newest verdict of the task's health check is healthy, else 0.")
	m.failedChecks = m.define("dewar_task_health_check_failures", "How many health checks in a row have failed.")
	m.ready = m.define("dewar_task_ready", "1 if every process that has a readiness check is ready, else 0.")
	m.crashed = m.define("dewar_task_crashed_processes", "Processes whose last run ended badly, and that have not run again.")

	m.cpu = m.define("dewar_task_cpu_seconds_total", "CPU time that the task has used, by mode.")
	m.throttled = m.define("dewar_task_cpu_throttled_seconds_total", "Time for which the task was held to its CPU limit.")
	m.cpuReserved = m.define("dewar_task_cpu_reserved_cores", "CPUs reserved for the task.")
	m.cpuWait = m.define("dewar_task_cpu_pressure_seconds_total", "Time in which some thread of the task waited for a CPU.")

	m.rss = m.define("dewar_task_memory_rss_bytes", "The task's resident memory, without the file cache.")
	m.agentMem = m.define("dewar_task_memory_agent_bytes", "The task's memory by an agent that cannot tell its resident memory. It may count mapped files, and shared pages many times.")
	m.cache = m.define("dewar_task_memory_cache_bytes", "The task's file cache.")
	m.memReserved = m.define("dewar_task_memory_reserved_bytes", "Memory reserved for the task.")
	m.oomKills = m.define("dewar_task_memory_oom_kills_total", "Processes of the task that the kernel killed for lack of memory.")
	m.memWait = m.define("dewar_task_memory_pressure_seconds_total", "Time in which some thread of the task waited for memory.")

	m.disk = m.define("dewar_task_disk_used_bytes", "Disk space that the task's working directory takes.")
	m.diskReserved = m.define("dewar_task_disk_reserved_bytes", "Disk space reserved for the task.")
	m.diskOverrun = m.define("dewar_task_disk_overrun", "1 if the task has gone over its disk reservation and was not stopped for it, else 0.")
	m.read = m.define("dewar_task_io_read_bytes_total", "Bytes that the task has read from block devices.")
	m.written = m.define("dewar_task_io_written_bytes_total", "Bytes that the task has written to block devices.")
	m.ioWait = m.define("dewar_task_io_pressure_seconds_total", "Time in which some thread of the task waited for I/O.")

	m.processes = m.define("dewar_task_processes", "The task's live processes, descendants included.")
	m.threads = m.define("dewar_task_threads", "The threads of the task's live processes.")

	m.gpusReserved = m.define("dewar_task_gpus_reserved", "GPUs reserved for the task.")
	m.gpuBusy = m.define("dewar_task_gpu_utilization_ratio", "How busy each of the task's GPUs is, from 0 to 1.")
	m.gpuMem = m.define("dewar_task_gpu_memory_used_bytes", "Memory in use on each of the task's GPUs.")
	m.gpuCapacity = m.define("dewar_task_gpu_memory_capacity_bytes", "Memory that each of the task's GPUs has.")
	m.gpuHeat = m.define("dewar_task_gpu_temperature_celsius", "The temperature of each of the task's GPUs.")
	m.gpuPower = m.define("dewar_task_gpu_power_watts", "The power that each of the task's GPUs draws.")
	return m
}

// define adds a gauge, or a counter if the name says so.
func (m *families) define(name, help string) family {
	kind := dto.MetricType_GAUGE
	if strings.HasSuffix(name, "_total") {
		kind = dto.MetricType_COUNTER
	}
	f := &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
	m.all = append(m.all, f)
	return family{f}
}

func (m *families) sharedLabel(name, text string) *dto.LabelPair {
	key := [2]string{name, text}
	if m.shared[key] == nil {
		m.shared[key] = label(name, labelValue(text))
	}
	return m.shared[key]
}

type family struct{ *dto.MetricFamily }

// add adds a series, unless its value is unknown. Labels are in the order of their names.
func (f family) add(value *float64, labels ...*dto.LabelPair) {
	if value == nil {
		return
	}
	metric := &dto.Metric{Label: labels}
	if f.GetType() == dto.MetricType_COUNTER {
		metric.Counter = &dto.Counter{Value: value}
	} else {
		metric.Gauge = &dto.Gauge{Value: value}
	}
	f.Metric = append(f.Metric, metric)
}
