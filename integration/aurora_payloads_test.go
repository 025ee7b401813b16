package integration

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Aurora's own code made these payloads, and Thermos's said what they mean.
func TestAuroraPayloadsGiveThermosResults(t *testing.T) {
	t.Parallel()
	payloads, err := filepath.Glob(harness.Source(t, "internal/taskfile/aurora/testdata/*/payload.bin"))
	if len(payloads) == 0 {
		t.Fatalf("no payloads (%v)", err)
	}
	for _, payload := range payloads {
		dir := filepath.Dir(payload)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			type result struct {
				Assigned struct {
					TaskID string `json:"task_id"`
				}
				Cmdlines map[string]string
				Ports    map[string]int64
				Trace    []string
			}
			var want struct {
				result
				Config struct{ Container struct{ Image any } } `json:"executor_config"`
			}
			if !readJSON(t, filepath.Join(dir, "expected.json"), &want) {
				t.Fatal("there is no expected.json")
			}
			m := harness.New(t)
			args := []string{"run", payload}
			if want.Config.Container.Image != nil {
				testenv.Root(t)
				testenv.RootFS(t, m.Dir+"/image")
				args = append(args, "--taskfs", m.Dir+"/image")
			}
			m.Dewar(args...).Expect(0)

			sandbox := m.Sandbox()
			header := sandbox.State().Header
			got := result{Cmdlines: map[string]string{}, Ports: header.Ports, Trace: sandbox.Lines("trace")}
			got.Assigned.TaskID = header.TaskID
			var bound struct {
				Processes []struct{ Name, Cmdline string }
			}
			readJSON(t, filepath.Join(sandbox.Path, "checkpoints/tasks/finished", header.TaskID), &bound)
			for _, process := range bound.Processes {
				got.Cmdlines[process.Name] = process.Cmdline
			}
			if diff := cmp.Diff(want.result, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
