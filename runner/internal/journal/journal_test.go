package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/thermos"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// begin returns a new task's place, and the path of its checkpoint.
func begin(t *testing.T) (Place, string) {
	t.Helper()
	dir := t.TempDir()
	place := Place{Sandbox: must(dirfd.Open(dir)), TaskID: "id"}
	t.Cleanup(func() { place.Sandbox.Close() })
	file := must(place.Create())
	defer file.Close()
	testenv.Must(t, Begin(file, &thermos.RunnerHeader{TaskID: new("id")}, 1))
	testenv.Must(t, place.StoreTask(func() ([]byte, error) { return []byte("{}"), nil }))
	return place, filepath.Join(dir, place.checkpointPath())
}

// open is Open for the file that is in place.
func open(place Place, limitBytes int64) (*Journal, error) {
	path := filepath.Join(place.Sandbox.Path(), place.checkpointPath())
	return Open(place, must(os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)), limitBytes)
}

func fold(t *testing.T, path string) *checkpoint.State {
	t.Helper()
	file := must(os.Open(path))
	defer file.Close()
	var state checkpoint.State
	if end, err := state.Fold(file, 0); err != nil || end != must(file.Stat()).Size() {
		t.Fatalf("folded to %d: %v", end, err)
	}
	return &state
}

func runOnce(j *Journal, name string, code int) {
	j.Waiting(name)
	j.Running(name, 7)
	j.Exited(name, code, false)
}

func TestTheNextWriterCutsATornTail(t *testing.T) {
	place, path := begin(t)
	j := must(open(place, 0))
	runOnce(j, "a", 3)
	j.file.Close()
	if err := os.Truncate(path, must(os.Stat(path)).Size()-5); err != nil {
		t.Fatal(err)
	}
	j = must(open(place, 0))
	j.Exited("a", 0, false)
	if err := j.Finish(Outcome{State: checkpoint.TaskSuccess, Cause: "why"}); err != nil {
		t.Fatal(err)
	}
	state := fold(t, path)
	if runs := state.Process("a").Runs; len(runs) != 1 || runs[0].State != checkpoint.RunSuccess || state.Current().Cause != "why" {
		t.Errorf("runs %+v, status %+v", runs, state.Current())
	}
	active, finished := must(place.Sandbox.MkdirAll(checkpoint.ActiveDir)), must(place.Sandbox.MkdirAll(checkpoint.FinishedDir))
	if active.Exists("id") || !finished.Exists("id") {
		t.Error("the task is not filed as finished")
	}
}

func TestDamageIsNotWrittenOver(t *testing.T) {
	place, path := begin(t)
	damaged := append(must(os.ReadFile(path)), 0, 0, 0, 2, 99, 99)
	if err := os.WriteFile(path, damaged, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := open(place, 0); err == nil || !strings.Contains(err.Error(), "offset") {
		t.Errorf("error: %v", err)
	}
	if string(must(os.ReadFile(path))) != string(damaged) {
		t.Error("the file was changed")
	}
}

func TestRecordsWaitOutAFullDisk(t *testing.T) {
	testenv.Linux(t)
	place, path := begin(t)
	j := must(open(place, 0))
	var told []error
	j.OnBacklog = func(err error) { told = append(told, err) }
	disk, full := j.file, must(place.Sandbox.Adopt("full", must(os.OpenFile("/dev/full", os.O_WRONLY, 0))))
	defer full.Close()
	j.file = full
	runOnce(j, "a", 0)
	j.file = disk
	runOnce(j, "b", 0)
	if len(told) != 2 || !errors.Is(told[0], syscall.ENOSPC) || told[1] != nil {
		t.Errorf("told %v", told)
	}
	if state := fold(t, path); len(state.Processes) != 2 {
		t.Errorf("processes: %+v", state.Processes)
	}

	j.file = full
	for runs := 0; j.Overflow() == nil; runs++ {
		if runOnce(j, strings.Repeat("c", 255), 0); runs > maxBacklogBytes/1000 {
			t.Fatal("the backlog has no bound")
		}
	}
	disk.Close()
}

func TestALongHistoryIsBounded(t *testing.T) {
	const runs = 6*RetainedRuns + 10
	place, path := begin(t)
	j := must(open(place, 0))
	runOnce(j, "once", 0)
	for i := range runs {
		runOnce(j, "daemon", i%2)
		if i == 2500 { // a successor carries the count on
			j.file.Close()
			j = must(open(place, 0))
		}
	}
	j.file.Close()
	state := fold(t, path)
	daemon := state.Process("daemon")
	if n := len(daemon.Runs); n < RetainedRuns || n > 3*RetainedRuns {
		t.Errorf("%d runs are stored", n)
	}
	if daemon.Last().Number != runs-1 || daemon.Failures != runs/2 || daemon.Seq != 4*runs-1 {
		t.Errorf("run %d, failures %d, sequence number %d", daemon.Last().Number, daemon.Failures, daemon.Seq)
	}
	if state.Header == nil || len(state.Statuses) != 1 || len(state.Process("once").Runs) != 1 {
		t.Error("other records were dropped")
	}
}

func TestCompactionKeepsWhatASuccessorNeeds(t *testing.T) {
	place, path := begin(t)
	j := must(open(place, 0))
	j.Health(checkpoint.Health{Process: "quiet", Healthy: true, Time: time.UnixMilli(1)})
	for run := range 2*RetainedRuns + 1 {
		j.Waiting("p")
		j.Running("p", 100)
		if run == 0 {
			j.Ready("p")
		}
		j.Interrupted("p", checkpoint.InterruptedRestart, "")
		j.Exited("p", 1, false)
	}
	const verdicts = 20 * RetainedRuns
	for i := range verdicts {
		verdict := checkpoint.Health{Time: time.UnixMilli(int64(1 + i)), Failures: i}
		j.Health(verdict)
		j.Health(verdict) // as a successor is sent it
	}
	state := fold(t, path)
	if p := state.Process("p"); !p.WasReady || p.Restarts != 2*RetainedRuns+1 || p.Failures != 0 || p.Runs[0].Number == 0 || !p.Runs[0].Restarted {
		t.Errorf("ready %v, %d restarts, %d failures, from %+v", p.WasReady, p.Restarts, p.Failures, p.Runs[0])
	}
	kept := state.Health
	if size, needed := j.file.Size(), j.retainedBytes(); size > 2*needed+1024 {
		t.Errorf("the file has %d bytes, for %d that are retained", size, needed)
	}
	if kept[0].Process != "quiet" || kept[1].Failures != verdicts-len(kept)+1 || len(kept) <= RetainedRuns || len(state.Statuses) != 1 {
		t.Errorf("%d verdicts are kept, from %+v, and %d states", len(kept), kept[:2], len(state.Statuses))
	}
	if len(j.State.Health) != 2 {
		t.Errorf("the runner holds %d verdicts", len(j.State.Health))
	}
}

func TestALimitDropsOldRunsAndVerdicts(t *testing.T) {
	const limit, runs = 96 << 10, 3000
	place, path := begin(t)
	j := must(open(place, limit))
	defer j.file.Close()
	// The old file is still there when the new one is whole.
	j.OnNewFile = func(file *os.File) {
		if both := must(file.Stat()).Size() + must(os.Stat(path)).Size(); both > limit+1024 {
			t.Fatalf("the two files take %d bytes", both)
		}
	}
	for i := range runs {
		runOnce(j, "daemon", 1)
		j.Health(checkpoint.Health{Time: time.UnixMilli(int64(1 + i)), Message: strings.Repeat("x", 200)})
		if size := must(os.Stat(path)).Size(); size > limit {
			t.Fatalf("the file has %d bytes", size)
		}
	}
	state := fold(t, path)
	if p := state.Process("daemon"); p.Failures != runs || len(p.Runs) < 2*minRetainedRuns || len(state.Health) < 2*minRetainedRuns {
		t.Errorf("%d failures, %d runs and %d verdicts", p.Failures, len(p.Runs), len(state.Health))
	}
}
