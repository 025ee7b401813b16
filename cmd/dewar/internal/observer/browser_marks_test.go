package observer

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

func TestMarksInABrowser(t *testing.T) {
	inTabs(t, map[string]func(*tab){
		"inexact": browseInexactFigures, "failed runs": browseFailedRuns, "set-up": browseAFailureInSetUp, "unrecorded": browseAnUnrecordedFailure,
		"disk overrun": browseADiskOverrun,
	})
}

func browseInexactFigures(b *tab) {
	fromAgent := func() *usage.Sample {
		return steady(&usage.Sample{Timestamp: indextest.Seconds(time.Now()), Collector: usage.CollectorProcess, Source: tasks.SourceAgent, CpusRate: new(0.5)})
	}
	rough, bounded := fromAgent(), fromAgent()
	rough.CpusRateEstimate, rough.MemAgentBytes = true, new(uint64(300<<20))
	bounded.MemRssLowerBound, bounded.MemRssBytes = true, new(uint64(100<<20))
	b.add(spec{ID: "rough"}).Sample(rough)
	b.add(spec{ID: "bounded", Launched: time.Now().Add(-time.Hour)}).Sample(bounded)
	b.refresh()

	b.open("/")
	b.showsOnly("td.use b", "~0.50|~300 MiB|–|0.50|≥100 MiB|–")
	b.showsOnly(".tile b", "2|~1.00|≥~400 MiB|–")
	b.showsOnly(".tile .unmeasured", "2 not measured")
	b.open("/task/rough")
	b.showsOnly(".chart:has(canvas) :is(h3, b)", "CPU coresestimate|~0.50|Memoryestimate|~300 MiB")
	b.open("/task/bounded")
	b.showsOnly(".chart:has(canvas) :is(h3, b)", "CPU cores|0.50|Memoryat least|≥100 MiB")
	b.until(`document.querySelector(".chart .tag").title.includes("shared memory")`)
}

func browseFailedRuns(b *tab) {
	at := func(secs time.Duration) time.Time { return time.Now().Add(secs*time.Second - time.Minute) }
	web := b.add(spec{ID: "web"})
	web.Start("main", at(1))
	web.Exit("main", 3, at(10))
	web.Start("main", at(11))
	web.Signal("main", 11, at(20))
	web.Start("main", at(21))
	b.open("/task/web")
	b.showsOnly(".processes .error", "2 failed")
	b.until(`document.querySelectorAll(".lane .run.failed").length === 2`)
}

func browseAFailureInSetUp(b *tab) {
	web := b.add(spec{ID: "web"})
	web.Append("stderr", "no such user: nobody-at-all\n")
	web.End(checkpoint.TaskFailed, "The user does not exist.")
	b.refresh()
	b.open("/")
	b.shows(".result", "The user does not exist.")
	b.press("a.task")
	b.shows(".notice.bad", "The user does not exist.Nothing ran")
	b.showsOnly(".chart, .processes td.state", "Never ran|Never ran")
	b.press(".notice a")
	b.shows(".log", "no such user")
}

// The agent could not start the executor, so only Mesos knows of the task.
func browseAnUnrecordedFailure(b *tab) {
	info, err := protocol.EncodeRecord(&mesos.Task{Name: "shop", State: mesos.TASK_STAGING.Enum()})
	testenv.Must(b.t, err)
	s := indextest.New(b.t, b.root, spec{ID: "unfetched"})
	testenv.Must(b.t, os.RemoveAll(s.Path("checkpoints")))
	s.Append("stderr", "Failed to fetch the archive\n")
	s.Update(indextest.AgentUpdate(mesos.REASON_CONTAINER_LAUNCH_FAILED, "Failed to launch container."))
	testenv.Must(b.t, os.WriteFile(filepath.Join(filepath.Dir(s.Updates()), protocol.TaskInfoFile), info, 0o600))
	b.refresh()
	b.open("/")
	b.shows(".result", "Failed to launch container.")
	b.press("a.task")
	b.shows(".notice.bad", "Failed to launch container.Nothing ran")
	b.showsOnly(".tabs a", "Overview|Files|Executor")
	b.showsOnly(".empty, .chart, .notice.warn", "")
	b.press(".notice a")
	b.shows(".log", "Failed to fetch")
}
