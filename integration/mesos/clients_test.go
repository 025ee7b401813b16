//go:build mesos && linux

package mesos

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// ownCluster is a master with one isolated agent, for a framework that takes any.
func ownCluster(t *testing.T) (*master, *agent) {
	t.Helper()
	m := ownMaster(t, nil)
	return m, m.ownAgent(t, isolation)
}

// These are the tests that "make test-mesos MESOS_MASTER=HOST:PORT" runs.
func TestAnyCluster(t *testing.T) {
	t.Parallel()
	m, _ := ownCluster(t)
	binary := harness.Binary(t)
	cmd := exec.Command("go", "test", "-count", "1", "-v", "-run", "^TestAnyCluster", "./integration")
	cmd.Dir = harness.Source(t)
	cmd.Env = append(os.Environ(), "DEWAR_TEST_BINARY="+binary, "DEWAR_TEST_MASTER="+m.address, "DEWAR_TEST_SUBMIT_FLAGS=--user nobody --executor-path "+binary)
	output, err := cmd.CombinedOutput()
	passed := strings.Count(string(output), "--- PASS: TestAnyCluster")
	if err != nil || passed == 0 {
		t.Errorf("%v:\n%s", err, output)
	}
	t.Logf("%d passed", passed)
}

func TestSubmitWithAnArchive(t *testing.T) {
	t.Parallel()
	m, a := ownCluster(t)
	machine := harness.New(t)
	file := filepath.Join(machine.Dir, "dewar.tar")
	machine.Write("tree/bin/dewar", testenv.Read(t, machine.Binary))
	archive(t, filepath.Join(machine.Dir, "tree"), file)
	r := machine.Dewar("submit", "--master", m.address, "--user", "root", "--executor-uri", file, "--executor-path", "bin/dewar", "--", "echo", "hello").Expect(0)
	if sandboxes := machine.Sandboxes(a.workDir()); r.Stdout != "hello\n" || len(sandboxes) != 1 || !sandboxes[0].Has("../bin/dewar") {
		t.Errorf("the sandboxes are %v after %v", sandboxes, r)
	}
}

// Mesos's own client launches what "submit --dry-run" prints.
func TestMesosExecute(t *testing.T) {
	t.Parallel()
	mesos, err := installed()
	testenv.Must(t, err)
	m, a := ownCluster(t)
	machine := harness.New(t)
	job := machine.Write("task.yaml", `{name: job, processes: [{name: main, cmdline: 'echo hello >trace'}]}`)
	printed := machine.Dewar("submit", "--dry-run", "--executor-path", machine.Binary, job).Expect(0).Stdout
	// The master fills in the framework's id, but only if there is none.
	var fields map[string]any
	testenv.Must(t, json.Unmarshal([]byte(printed), &fields))
	delete(fields["executor"].(map[string]any), "framework_id")
	text, err := json.Marshal(fields)
	testenv.Must(t, err)
	info := machine.Write("info.json", string(text))
	cmd := exec.Command(mesos.execute, "--master="+m.address, "--task=file://"+info)
	cmd.Env = m.env
	if r := machine.StartCommand(cmd).Wait(); !strings.Contains(r.Stdout, "TASK_FINISHED") {
		t.Fatal(r)
	}
	if sandboxes := machine.Sandboxes(a.workDir()); len(sandboxes) != 1 || sandboxes[0].Read("trace") != "hello\n" {
		t.Errorf("the sandboxes are %v", sandboxes)
	}
}
