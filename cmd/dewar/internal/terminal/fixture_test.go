package terminal

import (
	"bytes"
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/cmd/dewar/internal/view"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner/task"
)

// sandbox is a made-up task's files, as an executor would write them. Its task
// reserves one core, 100 MiB of memory and 1 GiB of disk.
type sandbox struct {
	t       *testing.T
	id, dir string
	runner  *os.File
	usage   *checkpoint.UsageWriter
	seq     map[string]int64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// emptySandbox has a definition, and a checkpoint that is locked but empty.
func emptySandbox(t *testing.T, root, id string, processes ...task.Process) *sandbox {
	t.Helper()
	s := &sandbox{t: t, id: id, seq: map[string]int64{}, dir: filepath.Join(root, "slaves/s/frameworks/f/executors", id, "runs/c")}
	testenv.Must(t, os.MkdirAll(s.record(""), 0o755))
	testenv.Must(t, os.MkdirAll(filepath.Join(s.dir, checkpoint.ActiveDir), 0o755))
	if processes == nil {
		processes = []task.Process{task.NewProcess("main", "sleep 60")}
	}
	testenv.Must(t, os.WriteFile(filepath.Join(s.dir, checkpoint.ActiveDir, id), must(json.Marshal(task.New("job", processes...))), 0o644))
	s.runner, s.usage = must(os.Create(s.record(checkpoint.RunnerFile))), must(checkpoint.NewUsageWriter(s.record(""), "", 2<<20, nil))
	testenv.Must(t, syscall.Flock(int(s.runner.Fd()), syscall.LOCK_EX))
	t.Cleanup(func() { s.runner.Close(); s.usage.Close() })
	return s
}

func newSandbox(t *testing.T, root, id string, processes ...task.Process) *sandbox {
	t.Helper()
	return emptySandbox(t, root, id, processes...).enter(checkpoint.TaskActive, "").write(&thermos.RunnerCkpt{RunnerHeader: &thermos.RunnerHeader{
		TaskID: &id, LaunchTimeMs: new(time.Now().UnixMilli()), User: new("www-data"), Hostname: new("agent"),
		Ports: map[string]int64{"http": 8080}, FormatVersion: new(int32(1)),
		Cpus: new(1.0), MemBytes: new(int64(100 << 20)), DiskBytes: new(int64(1 << 30)),
	}})
}

// thermosSandbox holds a checkpoint that the real Thermos wrote, or its first records.
func thermosSandbox(t *testing.T, root, scenario string, records int) *sandbox {
	t.Helper()
	s := emptySandbox(t, root, scenario)
	must(checkpoint.ReadRecords(bytes.NewReader(must(os.ReadFile(recording(scenario)))), 0, func(record *thermos.RunnerCkpt) error {
		if records--; records >= 0 {
			s.write(record)
		}
		return nil
	}))
	return s
}

func recording(scenario string) string {
	return filepath.Join("../../../../testdata/thermos/scenarios", scenario, "checkpoint")
}

func (s *sandbox) record(name string) string {
	return filepath.Join(s.dir, checkpoint.RecordDir(s.id), name)
}

func (s *sandbox) write(record *thermos.RunnerCkpt) *sandbox {
	must(s.runner.Write(must(checkpoint.AppendRecord(nil, record))))
	return s
}

func (s *sandbox) enter(state checkpoint.TaskState, cause string) *sandbox {
	return s.write(&thermos.RunnerCkpt{TaskStatus: &thermos.TaskStatus{
		State: new(thermos.TaskState(state)), TimestampMs: new(time.Now().UnixMilli()), Cause: &cause,
	}})
}

// run starts a run, and with an exit code ends it.
func (s *sandbox) run(process string, exit ...int32) *sandbox {
	states := []thermos.ProcessState{thermos.ProcessState_WAITING, thermos.ProcessState_FORKED, thermos.ProcessState_RUNNING}
	var code *int32
	if len(exit) > 0 {
		code, states = &exit[0], append(states, map[bool]thermos.ProcessState{true: thermos.ProcessState_SUCCESS, false: thermos.ProcessState_FAILED}[exit[0] == 0])
	}
	now := view.Seconds(time.Now())
	for _, state := range states {
		s.write(&thermos.RunnerCkpt{ProcessStatus: &thermos.ProcessStatus{
			Process: &process, Seq: new(s.seq[process]), State: &state, Pid: new(int32(7)), CoordinatorPid: new(int32(7)),
			ForkTime: &now, StartTime: &now, StopTime: &now, ReturnCode: code,
		}})
		s.seq[process]++
	}
	return s
}

// add records a sample. Unless it says otherwise it is new, and stays fresh for an hour.
func (s *sandbox) add(sample *usage.Sample) *sandbox {
	if sample.Timestamp == 0 {
		sample.Timestamp, sample.IntervalSecs = view.Seconds(time.Now()), 1200
	}
	testenv.Must(s.t, s.usage.Append(sample))
	return s
}

func (s *sandbox) use(cores float64, memoryMiB uint64, shares ...*usage.Process) *sandbox {
	return s.add(&usage.Sample{Collector: usage.CollectorProcess, CpusRate: &cores, MemRssBytes: new(memoryMiB << 20), ByProcess: shares})
}

func (s *sandbox) task() *tasks.Task { return must(tasks.InSandbox(s.dir)) }

func tasksIn(t *testing.T, root string) []*tasks.Task {
	x := tasks.New(root)
	testenv.Must(t, x.Refresh())
	return x.Tasks()
}

func rendered(lines []text) string {
	var out strings.Builder
	_ = printLines(ansi.Screen{}, &out, lines...)
	return out.String()
}

func renderedEach(lines iter.Seq[text]) string { return rendered(slices.Collect(lines)) }

// hasLines checks that, for each pattern, a line has its words in that order.
func hasLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		found := false
		for line := range strings.Lines(output) {
			words := strings.Fields(pattern)
			for field := range strings.FieldsSeq(line) {
				if len(words) > 0 && field == words[0] {
					words = words[1:]
				}
			}
			found = found || len(words) == 0
		}
		if !found {
			t.Errorf("no line with %q in:\n%s", pattern, output)
		}
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
