package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// watchedTask runs until it is killed, and its finalizer until there is a file "go".
const watchedTask = `
resources: {cpu: 0.5, ram: 268435456, disk: 10485760}
processes:
  - {name: serve, cmdline: "touch ready; exec sleep 1000"}
  - {name: bye, cmdline: "touch finalizing; until [ -e go ]; do sleep 0.02; done", final: true}
`

func startWatched(m *harness.Machine, id string) *harness.Process {
	p := m.Start("run", "--task-id", id, "--task-process-collection-interval-secs=0.1", m.Write(id+".yaml", watchedTask))
	p.Await("serve started")
	return p
}

// endWatched kills the tasks of startWatched, whose finalizers would hold up the end of a test.
func endWatched(m *harness.Machine, runs ...*harness.Process) {
	for _, sandbox := range m.Sandboxes(m.Root) {
		sandbox.Touch("go")
	}
	for _, run := range runs {
		run.Signal(os.Interrupt)
		run.Wait().Expect(1)
	}
}

func wantLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("nothing matches %q in:\n%s", pattern, output)
		}
	}
	if strings.Contains(output, "\x1b") {
		t.Errorf("an escape sequence in a pipe: %q", output)
	}
}

func decodeOutput[T any](t *testing.T, output string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &value); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return value
}

func TestViewsOfRealTasks(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	m := harness.New(t)
	m.Unprivileged()
	wantLines(t, m.Dewar("status", "--mesos-root", m.Dir).Expect(0).Stdout, "^No tasks in")
	m.Dewar("run", "--task-id", "web-old", "--", "sh", "-c", `printf 'boom\033[2J' >&2; exit 3`).Expect(1)
	defer endWatched(m, startWatched(m, "web-new"))

	type shown struct {
		TaskID         string `json:"task_id"`
		State          string
		Usage, Summary map[string]any
	}
	testenv.Until(t, "samples", func() bool {
		usage := decodeOutput[shown](t, m.Dewar("status", "web-n", "--json").Expect(0).Stdout).Usage
		return usage["cpus_rate"] != nil && usage["disk_used_bytes"] != nil && strings.Contains(fmt.Sprint(usage["by_process"]), "processes:1")
	})
	const row = `^web-new +ACTIVE +\S+ +\d\.\d\d\*?/0\.50 +[\d.]+[KM]\*?/256M +[\d.]+[BK]/10\.0M`
	wantLines(t, m.Dewar("status").Expect(0).Stdout, row, `^web-old +FAILED .*code 3.*boom`)
	wantLines(t, m.Dewar("top", "--sort", "memory", "--mesos_root", m.Root).Expect(0).Stdout, "^1 active, 1 finished", row)
	wantLines(t, m.Dewar("status", "web-n").Expect(0).Stdout, `^serve +RUNNING +1 .*sleep 1000$`, `^bye +not started`)
	wantLines(t, m.Dewar("status", "web-o").Expect(0).Stdout, `^Cause `, `^main +FAILED exit 3`, `^Memory +[\d.]+ [KM]iB`)
	all := decodeOutput[[]shown](t, m.Dewar("status", "--json").Expect(0).Stdout)
	if len(all) != 2 || all[0].TaskID != "web-new" || all[1].State != "FAILED" || all[1].Summary["mem_peak_bytes"] == nil {
		t.Errorf("%+v", all)
	}

	wantLines(t, m.Dewar("usage", "web-n", "--by-process").Expect(0).Stdout, `\ATIME .*%CPU`, `\|__serve$`)
	wantLines(t, m.Dewar("usage", "web-o").Expect(0).Stdout, `^# ran `)
	var collectors []string
	for _, line := range harness.Lines(m.Dewar("usage", "web-o", "--json").Expect(0).Stdout) {
		collectors = append(collectors, decodeOutput[struct{ Collector string }](t, line).Collector)
	}
	if slices.Sort(collectors); !slices.Equal(slices.Compact(collectors), []string{"disk", "process"}) {
		t.Errorf("the lines are from the collectors %q", collectors)
	}

	for _, command := range []string{"status", "usage", "kill"} {
		m.Dewar(command, "web-").Expect(1, "web-new", "web-old")
		m.Dewar(command, "absent").Expect(1, `no task "absent"`)
	}
	wantLines(t, m.Dewar("__complete", "usage", "web").Expect(0).Stdout, `\Aweb-new\tACTIVE\nweb-old\tFAILED\n:4$`)
	wantLines(t, m.Dewar("__complete", "kill", "--mesos-root", m.Root, "").Expect(0).Stdout, `\Aweb-new\tACTIVE\n:4$`)
	wantLines(t, m.Dewar("__complete", "tail", "web-n", "").Expect(0).Stdout, `\Aserve\tRUNNING\n:4$`)
}

func TestKillWaitsForTheGracefulEnd(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	e := m.Launch(m.Agent(agent.Config{}), m.PlanTask(watchedTask))
	e.Files.Await("ready")
	kill := m.Start("kill", e.TaskID)
	kill.Await("FINALIZING")
	e.Files.Await("finalizing")
	wantLines(t, m.Dewar("kill", "--no-wait", e.TaskID).Expect(0).Stdout, `\AAsked .*\n\z`)
	e.Files.Touch("go")
	wantLines(t, kill.Wait().Expect(0).Stdout, `^KILLED after .*dewar kill`)
	e.End(mesos.TASK_KILLED)
	wantLines(t, m.Dewar("read", e.Files.Checkpoint()).Expect(0).Stdout, `KILLED +process serve, run 0: SIGTERM`, `SUCCESS +process bye`)
	m.Dewar("kill", e.TaskID).Expect(1, "already ended", "KILLED")
}

func TestKillNeedsTheExecutorsUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	m := harness.New(t)
	e := m.Launch(m.Agent(agent.Config{}), m.PlanTask(watchedTask))
	e.Files.Await("ready")
	e.Files.Touch("go")
	// An agent's sandboxes are closed to others unless its operator opens them.
	for dir := e.Files.Path; dir != m.Dir; dir = filepath.Dir(dir) {
		if err := os.Chmod(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	m.Unprivileged()
	m.Dewar("kill", e.TaskID).Expect(1, "permission denied to kill", "as root")
	wantLines(t, m.Dewar("status", e.TaskID).Expect(0).Stdout, "ACTIVE for")

	if err := os.Chmod(e.Files.Path, 0o700); err != nil {
		t.Fatal(err)
	}
	m.Dewar("status").Expect(1, "permission denied")
	m.Dewar("kill", e.TaskID).Expect(1, "permission denied")
}

func TestReadOfDamagedFiles(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	data, err := os.ReadFile(harness.Source(t, "testdata/thermos/scenarios/retry_then_success/checkpoint"))
	if err != nil {
		t.Fatal(err)
	}
	state := func(r harness.Result) string { return decodeOutput[struct{ State string }](t, r.Stdout).State }
	if got := state(m.Dewar("read", "--json", m.Write("torn", string(data[:len(data)-1]))).Expect(0, "unfinished")); got != "FINALIZING" {
		t.Errorf("torn: %s", got)
	}
	if got := state(m.Dewar("read", "--json", m.Write("damaged", string(data)+"garbage")).Expect(1, fmt.Sprint("offset ", len(data)))); got != "SUCCESS" {
		t.Errorf("damaged: %s", got)
	}
	m.Dewar("read", m.Binary).Expect(1, "not a runner checkpoint")
}

func TestViewsRefuseBadUsage(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	for line, want := range map[string]string{
		"read": "--help", "usage": "--help", "kill": "--help", "status a b": "--help", "top a": "--help",
		"top --sort size": "cpu, memory", "top --interval 0s": "above zero", "completion": "--help", "completion csh": "csh",
	} {
		m.Dewar(strings.Fields(line)...).Expect(2, want)
	}
}

func TestCompletionScripts(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	for shell, registration := range map[string]string{"bash": "complete -o default -F", "zsh": "#compdef dewar", "fish": "complete -c dewar"} {
		if script := m.Dewar("completion", shell).Expect(0).Stdout; !strings.Contains(script, registration) {
			t.Errorf("the script for %s has no %q", shell, registration)
		}
	}
	script := m.Write("completion.bash", m.Dewar("completion", "bash").Stdout)
	if output, err := exec.Command("/bin/bash", "-c", `. "$0" && complete -p dewar`, script).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
