package terminal

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/history"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// goOverDisk gives a task a peak of 5 GiB, from which it has shrunk.
func goOverDisk(s *indextest.Sandbox) {
	sample := indextest.Disk(time.Now(), 1<<30)
	sample.DiskPeakBytes = new(uint64(5 << 30))
	s.Sample(sample)
}

func TestStatusTellsOfADiskOverrun(t *testing.T) {
	root, now := t.TempDir(), time.Now()
	s := indextest.New(t, root, indextest.Spec{ID: "hoard"})
	goOverDisk(s)
	top := topView{tasks: tasksIn(t, root), by: byCPU}
	hasLines(t, rendered(top.snapshot(now, 80)), "hoard over disk, not stopped")

	var page, asJSON strings.Builder
	testenv.Must(t, Status(&page, must(tasks.InSandbox(s.Dir)), false))
	hasLines(t, page.String(), "Overrun It used 5.0 GiB of disk, over the 4.0 GiB reserved, and was not stopped for it.")
	testenv.Must(t, Status(&asJSON, must(tasks.InSandbox(s.Dir)), true))
	hasLines(t, asJSON.String(), `"disk_overrun": {`, `"peak_bytes": 5368709120,`, `"reserved_bytes": 4294967296`)

	s.End(checkpoint.TaskKilled, "Killed on request.")
	hasLines(t, renderedEach(finishedTable(tasksIn(t, root), now, 0)), "hoard KILLED over disk, not stopped; Killed on request.")
}

func TestReportNamesTheJobsThatWouldBeStopped(t *testing.T) {
	root := t.TempDir()
	addRuns(t, root, "hoard", checkpoint.TaskSuccess, 5000, 100, 5000)
	addRuns(t, root, "tidy", checkpoint.TaskSuccess, 100)
	stopped := indextest.New(t, root, indextest.Spec{ID: "stopped", Name: "stopped"})
	goOverDisk(stopped)
	stopped.End(checkpoint.TaskFailed, "Disk limit exceeded.")
	file := must(history.Open(filepath.Join(t.TempDir(), "db"), 0))
	defer file.Close()
	options := ReportOptions{History: file}

	// One member is stored before its group goes over.
	pod := indextest.Group(t, root, "pod")
	pod.Start("main", time.Now())
	pod.Start("side", time.Now())
	pod.Exit("side", 0, time.Now())
	reportText(t, root, options)
	goOverDisk(pod)
	pod.Exit("main", 0, time.Now())
	pod.End(checkpoint.TaskSuccess, "")

	for _, where := range []string{"in sandboxes", "only in the history"} {
		text := reportText(t, root, options)
		const closing = "\nWith --disk-overrun stop, runs of 3 jobs would have been stopped:\n  hoard\n  pod.main\n  pod.side\n"
		if !strings.HasSuffix(text, closing) || strings.Count(text, "ran out of disk in") != 1 {
			t.Errorf("%s, the report is:\n%s", where, text)
		}
		hasLines(t, text, "2 runs went over the disk reservation, and would have been stopped.")
		hoard := reportJobs(t, root, ReportOptions{History: file, Job: "hoard"})[0]
		if hoard.DiskOverruns != 2 || hoard.Advice.DiskBytes < 5000<<20 {
			t.Errorf("%s, got %+v with %+v", where, hoard, hoard.Advice)
		}
		rows := must(csv.NewReader(strings.NewReader(reportText(t, root, ReportOptions{History: file, Job: "hoard", CSV: true}))).ReadAll())
		if last := len(rows[0]) - 1; rows[0][last] != "disk_overruns" || rows[1][last] != "2" {
			t.Errorf("%s, the CSV is %q", where, rows)
		}
		testenv.Must(t, os.RemoveAll(filepath.Join(root, "slaves")))
	}
	if text := reportText(t, root, ReportOptions{History: file, Job: "tidy"}); strings.Contains(text, "stopped") {
		t.Errorf("without an overrun, the report is:\n%s", text)
	}
}
