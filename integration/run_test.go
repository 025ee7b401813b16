package integration

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// untilGo is a command that ends when the test makes the file "go".
const untilGo = "until [ -e go ]; do sleep 0.02; done"

func TestRunPassesACommandsOutputByteForByte(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise)
	for name, flags := range map[string][]string{
		"file":    nil,
		"both":    {"--runner-logger-destination=both"},
		"console": {"--runner-logger-destination=console"},
		"rotated": {"--runner-logger-mode=rotate", "--runner-rotate-log-size-mb=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := harness.New(t)
			command := []string{"--", "sh", "-c", `cat "$0"; printf 'to \033 stderr' >&2`, m.Write("noise", string(noise))}
			result := m.Dewar(slices.Concat([]string{"run"}, flags, command)...)
			if result.Stdout != string(noise) {
				t.Errorf("stdout has %d bytes that are not the %d written", len(result.Stdout), len(noise))
			}
			result.Stdout = ""
			if result.Expect(0, "\nto \033 stderr\n"); strings.Count(result.Stderr, "\033") != 1 {
				t.Errorf("want the task's one escape and no other from %v", result)
			}
		})
	}
}

func TestRunNamesTheProcessOfEachLine(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	result := m.Dewar("run", m.Write("task.yaml", `
processes:
  - {name: a, cmdline: "echo 1; echo complaint >&2; printf unfinished"}
  - {name: both, cmdline: "echo 2", logger: {destination: both}}
  - {name: none, cmdline: "echo 3", logger: {destination: none}}
constraints: [{order: [a, both, none]}]`)).Expect(0, "\na    | complaint\n")
	if want := "a    | 1\na    | unfinished\nboth | 2\n"; result.Stdout != want {
		t.Errorf("want %q from %v", want, result)
	}
}

func TestRunShowsEachDestinationOnce(t *testing.T) {
	t.Parallel()
	result := harness.New(t).Dewar("run", harness.Source(t, "testdata/thermos/scenarios/logger_destinations/task.json")).Expect(0)
	for name, want := range map[string]int{"file": 1, "console": 1, "both": 1, "none": 0} {
		if strings.Count(result.Stdout, name+"-out\n") != want || strings.Count(result.Stderr, name+"-err\n") != want {
			t.Errorf("want the output of %q %d times from %v", name, want, result)
		}
	}
	if strings.Contains(result.Stderr, "INFO") {
		t.Errorf("the executor's log shows in %v", result)
	}
}

func TestRunEndsWithTheCauseAndASummary(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	m := harness.New(t)
	p := m.Start("run", "--cpus=0.5", "--mem=1024", "--disk=10", "--task-process-collection-interval-secs=0.05", "--", "sh", "-c", untilGo+"; exit 3")
	p.Await(" / 0.50   memory ")
	m.Sandbox().Touch("go")
	p.Wait().Expect(1, "sandbox "+m.Sandbox().File(".")+"\n", "main exited with code 3", "TASK_FAILED", "1.0 GiB", "10.0 MiB", "Next time, reserve --cpus ")
}

func TestRunReservesNothingUnasked(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Dewar("run", "--", "true").Expect(0, "with no reservation")
	if h := m.Sandbox().State().Header; h.CPUs != 0 || h.MemBytes != 0 || h.DiskBytes != 0 {
		t.Errorf("the task reserved %+v", h)
	}
}

func TestRunBindsPortsIDAndStandardInput(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	cmd := m.Command("run", "--task_id=my-id", "--port=given:8080", "-")
	cmd.Stdin = strings.NewReader(`processes: [{name: a, cmdline: "echo {{thermos.task_id}} {{thermos.ports[given]}} {{thermos.ports[x]}} {{thermos.ports[y]}}"}]`)
	result := m.StartCommand(cmd).Wait().Expect(0)
	var x, y int
	if _, err := fmt.Sscanf(result.Stdout, "my-id 8080 %d %d\n", &x, &y); err != nil || x == y {
		t.Errorf("want two ports allocated (%v) by %v", err, result)
	}
	result.Expect(0, fmt.Sprintf("ports given:8080 x:%d y:%d\n", x, y))
}

func TestRunFindsARelativeProgram(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("bin/script", "#!/bin/sh\nprintf '<%s>' \"$@\"")
	if result := m.Dewar("run", "--", "./bin/script", "a b", "{{x}}", "--mem").Expect(0); result.Stdout != "<a b><{{x}}><--mem>" {
		t.Errorf("the arguments were changed in %v", result)
	}
	m.Dewar("run", "--", "no-such-program").Expect(1, "TASK_FAILED", "no-such-program")
}

func TestRunPassesOnTheEnvironmentOnlyIfAsked(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Env = append(m.Env, "SECRET=s3", "MESOS_DOMAIN_SOCKET="+m.Write("another-agent", ""))
	task := m.Write("task.yaml", `processes: [{name: a, cmdline: 'echo "[$SECRET]"'}]`)
	for flag, want := range map[string]string{"--preserve_env=false": "[]\n", "--preserve_env": "[s3]\n"} {
		if result := m.Dewar("run", flag, task).Expect(0); result.Stdout != want {
			t.Errorf("want %q from %v", want, result)
		}
	}
}

func TestRunEnforcesDisk(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	const write = "mkdir big; head -c 20971520 /dev/urandom > big/file; "
	t.Run("at the default interval", func(t *testing.T) {
		t.Parallel()
		harness.New(t).Dewar("run", "--disk=5", "--", "sh", "-c", write+untilGo).Expect(1,
			"TASK_FAILED", "REASON_CONTAINER_LIMITATION_DISK", "Disk limit exceeded", "Reserved 5242880 bytes", `Largest files: "big/file" `, `Largest directories: "big" `, "warning: disk use has passed 90%")
	})
	for name, turnOff := range map[string]func(*harness.Machine) string{
		"not with the flag at zero": func(m *harness.Machine) string {
			m.Env = append(m.Env, "DEWAR_TASK_DISK_COLLECTION_INTERVAL_SECS=0.01")
			return "--task_disk_collection_interval_secs=0"
		},
		"not with the variable at zero": func(m *harness.Machine) string {
			m.Env = append(m.Env, "DEWAR_TASK_DISK_COLLECTION_INTERVAL_SECS=0")
			return "--task-id=plain"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := harness.New(t)
			// The task lives on for longer than an overrun takes to be noticed.
			m.Dewar("run", turnOff(m), "--disk=5", "--", "sh", "-c", write+"sleep 2").Expect(0, "TASK_FINISHED")
			for _, sample := range m.Sandbox().Samples() {
				if sample.DiskUsedBytes != nil {
					t.Fatalf("disk was measured: %v", sample)
				}
			}
		})
	}
}

func TestAnInvalidTaskStartsNothing(t *testing.T) {
	t.Parallel()
	const invalid = `{"processes": [{"name": "a", "cmdline": "touch ran"}, {"name": "b", "cmdline": "echo {{nothing.here}}"}]}`
	m := harness.New(t)
	for _, command := range []string{"run", "check"} {
		result := m.Dewar(command, m.Write("task.json", invalid)).Expect(2, "task.json", "processes[1].cmdline", "nothing.here")
		if len(harness.Lines(result.Stderr)) != 1 || len(m.Sandboxes(m.Root)) > 0 {
			t.Errorf("want one line and no sandbox from %v", result)
		}
	}

	plan := m.PlanTask(`processes: [{name: a, cmdline: "true"}]`)
	plan.Tasks[0].Data = []byte(invalid)
	e := m.Launch(m.Agent(agent.Config{}), plan)
	if last := e.End(mesos.TASK_FAILED); !strings.Contains(last.GetMessage(), "processes[1].cmdline") || e.Files.Has("ran") {
		t.Errorf("the executor said %q; a process ran: %v", last.GetMessage(), e.Files.Has("ran"))
	}
}

func TestRunRefusesBadUsage(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("task.yaml", `processes: [{name: a, cmdline: "true"}]`)
	for args, want := range map[string]string{
		"":                            "give a task file",
		"--":                          "give a task file",
		"sleep 1":                     `put -- before the command "sleep"`,
		"task.yaml -- true":           "not both",
		"missing.yaml":                "missing.yaml",
		"--port http task.yaml":       "--port http:8080",
		"--mem -1 task.yaml":          "--mem is -1",
		"--gpus 0.5 task.yaml":        "--gpus",
		"--task-id ../x task.yaml":    "slashes",
		"--taskfs . task.yaml":        "only an Aurora job with an image",
		"--no-such-flag task.yaml":    "no-such-flag",
		"--runner-logger-mode=x -- x": "runner-logger-mode",
		"--task_disk_collection_interval_secs=-1 task.yaml": "interval-secs",
	} {
		m.Dewar(append([]string{"run"}, strings.Fields(args)...)...).Expect(2, want)
	}
	m.Env = append(m.Env, "DEWAR_TASK_GPU_COLLECTION_INTERVAL_SECS=soon")
	m.Dewar("run", "task.yaml").Expect(2, "DEWAR_TASK_GPU_COLLECTION_INTERVAL_SECS")
	if _, err := os.Stat(m.Root); err == nil {
		t.Error("bad usage made the state directory")
	}
}

func TestRunAsAUserWhoIsNotRoot(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	user := m.Unprivileged()
	m.Dewar("run", m.Copy("examples", "pipeline.json")).Expect(0, "TASK_FINISHED")
	if result := m.Dewar("run", "--", "id", "-un").Expect(0); result.Stdout != user+"\n" {
		t.Errorf("want %s from %v", user, result)
	}
	m.Dewar("run", m.Copy("internal/taskfile/aurora/testdata/hello/payload.bin")).Expect(0, "warning:", "www-data")
	m.Dewar("run", "--mesos-root=/proc/none", "--", "true").Expect(1, "name another directory with --mesos-root")
}

func TestRunPrunesOnlyItsOwnFinishedRuns(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	live := m.Start("run", "--", "sh", "-c", untilGo)
	live.Await("main started")
	oldest := m.Sandbox()
	named := filepath.Join(m.Dir, "named")
	for _, root := range []string{m.Root, named} {
		for i := range 55 {
			if err := os.MkdirAll(filepath.Join(root, fmt.Sprintf("slaves/local/frameworks/dewar-run/executors/e%d/runs/r", i)), 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	m.Dewar("run", "--", "true").Expect(0)
	m.Dewar("run", "--mesos-root", named, "--", "true").Expect(0)
	counts := func() []int { return []int{len(m.Sandboxes(m.Root)), len(m.Sandboxes(named))} }
	if diff := cmp.Diff([]int{51, 56}, counts()); diff != "" {
		t.Errorf("sandboxes in the state directory and the named one:\n%s", diff)
	}

	oldest.Touch("go")
	live.Wait().Expect(0)
	if counts()[0] != 50 || !oldest.Has("go") {
		t.Errorf("%d sandboxes are left; the last to finish is among them: %v", counts()[0], oldest.Has("go"))
	}
}

func TestRunPassesOnTheExitCodeIfAsked(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Dewar("run", "--", "sh", "-c", "exit 42").Expect(1)
	for line, code := range map[string]int{"exit 42": 42, "true": 0, "kill -KILL $$": 137} {
		m.Dewar("run", "--task-exit-code", "--", "sh", "-c", line).Expect(code)
	}
	m.Dewar("run", "--task-exit-code", "--", "no-such-program").Expect(1, "not on the PATH")
}

func TestRunRecordsTheJobAndItsLabels(t *testing.T) {
	t.Parallel()
	for form, args := range map[string][]string{"a command": {"--", "true"}, "a task": {"task.yaml"}} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			m := harness.New(t)
			m.Write("task.yaml", `{name: own, processes: [{name: a, cmdline: "true"}]}`)
			m.Dewar(append([]string{"run", "--name", "nightly index", "--label", "query=a=b,c", "--label", "empty="}, args...)...).Expect(0, "nightly-index-")
			header := m.Sandbox().State().Header
			if want := map[string]string{"query": "a=b,c", "empty": ""}; header.Job != "nightly index" || !maps.Equal(header.Labels, want) {
				t.Errorf("the job is %q, with the labels %v", header.Job, header.Labels)
			}
		})
	}
}
