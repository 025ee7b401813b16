//go:build mesos && linux

package mesos

import (
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

// Flags for Dewar.
const (
	sampleOften      = "--task-process-collection-interval-secs=0.2"
	measureDiskOften = "--task-disk-collection-interval-secs=0.2"
)

// cgroupSource is the source of a sample from a cgroup.
func cgroupSource() string {
	if cgroupV2() {
		return "cgroup2"
	}
	return "cgroup1"
}

// statistics returns the agent's own figures for a running task's container.
func (k *task) statistics() *usage.Sample {
	k.t.Helper()
	text, err := k.s.agent.get("/monitor/statistics")
	testenv.Must(k.t, err)
	var containers []struct {
		ExecutorID string `json:"executor_id"`
		// A sample's fields have Mesos's names.
		Statistics *usage.Sample
	}
	testenv.Must(k.t, json.Unmarshal(text, &containers))
	for _, container := range containers {
		if container.ExecutorID == k.executorID {
			return container.Statistics
		}
	}
	k.t.Fatalf("the agent has no statistics of %s: %s", k.executorID, text)
	return nil
}

func cpuTime(sample *usage.Sample) float64 {
	return sample.GetCpusUserTimeSecs() + sample.GetCpusSystemTimeSecs()
}

// burn is a command that uses that many seconds of CPU time.
func burn(seconds int) string {
	return `bash -c 'ulimit -S -t ` + strconv.Itoa(seconds) + `; trap exit XCPU; while :; do :; done'`
}

func TestUsageAgreesWithTheAgent(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	// tail holds a line until it ends.
	task := s.launch(s.command(burn(2)+`; { head -c 80M /dev/zero; echo up >trace; sleep 600; } | tail`, sampleOften))
	task.awaitTrace("up")
	before, ours, after := task.statistics(), task.nextSample(), task.statistics()
	t.Logf("CPU time %.3f s, between the agent's %.3f and %.3f; resident memory %d, and the agent's %d",
		cpuTime(ours), cpuTime(before), cpuTime(after), ours.GetMemRssBytes(), after.GetMemRssBytes())
	// The agent rounds user and system time down to 10 ms.
	if got := cpuTime(ours); got < 1.9 || got < cpuTime(before) || got > cpuTime(after)+0.02 {
		t.Error("the CPU times differ")
	}
	if got := float64(ours.GetMemRssBytes()); got < 80*megabyte || math.Abs(got/float64(after.GetMemRssBytes())-1) > 0.02 {
		t.Error("the resident memory differs")
	}
	if ours.Source != cgroupSource() || ours.GetMemLimitBytes() != (taskMemMB+executorMemMB)*megabyte || ours.GetPids() == 0 {
		t.Errorf("the sample is %v", ours)
	}
}

// Without isolation the executor's memory cgroup is the agent's, and its neighbours'.
func TestUsageLeavesNeighboursOut(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a)
		task := s.launch(s.command("echo up >trace; sleep 600", sampleOften))
		task.awaitTrace("up")
		s.launch(s.command(`{ head -c 80M /dev/zero; echo up >trace; sleep 600; } | tail`)).awaitTrace("up")
		if got := task.nextSample(); got.GetMemRssBytes() == 0 || got.GetMemRssBytes() > 40*megabyte || got.GetProcesses() > 2 {
			t.Errorf("the sample is %v", got)
		}
	})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	// It holds more memory than it reserved, and wants more CPU than its limit.
	p := s.process(`{ head -c 70M /dev/zero; echo up >trace; while :; do :; done; } | tail`, sampleOften).reserve("cpus", 0.01).reserve("mem", 32)
	p.limits = map[string]float64{"cpus": 0.02, "mem": 128}
	task := s.launch(p)
	task.awaitTrace("up")
	task.until("throttling", func() bool { return task.lastSample().GetCpusThrottledTimeSecs() > 0 })
	ours, theirs := task.nextSample(), task.statistics()
	// Mesos adds the executor's resources to each limit.
	if math.Abs(ours.GetCpusLimit()-0.12) > 0.001 || ours.GetMemLimitBytes() != (128+executorMemMB)*megabyte ||
		ours.GetMemLimitBytes() != theirs.GetMemLimitBytes() || ours.GetMemRssBytes() < 70*megabyte {
		t.Errorf("the sample is %v, and the agent's %v", ours, theirs)
	}
}

// Mesos's launch helper has used the cgroup before the executor starts.
func TestRatesOfAShortTask(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.command("true"))
	task.finishes()
	summary := task.status().Summary
	if summary.GetCpusTimeSecs() == 0 || summary.GetCpusMeanRate()*summary.GetWallTimeSecs() > summary.GetCpusTimeSecs()-0.01 {
		t.Errorf("the mean rate counts what was used before the task: %v", summary)
	}
	rates := []float64{summary.GetCpusPeakRate(), summary.GetCpusMeanRate()}
	for _, sample := range task.processSamples() {
		rates = append(rates, sample.GetCpusRate())
	}
	if slices.Max(rates) > float64(runtime.NumCPU()) {
		t.Errorf("the rates are %v on %d cores", rates, runtime.NumCPU())
	}
}

// /proc and the cgroup split the time of short processes differently.
func TestSharesStayWithinTheTotals(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.command(`for i in $(seq 1000); do /bin/true; done`, sampleOften))
	task.finishes()
	var user, system float64
	for _, sample := range task.processSamples() {
		user, system = 0, 0
		for _, share := range sample.ByProcess {
			user, system = user+share.GetCpusUserTimeSecs(), system+share.GetCpusSystemTimeSecs()
		}
		if user > sample.GetCpusUserTimeSecs()+1e-6 || system > sample.GetCpusSystemTimeSecs()+1e-6 {
			t.Fatalf("the shares exceed the totals: %v", sample)
		}
	}
	if user+system == 0 {
		t.Error("the process has no share")
	}
}

func TestUsageReports(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.command(untilTerm, sampleOften, "--task-usage-report-interval-secs=0.2"))
	task.until("a report of memory", func() bool {
		return slices.ContainsFunc(task.messages(), func(message []byte) bool {
			var report struct {
				TaskID string `json:"task_id"`
				Sample *usage.Sample
			}
			testenv.Must(t, json.Unmarshal(message, &report))
			return report.TaskID == task.id && report.Sample.GetMemRssBytes() > 0
		})
	})
}
