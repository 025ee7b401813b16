package checkpoint

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/proto/thermos"
)

// recording is a checkpoint that the real Thermos wrote.
type recording struct {
	name, dir string
	data      []byte
}

func recordings(t testing.TB) []recording {
	t.Helper()
	paths, err := filepath.Glob("../testdata/thermos/scenarios/*/checkpoint")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	var all []recording
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		dir := filepath.Dir(path)
		all = append(all, recording{filepath.Base(dir), dir, data})
	}
	return all
}

func (r recording) decode(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(r.dir, file))
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func diffStates(want, got *State) string {
	return cmp.Diff(want, got, cmp.AllowUnexported(State{}))
}

func TestFoldGivesWhatThermosDid(t *testing.T) {
	type run struct {
		State      string `json:"state"`
		ReturnCode *int   `json:"return_code"`
	}
	type outcome struct {
		Ports      map[string]int64 `json:"ports"`
		TaskStates []string         `json:"task_states"`
		FinalState string           `json:"final_state"`
		Processes  map[string][]run `json:"processes"`
	}
	for _, r := range recordings(t) {
		t.Run(r.name, func(t *testing.T) {
			var state State
			if end, err := state.Fold(bytes.NewReader(r.data), 0); err != nil || end != int64(len(r.data)) {
				t.Fatalf("Fold = %d, %v; want %d", end, err, len(r.data))
			}
			if h := state.Header; h.TaskID != r.name || h.User != "www-data" || h.FormatVersion != 0 {
				t.Errorf("header %+v", h)
			}
			got := outcome{Ports: state.Header.Ports, FinalState: state.Current().State.String(), Processes: map[string][]run{}}
			for _, status := range state.Statuses {
				got.TaskStates = append(got.TaskStates, status.State.String())
			}
			for _, p := range state.Processes {
				for i, each := range p.Runs {
					got.Processes[p.Name] = append(got.Processes[p.Name], run{each.State.String(), each.ReturnCode})
					if each.Number != i {
						t.Errorf("run %d of %s is numbered %d", i, p.Name, each.Number)
					}
				}
			}
			var want outcome
			r.decode(t, "expected.json", &want)
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-Thermos +ours)\n%s", diff)
			}
		})
	}
}

func TestFoldFollowsAGrowingFile(t *testing.T) {
	for _, r := range recordings(t) {
		var whole, followed State
		if _, err := whole.Fold(bytes.NewReader(r.data), 0); err != nil {
			t.Fatal(err)
		}
		var offset int64
		for size := range len(r.data) + 1 {
			var err error
			if offset, err = followed.Fold(bytes.NewReader(r.data[offset:size]), offset); err != nil {
				t.Fatalf("%s at %d bytes: %v", r.name, size, err)
			}
		}
		if diff := diffStates(&whole, &followed); diff != "" {
			t.Errorf("%s (-at once +byte by byte)\n%s", r.name, diff)
		}
	}
}

func TestZeroState(t *testing.T) {
	var state State
	if state.Current().State != TaskActive || state.Process("a") != nil {
		t.Errorf("Current = %+v, Process = %v", state.Current(), state.Process("a"))
	}
}

func TestDewarsOwnFieldsSurviveTheFile(t *testing.T) {
	waiting, killed := step(400, RunWaiting), step(403, RunKilled)
	waiting.ProcessStatus.Run, waiting.ProcessStatus.Failures = new(int64(100)), new(int64(7))
	killed.ProcessStatus.OutOfMemory, killed.ProcessStatus.MonotonicNs = new(true), new(int64(5e9))
	unstarted := &thermos.RunnerCkpt{ProcessStatus: &thermos.ProcessStatus{
		Process: new("a"), Seq: new(int64(405)), State: new(thermos.ProcessState_FAILED), StartError: new("no shell"),
	}}
	data := encode(t,
		&thermos.RunnerCkpt{RunnerHeader: &thermos.RunnerHeader{
			TaskID: new("t"), LaunchTimeMs: new(int64(1500)), Sandbox: new("/w"), LogDir: new("/w/.logs"),
			Hostname: new("h"), User: new("u"), Ports: map[string]int64{"http": 80}, FormatVersion: new(int32(1)),
			Cpus: new(0.5), MemBytes: new(int64(2)), DiskBytes: new(int64(3)), Gpus: new(int32(4)),
		}},
		waiting, step(401, RunForked), step(402, RunRunning), killed, step(404, RunWaiting), unstarted,
		&thermos.RunnerCkpt{TaskStatus: &thermos.TaskStatus{
			State: new(thermos.TaskState_CLEANING), TimestampMs: new(int64(9000)), MonotonicNs: new(int64(6e9)),
			Outcome: new(thermos.TaskState_FAILED), Cause: new("why"), Reason: new("memory"), ExitCode: new(int32(-9)),
		}},
	)
	var got State
	if _, err := got.Fold(bytes.NewReader(data), 0); err != nil {
		t.Fatal(err)
	}
	process := &Process{Name: "a", Failures: 9, Seq: 405, Runs: []Run{
		{
			Number: 100, State: RunKilled, PID: 11, Started: time.UnixMilli(2250), Stopped: time.UnixMilli(3500),
			StoppedMonotonic: 5 * time.Second, ReturnCode: new(-9), OutOfMemory: true,
		},
		{Number: 101, State: RunFailed, StartError: "no shell"},
	}}
	want := State{
		Header: &Header{
			TaskID: "t", Launched: time.UnixMilli(1500), WorkDir: "/w", LogDir: "/w/.logs", Hostname: "h", User: "u",
			Ports: map[string]int64{"http": 80}, FormatVersion: 1, CPUs: 0.5, MemBytes: 2, DiskBytes: 3, GPUs: 4,
		},
		Statuses:  []Status{{TaskCleaning, time.UnixMilli(9000), 6 * time.Second, TaskFailed, "why"}},
		Processes: []*Process{process},
		Reason:    ReasonMemory,
		ExitCode:  new(-9),
		byName:    map[string]*Process{"a": process},
	}
	if diff := diffStates(&want, &got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestKeepRunsDropsRunsButNotTheirCount(t *testing.T) {
	state := State{KeepRuns: 3}
	var seq int64
	for run := range 1000 {
		end := []RunState{RunFailed, RunKilled}[run%2]
		for _, next := range []RunState{RunWaiting, RunForked, RunRunning, end} {
			if err := state.Apply(step(seq, next)); err != nil {
				t.Fatal(err)
			}
			seq++
		}
	}
	p := state.Process("a")
	if len(p.Runs) != 3 || cap(p.Runs) > 8 || p.Runs[0].Number != 997 || p.Last().Number != 999 || p.Failures != 500 {
		t.Errorf("%d failures, room for %d runs: %+v", p.Failures, cap(p.Runs), p.Runs)
	}
}
