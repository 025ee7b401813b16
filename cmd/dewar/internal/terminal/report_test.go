package terminal

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/history"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/proto/usage"
)

// addRuns ends a run of a job for each peak. Each lasted an hour, with 2 CPUs and 1 GiB.
func addRuns(t *testing.T, root, job string, state checkpoint.TaskState, peaksMiB ...uint64) {
	for i, peak := range peaksMiB {
		s := indextest.New(t, root, indextest.Spec{ID: fmt.Sprintf("%x-%v-%d", job, state, i), Name: job, Launched: time.Now().Add(-time.Hour)})
		s.Sample(indextest.Summary(time.Now(), float64(peak)/1000, peak<<20))
		s.End(state, "")
	}
}

func reportText(t *testing.T, root string, options ReportOptions) string {
	t.Helper()
	var out bytes.Buffer
	options.Roots = []string{root}
	testenv.Must(t, Report(&out, options))
	return out.String()
}

func reportJobs(t *testing.T, root string, options ReportOptions) (jobs []history.Job) {
	t.Helper()
	options.JSON = true
	testenv.Must(t, json.Unmarshal([]byte(reportText(t, root, options)), &jobs))
	return jobs
}

func TestReport(t *testing.T) {
	root := t.TempDir()
	addRuns(t, root, "tight", checkpoint.TaskSuccess, 1000)
	addRuns(t, root, "www/prod/etl", checkpoint.TaskSuccess, 100, 120, 110)
	addRuns(t, root, "www/prod/etl", checkpoint.TaskKilled, 10)
	addRuns(t, root, "once", checkpoint.TaskSuccess, 50)
	indextest.New(t, root, indextest.Spec{ID: "new", Name: "just started"})

	jobs := reportJobs(t, root, ReportOptions{})
	var names []string
	for _, j := range jobs {
		names = append(names, j.Name)
	}
	if want := []string{"www/prod/etl", "once", "tight", "just started"}; !slices.Equal(names, want) {
		t.Fatalf("the order is %q, want %q", names, want)
	}
	etl, started := jobs[0], jobs[3]
	if used := *etl.Used.MemBytes; etl.Runs != 4 || etl.Reasons["finished"] != 3 || etl.Reasons["killed"] != 1 || used != (history.Spread{Median: 100 << 20, P95: 120 << 20, Highest: 120 << 20}) {
		t.Errorf("got %+v, which used %v", etl, used)
	}
	if frees := 1<<30 - float64(etl.Advice.MemBytes); *etl.Frees.MemBytes != frees || *etl.FreesHours.MemBytes < 4*frees || *etl.FreesHours.MemBytes > 4.5*frees {
		t.Errorf("%s frees %v, and %v over 4 hours", etl.Advice.Flags(), *etl.Frees.MemBytes, *etl.FreesHours.MemBytes)
	}
	if started.Runs != 0 || started.Active != 1 || started.Used.MemBytes != nil || started.Advice != nil || started.Frees.MemBytes != nil {
		t.Errorf("a job that has not been measured is %+v", started)
	}
	text := reportText(t, root, ReportOptions{})
	for _, pattern := range []string{
		`^www/prod/etl  4 runs: 3 finished, 1 killed`, `^  memory +1.0 GiB +1000 MiB +1000 MiB +1000 MiB +1.1 GiB +-128 MiB`,
		`^  memory +1.0 GiB( +-){6}$`, `--cpus 1 --mem 1152 `, `only 3 finished runs`, `^just started  1 run: 1 active  `,
	} {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
	if jobs := reportJobs(t, root, ReportOptions{Job: "www/*"}); len(jobs) != 1 {
		t.Errorf("--job gives %+v", jobs)
	}
	if jobs := reportJobs(t, root, ReportOptions{Since: time.Nanosecond}); len(jobs) != 1 || jobs[0].Active != 1 {
		t.Errorf("--since gives %+v", jobs)
	}
	if text := reportText(t, root, ReportOptions{Job: "etl", JSON: true}); text != "[]\n" {
		t.Errorf("no match gives %q", text)
	}
}

func TestTheHighestPeakIsMarkedIfARunMayHaveGoneHigher(t *testing.T) {
	bounded := func(peakMiB, boundMiB uint64) *usage.Sample {
		sample := indextest.Summary(time.Now(), 1, peakMiB<<20)
		sample.Summary.MemPeakBoundBytes = new(boundMiB << 20)
		return sample
	}
	for name, test := range map[string]struct {
		last   *usage.Sample
		marked bool
	}{
		"exact":         {indextest.Summary(time.Now(), 1, 100<<20), false},
		"bounded below": {bounded(100, 300), false},
		"bounded above": {bounded(100, 301), true},
		"no summary":    {indextest.Process(time.Now(), 1, 100<<20), true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			other := indextest.New(t, root, indextest.Spec{ID: "other", Name: "etl", Launched: time.Now().Add(-time.Hour)})
			other.Sample(test.last)
			other.End(checkpoint.TaskFailed, "")
			addRuns(t, root, "etl", checkpoint.TaskSuccess, 300)
			file := must(history.Open(filepath.Join(t.TempDir(), "db"), 0))
			defer file.Close()
			for _, from := range []string{root, t.TempDir()} { // the second has only the history
				text := reportText(t, from, ReportOptions{History: file})
				if strings.Contains(text, ">300 MiB") != test.marked || strings.Contains(text, "> at least this much") != test.marked {
					t.Errorf("got\n%s", text)
				}
				if used := reportJobs(t, from, ReportOptions{History: file})[0].Used; used.MemBytes.AtLeast != test.marked || used.CPUs.AtLeast {
					t.Errorf("got %+v of memory, and %+v of CPU", used.MemBytes, used.CPUs)
				}
				rows := must(csv.NewReader(strings.NewReader(reportText(t, from, ReportOptions{History: file, CSV: true}))).ReadAll())
				if got := rows[1][slices.Index(rows[0], "max_mem_bytes_at_least")]; got != fmt.Sprint(test.marked) {
					t.Errorf("the CSV has %q", got)
				}
			}
		})
	}
}

func TestADiskPeakThatWasOnlyPartlyMeasuredIsMarked(t *testing.T) {
	root := t.TempDir()
	s, summary := indextest.New(t, root, indextest.Spec{ID: "etl"}), indextest.Summary(time.Now(), 1, 100<<20)
	summary.Summary.DiskPeakLowerBound = true
	s.Sample(summary)
	s.End(checkpoint.TaskSuccess, "")
	if used := reportJobs(t, root, ReportOptions{})[0].Used; !used.DiskBytes.AtLeast || used.MemBytes.AtLeast {
		t.Errorf("got %+v of disk, and %+v of memory", used.DiskBytes, used.MemBytes)
	}
	if text := reportText(t, root, ReportOptions{CSV: true}); !strings.Contains(text, ",max_disk_bytes_at_least,disk_overruns\n") || !strings.HasSuffix(text, ",false,true,0\n") {
		t.Errorf("got %s", text)
	}
}

func TestARunThatRanOutOfMemoryCannotHaveGoneAboveItsLimit(t *testing.T) {
	root := t.TempDir()
	starved := indextest.New(t, root, indextest.Spec{ID: "starved", Name: "etl"})
	starved.Sample(indextest.Process(time.Now(), 1, 1000<<20)) // of 1,024
	starved.Update(indextest.AgentUpdate(mesos.REASON_CONTAINER_LIMITATION_MEMORY, "Memory limit exceeded"))
	hasLines(t, reportText(t, root, ReportOptions{}), ">1000 MiB")
	addRuns(t, root, "etl", checkpoint.TaskSuccess, 1024)
	if used := reportJobs(t, root, ReportOptions{})[0].Used.MemBytes; used.Highest != 1<<30 || used.AtLeast {
		t.Errorf("got %+v", used)
	}
}

func TestAHeadingSaysHowTheRunsEnded(t *testing.T) {
	job := history.Job{Name: "web", Runs: 3, Active: 2, Reasons: map[checkpoint.Reason]int{"memory": 1, "exit": 2}}
	var out bytes.Buffer
	testenv.Must(t, printLines(ansi.ScreenOf(&out), &out, jobHeading(&job)))
	hasLines(t, out.String(), "web  5 runs: 2 exited with an error, 1 ran out of memory, 2 active")
}

func TestAnEmptyReportNamesTheFlagThatEmptiedIt(t *testing.T) {
	root := t.TempDir()
	addRuns(t, root, "etl", checkpoint.TaskSuccess, 100)
	hasLines(t, reportText(t, root, ReportOptions{Job: "et"}), "--job must match")
	hasLines(t, reportText(t, root, ReportOptions{Since: time.Nanosecond}), "ended in that time.")
}

func TestReportIsTheSameFromSandboxesAndFromTheHistory(t *testing.T) {
	root := t.TempDir()
	file := must(history.Open(filepath.Join(t.TempDir(), "db"), 0))
	defer file.Close()
	addRuns(t, root, "a", checkpoint.TaskSuccess, 100, 300)
	addRuns(t, root, "b", checkpoint.TaskFailed, 200)
	want := reportText(t, root, ReportOptions{JSON: true})
	for _, when := range []string{"at first", "again", "without sandboxes"} {
		if when == "without sandboxes" {
			testenv.Must(t, os.RemoveAll(filepath.Join(root, "slaves")))
		}
		if got := reportText(t, root, ReportOptions{JSON: true, History: file}); got != want {
			t.Errorf("%s, got %s, want %s", when, got, want)
		}
	}
	indextest.New(t, root, indextest.Spec{ID: "new", Name: "a"})
	if jobs := reportJobs(t, root, ReportOptions{History: file, Job: "a"}); len(jobs) != 1 || jobs[0].Runs != 2 || jobs[0].Active != 1 {
		t.Errorf("with an active run, got %+v", jobs)
	}
	if jobs := reportJobs(t, t.TempDir(), ReportOptions{History: file, Since: time.Nanosecond}); len(jobs) != 0 {
		t.Errorf("--since gives %+v", jobs)
	}
}

func TestReportKeepsANameText(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "\t=1": `'\t=1`, "＝1": "'＝1", "007": "'007",
		"a\",=1\n=2": `a",=1\n=2`, "a;=1": "a;=1", "é\x1b[2J": `é\x1b[2J`,
	} {
		root := t.TempDir()
		addRuns(t, root, name, checkpoint.TaskSuccess, 100)
		text := reportText(t, root, ReportOptions{CSV: true})
		rows := must(csv.NewReader(strings.NewReader(text)).ReadAll())
		if len(rows) != 2 || rows[1][0] != want || !strings.Contains(text, "\n\"") {
			t.Errorf("%q gives %q", name, text)
		} else if highest := rows[1][slices.Index(rows[0], "max_mem_bytes")]; highest != "104857600" {
			t.Errorf("max_mem_bytes is %q", highest)
		}
		if text := reportText(t, root, ReportOptions{}); strings.ContainsAny(text, "\x1b\t") {
			t.Errorf("%q gives %q", name, text)
		}
	}
}
