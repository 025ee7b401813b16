package observer

import (
	"strings"
	"testing"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/testutil/indextest"
)

// addOverruns starts "hoard", which has been over its disk reservation, and "tidy", which has not.
func (s *site) addOverruns() (hoard *indextest.Sandbox) {
	add := func(id string, peak uint64) *indextest.Sandbox {
		sandbox, sample := indextest.New(s.t, s.root, spec{ID: id, Name: id}), indextest.Disk(time.Now(), 1<<30)
		sample.DiskPeakBytes = &peak
		sandbox.Sample(sample)
		return sandbox
	}
	add("tidy", 2<<30)
	hoard = add("hoard", 5<<30)
	s.refresh()
	return hoard
}

func TestDiskOverrunInTheAPIAndMetrics(t *testing.T) {
	s := newSite(t)
	s.add(spec{ID: "unmeasured"})
	s.addOverruns()
	list := fetch[any](s, "/api/v1/tasks?q=over+disk")
	same(t, "matched", at(list, "matched"), 1.0)
	same(t, "the overrun", at(list, "tasks", 0, "disk_overrun"), map[string]any{"peak_bytes": float64(5 << 30), "reserved_bytes": float64(4 << 30)})
	same(t, "tidy's", at(fetch[any](s, "/api/v1/tasks/tidy"), "disk_overrun"), nil)

	jobs := fetch[any](s, "/api/v1/jobs?sort=job")
	same(t, "the jobs", at(jobs, "totals", "disk_overrun_jobs"), []any{"hoard"})
	same(t, "the counts", []any{at(jobs, "jobs", 0, "disk_overruns"), at(jobs, "jobs", 1, "disk_overruns")}, []any{1.0, 0.0})
	same(t, "the run", at(jobs, "jobs", 0, "newest_runs", 0, "disk_overrun"), true)
	same(t, "cut short", at(jobs, "jobs", 0, "newest_runs", 0, "disk_bytes", "cut_short"), nil)

	text := s.get("/metrics").body
	for series, want := range map[string]bool{`{task_id="hoard"} 1`: true, `{task_id="tidy"} 0`: true, `{task_id="unmeasured"}`: false} {
		same(t, series, strings.Contains(text, "\ndewar_task_disk_overrun"+series), want)
	}
}

func browseADiskOverrun(b *tab) {
	hoard := b.addOverruns()
	b.open("/")
	b.showsOnly(".condition .tag", "over disk")
	b.open("/task/hoard")
	b.shows(".notice.warn", "It used 5 GiB of disk, over the 4 GiB reserved.")

	hoard.End(checkpoint.TaskSuccess, "")
	b.refresh()
	b.open("/jobs")
	b.shows(".notice.warn", "runs of 1 job would have been stopped")
	b.showsOnly(".jobs .tag", "1 over disk")
	b.press(".notice.warn a")
	b.showsOnly(".condition .tag", "1 finished|1 over disk")
	b.showsOnly(".job-run-list .tag", "over disk")
}
