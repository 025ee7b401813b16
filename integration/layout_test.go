package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestLayoutFlagOverridesTheForm(t *testing.T) {
	t.Parallel()
	const line = `basename "$PWD" | sed 's/.*-.*/top/' >"$MESOS_SANDBOX/trace"; echo ${FROM_AGENT-unset} ${HOME:+home} >>"$MESOS_SANDBOX/trace"; echo out`
	for _, c := range []struct {
		spec          placement
		flags         string
		trace, stdout []string
	}{
		{commandGroup(line), "", []string{"sandbox", "unset home"}, nil},
		{commandGroup(line), "--layout mesos", []string{"top", "1"}, []string{"out"}},
		{placement{task: mesos.TaskInfo{Data: []byte(line)}}, "--data-format command --layout thermos", []string{"sandbox", "unset home"}, nil},
		{placement{task: mesos.TaskInfo{Data: []byte("processes:\n- name: a\n  cmdline: |\n    " + line)}}, "--layout mesos", []string{"top", "1"}, []string{"out"}},
	} {
		c.spec.flags, c.spec.env = c.flags, []string{"FROM_AGENT=1"}
		p := place(t, c.spec)
		p.finishes()
		p.wantLines("../trace", c.trace...)
		p.wantLines("../stdout", c.stdout...)
	}
}

func TestLayoutEnvironment(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.SingularityBare, "env")
	s.Executor.Command.Environment = harness.Variables("LIBPROCESS_SSL_CA_DIR", "/ca", "SSL_CERT_FILE", "/image.pem", "LANG", "C.UTF-8")
	s.reserveDisk(10).Tasks[0].Resources[0].AllocationInfo = &mesos.Resource_AllocationInfo{Role: new("web")}
	p := s.start()
	p.finishes()
	env := p.Files.Lines("../stdout")
	for _, want := range []string{"SSL_CERT_FILE=/image.pem", "LANG=C.UTF-8", "MESOS_ALLOCATION_ROLE=web", "MESOS_EXECUTOR_ID=the-executor"} {
		if !slices.Contains(env, want) {
			t.Errorf("the task lacks %s", want)
		}
	}
	for _, setting := range env {
		for _, private := range []string{"LIBPROCESS_SSL_", "MESOS_EXECUTOR_AUTHENTICATION_TOKEN", "MESOS_SLAVE_PID", "MESOS_CHECKPOINT"} {
			if strings.HasPrefix(setting, private) {
				t.Errorf("the task has %s", setting)
			}
		}
	}
}

func TestLayoutSignalReachesOtherGroups(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	// The top shell outlasts SIGTERM, and ends only when its child in another session has.
	s := sendAs(t, harness.SingularityBare, `trap : TERM; setsid sh ./child.sh & until wait; do :; done`)
	s.fetch("child.sh", untilTerm)
	s.Tasks[0].KillPolicy = gracePeriod(2 * testenv.Timeout)
	p := s.start()
	p.Files.Await("../trace")
	p.awaitStates("STARTING RUNNING")
	p.kill(nil)
	p.ends("STARTING RUNNING KILLED", "Instructed to kill task.")
	p.wantLines("../trace", "up", "term")
}

func TestLayoutTaskMayReadItsWholeSandbox(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.SingularityBare, `find . ! -type d ! -type f >>trace; grep -Rq 'no[ ]such' .; echo grep $? >>trace; `+untilDone)
	p := s.start()
	p.until("the end of grep", func() bool { return strings.Contains(p.Files.Read("../trace"), "grep") })
	p.wantLines("../trace", "grep 1")
	s.Dewar("kill", "the-task").Expect(0)
	p.ends("STARTING RUNNING KILLED", "by dewar kill")
}

func TestLayoutAddsOneHiddenDirectory(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	const line = `ls -A >&2; [ /proc/$$/fd/1 -ef stdout ] && [ /proc/$$/fd/2 -ef stderr ] && mkdir checkpoints .logs && echo out`
	p := sendAs(t, harness.SingularityBare, line).start()
	p.finishes()
	p.wantLines("../stdout", "out")
	p.wantLines("../stderr", ".dewar", "stderr", "stdout")
	if log := p.Files.Log(); !strings.Contains(log, "dewar executor") || !strings.Contains(log, "TASK_FINISHED") {
		t.Errorf("the executor's log is %q", log)
	}
	if p.Files.Has("../.dewar/.logs") {
		t.Error("the output has a copy")
	}
}

func TestLayoutAFailureToStartReachesStderr(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"-- ./missing":                          "could not be started",
		"-- missing":                            "is not on the PATH",
		"--execute-as-user=no-such-user -- env": "no-such-user",
	} {
		p := place(t, placement{flags: flags})
		p.End(mesos.TASK_FAILED)
		if stderr := p.Files.Read("../stderr"); !strings.Contains(stderr, want) {
			t.Errorf("%s: no %q in stderr: %q", flags, want, stderr)
		}
	}
}

func TestLayoutCauseQuotesOnlyTheCommand(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"echo own >&2; exit 3": `Task failed. Process "main" exited with code 3. The stderr of "main" ends:` + "\nown",
		"exit 3":               `Task failed. Process "main" exited with code 3.`,
	} {
		s := sendAs(t, harness.SingularityBare, line)
		s.Prepare = func(sandbox string) error {
			return os.WriteFile(sandbox+"/stderr", []byte("from the fetcher\n"), 0o644)
		}
		p := s.start()
		status := p.End(mesos.TASK_FAILED)
		if !strings.HasPrefix(p.Files.Read("../stderr"), "from the fetcher") || status.GetMessage() != want {
			t.Errorf("the message is %q, and stderr %q", status.GetMessage(), p.Files.Read("../stderr"))
		}
	}
}

func TestLayoutWithoutTheConsolesFiles(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	const line = "rm stdout stderr; echo why >&2; exit 3"
	sendAs(t, harness.SingularityBare, line).start().ends("STARTING RUNNING FAILED", "ends:\nwhy")

	m := harness.New(t)
	m.Dewar("run", "--layout=mesos", "--task-id=t", "--", "sh", "-c", "rm stdout; echo kept >&2").Expect(0)
	if tail := m.Dewar("tail", "t").Expect(0); !strings.Contains(tail.Stderr, "has no stdout") || !strings.Contains(tail.Stderr, "kept") || strings.Contains(tail.Stderr, "has no stderr") {
		t.Errorf("tail shows %q", tail.Stderr)
	}
}

func TestLayoutGitIgnoresDewarsFiles(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	const list = "git ls-files --others --exclude-standard >&2"
	p := sendAs(t, harness.SingularityBare, "PATH=$PATH:"+filepath.Dir(testenv.Program(t, "git"))+"; git init -q 2>&1; "+list+
		"; rm -r .dewar; until [ -e .dewar/executor.log ]; do sleep 0.05; done; "+list).start()
	p.finishes()
	p.wantLines("../stderr", "stderr", "stdout", "stderr", "stdout")
}

func TestLayoutAsAnotherUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	m := harness.New(t)
	const line = "echo out >>/dev/stdout && ! (echo >>.dewar/checkpoints/checkpoints/t/runner) 2>/dev/null && rm -r .dewar"
	m.Dewar("run", "--layout=mesos", "--task-id=t", "--execute-as-user=nobody", "--", "sh", "-c", line).Expect(0)
	if tail := m.Dewar("tail", "t").Expect(0); tail.Stdout != "out\n" {
		t.Errorf("tail shows %q", tail.Stdout)
	}
}

func TestLayoutTailShowsTheConsoleOnce(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	task := m.Write("task.yaml", `processes: [{name: a, cmdline: "echo >>runs; wc -l <runs; [ $(wc -l <runs) = 3 ]", max_failures: 3, min_duration: 0}]`)
	m.Dewar("run", "--layout=mesos", "--task-id=t", "--runner-logger-destination=console", task).Expect(0)
	for _, args := range [][]string{{"tail", "t"}, {"tail", "t", "a"}} {
		if tail := m.Dewar(args...).Expect(0); tail.Stdout != "1\n2\n3\n" || strings.Contains(tail.Stderr, "them all") {
			t.Errorf("%q shows %q and %q", args, tail.Stdout, tail.Stderr)
		}
	}

	task = m.Write("two.yaml", "processes: [{name: a, cmdline: echo 1}, {name: b, cmdline: echo 2}]\nconstraints: [{order: [a, b]}]")
	m.Dewar("run", "--layout=mesos", "--task-id=two", "--runner-logger-destination=console", task).Expect(0)
	if tail := m.Dewar("tail", "two", "b").Expect(0); tail.Stdout != "1\n2\n" || !strings.Contains(tail.Stderr, "the output of them all") {
		t.Errorf("tail shows %q and %q", tail.Stdout, tail.Stderr)
	}
}

func TestLayoutDisk(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	for _, line := range []string{"head -c 8M /dev/zero >big", "yes | head -c 8M", "head -c 8M /dev/zero >checkpoints/model", "head -c 8M /dev/zero >.logs/app.log"} {
		sendAs(t, harness.SingularityBare, "mkdir checkpoints .logs; "+line+"; "+untilDone).reserveDisk(4).start().ends("STARTING RUNNING FAILED", "Disk limit exceeded")
	}

	// Logs that are no copy of the console count.
	own := mesos.TaskInfo{Data: []byte("resources: {disk: 4MB}\nprocesses: [{name: a, cmdline: 'yes | head -c 8M; sleep 600', logger: {destination: file}}]")}
	place(t, placement{task: own, flags: "--layout mesos"}).ends("STARTING RUNNING FAILED", "Disk limit exceeded")

	// A fetched Dewar does not.
	s := sendAs(t, harness.Marathon, "yes | head -c 3800K").reserveDisk(4)
	s.fetch("dewar-1.0-linux-amd64.tar.gz", strings.Repeat("x", 1<<20))
	p := s.start()
	p.finishes()
	if size := len(p.Files.Read("../stdout")); size != 3800<<10 {
		t.Errorf("stdout has %d bytes", size)
	}
}

func TestLayoutInRun(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	result := m.Dewar("run", "--layout=mesos", "--disk=4", "--", "sh", "-c", `[ . -ef "$MESOS_SANDBOX" ] && seq 300000; echo once >&2`).Expect(0)
	if lines := harness.Lines(result.Stdout); len(lines) != 300000 || strings.Count(result.Stderr, "once\n") != 1 {
		t.Errorf("stdout has %d lines, and stderr is:\n%s", len(lines), result.Stderr)
	}
	if got := m.Sandbox().Read("../stdout"); got != result.Stdout {
		t.Errorf("the sandbox's stdout has %d bytes, not %d", len(got), len(result.Stdout))
	}
}

func TestLayoutInRunNamesSeveralProcesses(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	// It is far more than the copy that a scheduler's task keeps at this reservation.
	task := m.Write("task.yaml", "processes: [{name: a, cmdline: seq 300000}, {name: b, cmdline: echo last}]\nconstraints: [{order: [a, b]}]")
	lines := harness.Lines(m.Dewar("run", "--layout=mesos", "--disk=4", task).Expect(0).Stdout)
	if len(lines) != 300001 || !regexp.MustCompile(`^b\W+last$`).MatchString(lines[300000]) {
		t.Errorf("stdout has %d lines, and ends with %q", len(lines), lines[max(0, len(lines)-1):])
	}
}

func TestLayoutInTheObserver(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	s := sendAs(t, harness.Cook, "echo logged; echo stored >result")
	s.start().finishes()
	wantServed(t, s.Machine, map[string]string{
		"/api/v1/tasks/the-task/logs/main/0/stdout":       "logged",
		"/api/v1/tasks/the-task/executor/executor.log":    "TASK_FINISHED",
		"/api/v1/tasks/the-task/executor/usage.log":       "TIME",
		"/logs/the-task/main/0/stdout/download?backups=1": "logged",
		"/download/the-task/result":                       "stored",
	})
}

func TestLayoutSurvivesTheRunner(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	p := sendAs(t, harness.Cook, "echo before; "+untilDone+"; kill -KILL $PPID; sleep 0.2; echo after").start()
	p.until("the first line", func() bool { return p.Files.Read("../stdout") != "" })
	p.Files.Touch("../done")
	p.finishes()
	p.wantLines("../stdout", "before", "after")
}

func TestLayoutOrphanGetsOneSignal(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	// Each process of the group ends only when the test says so, which is after the runner's turn that sends the signals.
	s := sendAs(t, harness.SingularityBare, `(sh ./orphan.sh &); trap : TERM; touch top; `+untilDone+"; true")
	s.fetch("orphan.sh", `trap 'echo term >>trace' TERM; touch up; until [ -e done ]; do :; done`)
	s.Tasks[0].KillPolicy = gracePeriod(2 * testenv.Timeout)
	p := s.start()
	p.Files.Await("../up")
	p.Files.Await("../top")
	p.awaitStates("STARTING RUNNING")
	p.kill(nil)
	p.Files.Await("../trace")
	p.Files.Touch("../done")
	p.ends("STARTING RUNNING KILLED", "")
	p.wantLines("../trace", "term")
}
