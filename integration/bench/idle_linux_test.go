package bench

import (
	"flag"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
)

// The default takes in five disk samples, and two of the collections that Go
// forces on an idle program.
var idleFor = flag.Duration("idle", 5*time.Minute, "how long to watch idle tasks")

const settle = 10 * time.Second

func (r *rig) sleepers(processes int, flags ...string) *harness.Executor {
	e := r.machine.Launch(r.agent, r.plan(copies(processes, "exec sleep 86400"), flags...))
	e.Await(mesos.TASK_RUNNING)
	return e
}

// All of them idle at once. Memory is the highest of a reading every few seconds.
func BenchmarkIdle(b *testing.B) {
	r := newRig(b)
	tasks := map[string]*harness.Executor{
		"3-processes":   r.sleepers(3),
		"100-processes": r.sleepers(100),
		"intervals-at-0": r.sleepers(3, "--task-process-collection-interval-secs=0",
			"--task-gpu-collection-interval-secs=0", "--task-disk-collection-interval-secs=0"),
	}
	// The runtime sizes itself by this setting as it would by the host's cores.
	large := r.plan(copies(3, "exec sleep 86400"))
	large.Executor.Command.Environment = &mesos.Environment{Variables: []mesos.Environment_Variable{{Name: "GOMAXPROCS", Value: new("256")}}}
	tasks["as-on-256-cores"] = r.machine.Launch(r.agent, large)
	time.Sleep(settle)
	first, peak := map[string]footprint{}, map[string]float64{}
	for name, e := range tasks {
		first[name] = measure(b, e)
	}
	began := time.Now()
	for time.Since(began) < *idleFor {
		time.Sleep(settle / 2)
		for name, e := range tasks {
			peak[name] = max(peak[name], measure(b, e).anonMB)
		}
	}
	watched := time.Since(began)
	for _, name := range []string{"3-processes", "100-processes", "intervals-at-0", "as-on-256-cores"} {
		last := measure(b, tasks[name])
		b.Run(name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(peak[name], "MB")
			b.ReportMetric(100*float64(last.cpu-first[name].cpu)/float64(watched), "%core")
			b.ReportMetric(float64(last.wakeUps-first[name].wakeUps)/watched.Minutes(), "wake-ups/min")
			b.ReportMetric(float64(last.threads), "threads")
		})
	}
}

func Benchmark200TasksAtOnce(b *testing.B) {
	r := newRig(b)
	each := func(n int) (anonMB, cpuMillis float64, inotify int) {
		var tasks []*harness.Executor
		for range n {
			tasks = append(tasks, r.sleepers(3))
		}
		time.Sleep(settle)
		before := measure(b, tasks...)
		time.Sleep(*idleFor / 5)
		after := measure(b, tasks...)
		for _, e := range tasks {
			e.Shutdown()
			e.End(mesos.TASK_KILLED)
		}
		return after.anonMB / float64(n), milliseconds(after.cpu-before.cpu) / float64(n), after.inotify
	}
	aloneMB, aloneCPU, _ := each(1)
	crowdMB, crowdCPU, inotify := each(200)
	b.ReportMetric(crowdMB/aloneMB, "x-memory-of-one")
	b.ReportMetric(crowdCPU/aloneCPU, "x-cpu-of-one")
	b.ReportMetric(float64(inotify), "inotify-instances")
}
