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
func begin(t *testing.T) (*Dirs, string) {
	t.Helper()
	dir := t.TempDir()
	sandbox := must(dirfd.Open(dir))
	defer sandbox.Close()
	dirs := must(MakeDirs(sandbox, "id"))
	t.Cleanup(dirs.Close)
	if err := dirs.Begin(&thermos.RunnerHeader{TaskID: new("id")}, []byte("{}"), 1); err != nil {
		t.Fatal(err)
	}
	return dirs, filepath.Join(dir, checkpoint.RecordDir("id"), checkpoint.RunnerFile)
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
	dirs, path := begin(t)
	j := must(Open(dirs))
	runOnce(j, "a", 3)
	j.file.Close()
	if err := os.Truncate(path, must(os.Stat(path)).Size()-5); err != nil {
		t.Fatal(err)
	}
	j = must(Open(dirs))
	j.Exited("a", 0, false)
	if err := j.Finish(Outcome{State: checkpoint.TaskSuccess, Cause: "why"}); err != nil {
		t.Fatal(err)
	}
	state := fold(t, path)
	if runs := state.Process("a").Runs; len(runs) != 1 || runs[0].State != checkpoint.RunSuccess || state.Current().Cause != "why" {
		t.Errorf("runs %+v, status %+v", runs, state.Current())
	}
	if dirs.active.Exists("id") || !dirs.finished.Exists("id") {
		t.Error("the task is not filed as finished")
	}
}

func TestDamageIsNotWrittenOver(t *testing.T) {
	dirs, path := begin(t)
	damaged := append(must(os.ReadFile(path)), 0, 0, 0, 2, 99, 99)
	if err := os.WriteFile(path, damaged, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dirs); err == nil || !strings.Contains(err.Error(), "offset") {
		t.Errorf("error: %v", err)
	}
	if string(must(os.ReadFile(path))) != string(damaged) {
		t.Error("the file was changed")
	}
}

func TestRecordsWaitOutAFullDisk(t *testing.T) {
	testenv.Linux(t)
	dirs, path := begin(t)
	j := must(Open(dirs))
	var told []error
	j.OnBacklog = func(err error) { told = append(told, err) }
	disk, full := j.file, must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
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
	dirs, path := begin(t)
	j := must(Open(dirs))
	runOnce(j, "once", 0)
	for i := range runs {
		runOnce(j, "daemon", i%2)
		if i == 2500 { // a successor carries the count on
			j.file.Close()
			j = must(Open(dirs))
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
	dirs, path := begin(t)
	j := must(Open(dirs))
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
	const verdicts = 5 * RetainedRuns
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
	if len(kept) > 2*RetainedRuns+1 || kept[0].Process != "quiet" || kept[1].Failures != verdicts-len(kept)+1 || len(kept) <= RetainedRuns || len(state.Statuses) != 1 {
		t.Errorf("%d verdicts are kept, from %+v, and %d states", len(kept), kept[:2], len(state.Statuses))
	}
	if len(j.State.Health) != 2 {
		t.Errorf("the runner holds %d verdicts", len(j.State.Health))
	}
}
