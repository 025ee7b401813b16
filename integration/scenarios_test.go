package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// outcome is what Thermos did with a scenario, or what Dewar does.
type outcome struct {
	TaskStates []string                 `json:"task_states"`
	Processes  map[string][]recordedRun `json:"processes"`
	Trace      []string                 `json:"trace"`
	Files      []string                 `json:"files"`
}

type recordedRun struct {
	State      string `json:"state"`
	ReturnCode *int   `json:"return_code"`
}

type scenario struct {
	outcome
	Valid bool           `json:"valid"`
	Ports map[string]int `json:"ports"`

	// warning is what Dewar says of a mistake that it lets pass.
	warning string
	// statesOnly is set where Thermos's record of the processes is itself a fault.
	statesOnly bool
}

// differ applies the differences from Thermos that are meant.
func (s *scenario) differ(name string) {
	succeeds := func(trace ...string) {
		s.Valid, s.outcome = true, outcome{
			TaskStates: []string{"ACTIVE", "CLEANING", "FINALIZING", "SUCCESS"},
			Processes:  map[string][]recordedRun{"a": {{"SUCCESS", new(0)}}},
			Trace:      append([]string{}, trace...),
			Files:      []string{".logs/a/0/stderr", ".logs/a/0/stdout"},
		}
	}
	switch name {
	case "cleaning_wait_exceeded":
		s.Processes["e"][0].ReturnCode = new(-9)
	case "final_wait_exceeded":
		s.Processes["f"][0].ReturnCode = new(-9)
	case "environment":
		s.Trace = slices.Insert(s.Trace, slices.Index(s.Trace, "PATH"), "MESOS_SANDBOX")
	case "invalid_unbound_port":
		succeeds()
	case "odd_unknown_fields":
		succeeds("a")
		s.warning = "flavour"
	case "odd_duplicate_names", "odd_constraint_all_unknown":
		s.warning = "warning:"
	case "only_ephemeral":
		s.statesOnly = true
	}
}

func readJSON(t *testing.T, path string, into any) (found bool) {
	t.Helper()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if err = errors.Join(err, json.Unmarshal(data, into)); err != nil {
		t.Fatal(err)
	}
	return true
}

func TestScenariosGiveThermosResults(t *testing.T) {
	t.Parallel()
	dirs, _ := filepath.Glob(harness.Source(t, "testdata/thermos/scenarios/*"))
	if len(dirs) == 0 {
		t.Fatal("no scenarios")
	}
	for _, dir := range dirs {
		name := filepath.Base(dir)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(name, "setsid") {
				testenv.Program(t, "setsid")
			}
			var want scenario
			if !readJSON(t, filepath.Join(dir, "expected.json"), &want) {
				t.Fatal("no expected.json")
			}
			want.differ(name)
			m := harness.New(t)
			args := []string{"run", "--task-id", name, filepath.Join(dir, "task.json")}
			for port, number := range want.Ports {
				args = append(args, fmt.Sprintf("--port=%s:%d", port, number))
			}
			if harness.Race() {
				args = append(args, "--mem=1024") // the detector is charged to the task
			}
			result := m.Dewar(args...)
			if !want.Valid {
				result.Expect(2, "task.json")
				if started := m.Sandboxes(m.Root); len(started) > 0 {
					t.Errorf("an invalid task got the sandbox %s", started[0].Path)
				}
				return
			}

			if want.TaskStates[len(want.TaskStates)-1] == "SUCCESS" {
				result.Expect(0, "TASK_FINISHED", want.warning)
			} else {
				result.Expect(1, "TASK_FAILED", want.warning)
			}
			got := observe(t, m)
			if want.Trace == nil {
				got.Trace = nil
			}
			if want.statesOnly {
				got.Processes, got.Files = want.Processes, want.Files
			}
			if diff := cmp.Diff(want.outcome, got); diff != "" {
				t.Errorf("(-Thermos +Dewar):\n%s\n%v", diff, result)
			}
			compareLogs(t, filepath.Join(dir, "logs.json"), m.Sandbox())
			verifyCheckpoint(t, m.Sandbox())
		})
	}
}

// observe returns the outcome of a machine's only task.
func observe(t *testing.T, m *harness.Machine) (got outcome) {
	t.Helper()
	sandbox := m.Sandbox()
	if err := json.Unmarshal([]byte(m.Dewar("read", "--json", sandbox.Checkpoint()).Expect(0).Stdout), &got); err != nil {
		t.Fatal(err)
	}
	got.Trace, got.Files = sandbox.Lines("trace"), []string{}
	err := fs.WalkDir(os.DirFS(sandbox.File(".")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(name, ".logs/") {
			got.Files = append(got.Files, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(got.Files)
	return got
}

func compareLogs(t *testing.T, path string, sandbox harness.Sandbox) {
	t.Helper()
	type logs struct {
		Files  map[string]string `json:"files"`
		Stdout []string          `json:"console_stdout_sorted"`
		Stderr []string          `json:"console_stderr_sorted"`
	}
	var want logs
	if !readJSON(t, path, &want) {
		return
	}
	executorLog := regexp.MustCompile(`^\S+\t[A-Z]+\t`)
	got := logs{map[string]string{}, sandbox.Lines("../stdout"), slices.DeleteFunc(sandbox.Lines("../stderr"), executorLog.MatchString)}
	for name := range want.Files {
		got.Files[name] = sandbox.Read(name)
	}
	slices.Sort(got.Stdout)
	slices.Sort(got.Stderr)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("logs (-Thermos +Dewar):\n%s", diff)
	}
}

func verifyCheckpoint(t *testing.T, sandbox harness.Sandbox) {
	t.Helper()
	data, err := os.ReadFile(sandbox.Checkpoint())
	if err = errors.Join(err, harness.VerifyForThermos(data)); err != nil {
		t.Errorf("Thermos could not read the checkpoint: %v", err)
	}
}

func TestVerifierAcceptsThermosOwnCheckpoints(t *testing.T) {
	paths, _ := filepath.Glob(harness.Source(t, "testdata/thermos/scenarios/*/checkpoint"))
	if len(paths) == 0 {
		t.Fatal("no checkpoints")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err = errors.Join(err, harness.VerifyForThermos(data)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestVerifierRefusesWhatThermosWould(t *testing.T) {
	good, err := os.ReadFile(harness.Source(t, "testdata/thermos/scenarios/one_success/checkpoint"))
	if err != nil {
		t.Fatal(err)
	}
	// A field is its type, its id in two bytes, and its value.
	for problem, change := range map[string][2]string{
		"sequence number 7 after 1": {"\x0a\x00\x01\x00\x00\x00\x00\x00\x00\x00\x02", "\x0a\x00\x01\x00\x00\x00\x00\x00\x00\x00\x07"},
		"state 3 after 1":           {"\x08\x00\x05\x00\x00\x00\x02", "\x08\x00\x05\x00\x00\x00\x03"},
		"lacks a field":             {"\x08\x00\x09\x00\x00\x00\x00", "\x08\x00\x63\x00\x00\x00\x00"},
		"a second header":           {string(good), string(good) + string(good)},
		"cut short":                 {string(good), string(good[:len(good)-1])},
	} {
		err := harness.VerifyForThermos(bytes.Replace(good, []byte(change[0]), []byte(change[1]), 1))
		if err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}
