package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// BenchmarkExecutorCharge reports what the memory cgroup of a task of one
// sleeping process is charged, beside the least that Mesos lets an executor
// reserve. A page of the binary is charged to the container that reads it in.
func BenchmarkExecutorCharge(b *testing.B) {
	const mb, reservedMB = 1 << 20, 32
	for _, binary := range []string{"cached", "uncached"} {
		b.Run(binary, func(b *testing.B) {
			testenv.Root(b)
			m := harness.New(b)
			content, err := os.ReadFile(m.Binary)
			if err != nil {
				b.Fatal(err)
			}
			m.Binary = m.Write("dewar", string(content))
			if binary == "uncached" {
				evictFromPageCache(b, m.Binary)
			}
			e := m.Launch(m.Agent(agent.Config{}), m.PlanTask("{name: idle, processes: [{name: main, cmdline: exec sleep 600}]}"))
			e.Await(mesos.TASK_RUNNING)
			testenv.Until(b, "a few samples", func() bool { return len(e.Files.Samples()) >= 4 })

			// Each figure under its name in cgroup v1, then in v2.
			total := cgroupFigure(b, e.Cgroups, "memory.usage_in_bytes", "memory.current") / mb
			b.ReportMetric(total, "total-MB")
			b.ReportMetric(cgroupFigure(b, e.Cgroups, "memory.stat total_rss", "memory.stat anon")/mb, "anon-MB")
			b.ReportMetric(cgroupFigure(b, e.Cgroups, "memory.stat total_cache", "memory.stat file")/mb, "cache-MB")
			b.ReportMetric(cgroupFigure(b, e.Cgroups, "pids.current"), "threads")
			b.ReportMetric(total/reservedMB, "x-32MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func evictFromPageCache(b *testing.B, path string) {
	file, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	if err = file.Sync(); err == nil {
		err = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	}
	if err != nil {
		b.Fatal(err)
	}
}

// cgroupFigure reads the first of the figures, each "FILE" or "FILE KEY", that
// one of a cgroup's directories has.
func cgroupFigure(b *testing.B, dirs []string, figures ...string) float64 {
	for _, figure := range figures {
		name, key, _ := strings.Cut(figure, " ")
		for _, dir := range dirs {
			text, _ := os.ReadFile(filepath.Join(dir, name)) // most directories lack it
			for line := range strings.Lines(string(text)) {
				rest, found := strings.CutPrefix(line, key)
				if value, err := strconv.ParseFloat(strings.TrimSpace(rest), 64); found && err == nil {
					return value
				}
			}
		}
	}
	testenv.Lacks(b, "needs a cgroup with one of %q", figures)
	return 0
}
