package integration

import (
	"io"
	"net/http"
	"os"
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

func TestLayoutTaskMayEmptyItsSandbox(t *testing.T) {
	t.Parallel()
	sendAs(t, harness.SingularityBare, "rm -rf ./* .logs; echo still here").reserveDisk(10).start().ends("STARTING RUNNING FINISHED", "Task finished.")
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

func TestLayoutLetsAnotherUserKeepCheckpoints(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	const line = "echo weights >checkpoints/model && ! mv checkpoints/checkpoints checkpoints/old"
	harness.New(t).Dewar("run", "--layout=mesos", "--execute-as-user=nobody", "--", "sh", "-c", line).Expect(0)
}

func TestLayoutDisk(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	for _, line := range []string{"head -c 8M /dev/zero >big", "yes | head -c 8M", "head -c 8M /dev/zero >checkpoints/model", "head -c 8M /dev/zero >.logs/app.log"} {
		sendAs(t, harness.SingularityBare, line+"; "+untilDone).reserveDisk(4).start().ends("STARTING RUNNING FAILED", "Disk limit exceeded")
	}

	// Neither the fetched Dewar nor the copy of the output counts, and the copy is small.
	s := sendAs(t, harness.Marathon, "yes | head -c 3800K").reserveDisk(4)
	s.fetch("dewar-1.0-linux-amd64.tar.gz", strings.Repeat("x", 1<<20))
	p := s.start()
	p.finishes()
	for name, limits := range map[string][2]int64{"stdout": {3800 << 10, 3800 << 10}, ".logs/main/0/stdout.1": {1, 200 << 10}} {
		if info, err := os.Stat(p.Files.File("../" + name)); err != nil || info.Size() < limits[0] || info.Size() > limits[1] {
			t.Errorf("%s is not within %v bytes: %v, %v", name, limits, info, err)
		}
	}
}

func TestLayoutInRun(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	// It is far more than the copy that a scheduler's task keeps at this reservation.
	result := m.Dewar("run", "--layout=mesos", "--disk=4", "--", "sh", "-c", `[ . -ef "$MESOS_SANDBOX" ] && seq 300000; echo once >&2`).Expect(0)
	if lines := harness.Lines(result.Stdout); len(lines) != 300000 || strings.Count(result.Stderr, "once\n") != 1 {
		t.Errorf("stdout has %d lines, and stderr is:\n%s", len(lines), result.Stderr)
	}
	if got := m.Sandbox().Read("../stdout"); got != result.Stdout {
		t.Errorf("the sandbox's stdout has %d bytes, not %d", len(got), len(result.Stdout))
	}
}

func TestLayoutInTheObserver(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	s := sendAs(t, harness.Cook, "echo logged; echo stored >result")
	s.start().finishes()
	observer := s.Start("observer", "--mesos-root="+s.Root, "--port=0")
	observer.Await(`"roots"`)
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(observer.Stderr())
	for path, want := range map[string]string{"/api/v1/tasks/the-task/logs/main/0/stdout": "logged", "/download/the-task/result": "stored"} {
		testenv.Until(t, want+" at "+path, func() bool {
			response, err := http.Get(url + path)
			noError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			return err == nil && strings.Contains(string(body), want)
		})
	}
}

func TestLayoutSurvivesTheRunner(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	p := sendAs(t, harness.Cook, "echo before; "+untilDone+"; kill -KILL $PPID; sleep 0.2; echo after").start()
	p.until("the first line", func() bool { return p.Files.Read("../stdout") != "" })
	p.Files.Touch("../done")
	p.finishes()
	p.wantLines("../stdout", "before", "after")
	p.wantLines("../.logs/main/0/stdout", "before", "after")
}
