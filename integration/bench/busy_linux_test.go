package bench

import (
	"flag"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

var busyFor = flag.Duration("busy", 30*time.Second, "how long to watch each busy task")

// BenchmarkBusy measures the executor and its runner beside tasks that keep the
// collectors as active as they can be, under a reservation of 256 MiB.
func BenchmarkBusy(b *testing.B) {
	testenv.Root(b)
	for _, load := range []struct{ name, step string }{
		{"computing", ":"},
		{"sawing-to-the-limit", "dd if=/dev/zero of=/dev/null bs=240M count=1; sleep 0.1"},
		{"pulsing", "dd if=/dev/zero of=/dev/null bs=20M count=1; sleep 0.3"},
		{"streaming-through-the-cache", "dd if=/dev/zero of=f bs=1M count=400; rm f"},
		{"everything", "for i in $(seq 20); do dd if=/dev/zero of=f$i bs=10M count=1 & done; wait; rm f*; sleep 0.1"},
	} {
		for _, source := range []string{"cgroup", "procfs"} {
			b.Run(load.name+"/"+source, func(b *testing.B) {
				m := harness.New(b)
				r := &rig{b: b, machine: m, agent: m.Agent(agent.Config{NoCgroups: source == "procfs"})}
				t := copies(1, "while :; do "+load.step+"; done 2>/dev/null")
				t.Resources = task.Resources{CPU: 1, RAMBytes: 256 << 20, DiskBytes: 4 << 30}
				e := m.Launch(r.agent, r.plan(t))
				e.Await(mesos.TASK_RUNNING)
				time.Sleep(settle / 2)
				before, began := measure(b, e), time.Now()
				time.Sleep(*busyFor)
				after := measure(b, e)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(100*float64(after.cpu-before.cpu)/float64(time.Since(began)), "%core")
				b.ReportMetric(float64(len(e.Files.Samples())), "samples")
				e.Shutdown()
				e.End(mesos.TASK_KILLED)
			})
		}
	}
}
