package integration

import (
	"os/user"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// These tasks work in the Mesos sandbox, which a test reaches as "..".

// sent is a launch in some scheduler's form, which a test may change before start.
type sent struct {
	agent.Launch
	*harness.Machine
	t      *testing.T
	faults agent.Faults
}

func sendAs(t *testing.T, form harness.Form, line string) *sent {
	t.Helper()
	s := &sent{Machine: harness.New(t), t: t}
	command, data := form.Send(s.Binary, line)
	s.Launch = agent.Launch{
		Framework: mesos.FrameworkInfo{Name: form.Name},
		Executor:  mesos.ExecutorInfo{ExecutorID: mesos.ExecutorID{Value: "the-executor"}, Command: command},
		Tasks:     []mesos.TaskInfo{{Name: "test", TaskID: mesos.TaskID{Value: "the-task"}, Data: data}},
	}
	return s
}

func sendSingularity(t *testing.T, executorData map[string]any) *sent {
	t.Helper()
	s := sendAs(t, harness.Singularity, "")
	s.Tasks[0].Data = harness.SingularityData(executorData)
	return s
}

func (s *sent) fetch(name, content string) {
	s.Executor.Command.URIs = append(s.Executor.Command.URIs, mesos.CommandInfo_URI{Value: s.Write(name, content), Executable: new(true)})
}

func (s *sent) reserveDisk(megabytes float64) *sent {
	s.Tasks[0].Resources = []mesos.Resource{{Name: "disk", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: megabytes}}}
	return s
}

func (s *sent) start() *placed {
	s.t.Helper()
	host := s.Agent(agent.Config{Authenticate: true})
	host.SetFaults(s.faults)
	return &placed{t: s.t, Executor: s.Machine.Launch(host, s.Launch)}
}

func (p *placed) warnings() []string {
	return slices.DeleteFunc(p.Files.Lines("../stderr"), func(line string) bool { return !strings.Contains(line, "\tWARN\t") })
}

func TestSchedulerForms(t *testing.T) {
	t.Parallel()
	for _, form := range harness.Forms {
		t.Run(form.Name, func(t *testing.T) {
			t.Parallel()
			s := sendAs(t, form, `./app.sh "$PORT0" '{{name}}' | cat && echo 'to stderr' >&2`)
			s.fetch("app.sh", "#!/bin/sh\n"+`[ . -ef "$MESOS_SANDBOX" ] && echo "$@" "$GREETING" "${MESOS_EXECUTOR_AUTHENTICATION_TOKEN-none}"`)
			s.Executor.Command.Environment = harness.Variables("PORT0", "31000", "GREETING", "a $b")
			p := s.start()
			p.finishes()
			const want = "31000 {{name}} a $b none"
			p.wantLines("../stdout", want)
			if !slices.Contains(p.Files.Lines("../stderr"), "to stderr") {
				t.Error("the sandbox's stderr lacks the task's")
			}
			if tail := s.Dewar("tail", "the-task").Expect(0, "to stderr"); tail.Stdout != want+"\n" {
				t.Errorf("tail shows %q", tail.Stdout)
			}
			if p.Files.Has(".") {
				t.Error("the sandbox has Thermos's working directory")
			}

			sendAs(t, form, "echo broken >&2; exit 3").start().ends("STARTING RUNNING FAILED", "broken")
		})
	}
}

func TestSchedulerCommandAfterDashes(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.Marathon, "")
	s.Executor.Command.Value = harness.MarathonCommand("./dewar", `executor -- ./app.sh --port $PORT0 "two words" ''`).Value
	s.Executor.Command.Environment = harness.Variables("PORT0", "31000")
	s.fetch("app.sh", `printf '<%s>\n' "$@"`) // with no #! line
	s.Tasks[0].Data = []byte(`{:instance "0"}`)
	p := s.start()
	p.finishes()
	p.wantLines("../stdout", "<--port>", "<31000>", "<two words>", "<>")

	s.Dewar("executor", "./app.sh").Expect(2, "put -- before")
	s.Dewar("executor", "--", "").Expect(2, "is empty")
	s.Dewar("executor", "--layout=aurora").Expect(2, "thermos")

	group := commandGroup("true")
	group.flags = "-- true"
	place(t, group).ends("FAILED", "there are two commands")
}

func TestSchedulerMarathonAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	s := sendAs(t, harness.Marathon, "id -un")
	s.Executor.Command.User = new("nobody")
	p := s.start()
	p.finishes()
	p.wantLines("../stdout", "nobody")

	// This is why the recipe fetches Dewar: the installed one is root's.
	s = sendAs(t, harness.Marathon, "")
	s.Executor.Command = harness.MarathonCommand(s.Binary, "executor -- true")
	s.Executor.Command.User = new("nobody")
	p = s.start()
	p.End(mesos.TASK_FAILED)
	if log := p.Files.Read("../stderr"); !strings.Contains(log, "chmod") {
		t.Errorf("the sandbox's stderr holds %q", log)
	}
}

func TestSchedulerSingularity(t *testing.T) {
	t.Parallel()
	s := sendSingularity(t, map[string]any{
		"cmd": "echo $MESOS_TASK_ID $(ulimit -Sn) {a,b}", "extraCmdLineArgs": []string{"--one", "$TASK_ID"},
		"maxOpenFiles": 123, "loggingTag": "web", "skipLogrotateAndCompress": false, "healthcheckOptions": map[string]any{"uri": "/health"},
	})
	s.Executor.Command.Environment = harness.Variables("TASK_ID", "web-1")
	p := s.start()
	p.finishes()
	p.wantLines("../stdout", "web-1 123 a b --one web-1")
	if got := p.warnings(); len(got) != 1 || !strings.Contains(got[0], `"loggingTag, serviceFinishedTailLog, serviceLog"`) {
		t.Errorf("the warnings are %q", got)
	}

	// Without this the task would have three minutes.
	p = sendSingularity(t, map[string]any{"cmd": pastTerm, "sigKillProcessesAfterMillis": 100}).start()
	p.Files.Await("../trace")
	p.awaitStates("STARTING RUNNING")
	p.kill(nil)
	p.ends("STARTING RUNNING KILLED", "Instructed to kill task.")

	last := sendSingularity(t, map[string]any{"cmd": "./run", "externalArtifacts": []any{map[string]any{"name": "app"}}}).start().
		ends("FAILED", "needs its externalArtifacts")
	wantStatusReason(t, last, mesos.REASON_TASK_INVALID)

	s = sendAs(t, harness.SingularityBare, "true")
	s.Tasks[0].Container = &mesos.ContainerInfo{Type: mesos.ContainerInfo_MESOS.Enum(), Volumes: []mesos.Volume{{ContainerPath: "data", Mode: mesos.RO.Enum()}}}
	s.start().ends("FAILED", "has volumes")

	place(t, placement{task: mesos.TaskInfo{Data: []byte("./run --fast")}}).ends("FAILED", "--data-format command")
}

func TestSchedulerSingularityExitCodes(t *testing.T) {
	t.Parallel()
	for line, want := range map[string][3]string{
		"exit 3": {"FINISHED", "is among", "SUCCESS"}, "exit 0": {"FAILED", "is not among", "FAILED"}, "exit 4": {"FAILED", "code 4", "FAILED"},
	} {
		p := sendSingularity(t, map[string]any{"cmd": line, "successfulExitCodes": []int{2, 3}}).start()
		p.ends("STARTING RUNNING "+want[0], want[1])
		if got := p.Files.State().Current().State.String(); got != want[2] {
			t.Errorf("after %s the checkpoint has %s", line, got)
		}
	}
}

func TestSchedulerCook(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.Cook, `echo 'progress: 50' >>"$EXECUTOR_PROGRESS_OUTPUT_FILE"; exit 42`)
	s.Executor.Command.Environment = harness.Variables("PROGRESS_REGEX_STRING", `progress: (\d+)`)
	p := s.start()
	p.ends("STARTING RUNNING FAILED", "42")
	p.wantLines("../the-executor.progress", "progress: 50")
	if got := p.warnings(); len(got) != 1 || !strings.Contains(got[0], "PROGRESS_REGEX_STRING") {
		t.Errorf("the warnings are %q", got)
	}
	var got []string
	for len(p.Messages()) > 0 {
		got = append(got, string(<-p.Messages()))
	}
	want := []string{`{"sandbox-directory":"` + p.Sandbox + `","task-id":"the-task","type":"directory"}`, `{"exit-code":42,"task-id":"the-task"}`}
	if !slices.Equal(got, want) {
		t.Errorf("the messages are %q, want %q", got, want)
	}
}

func TestSchedulerSingularityUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	nobody, err := user.Lookup("nobody")
	noError(t, err)
	send := func(flags string, named any) *sent {
		s := sendSingularity(t, map[string]any{"cmd": "id -u >trace", "user": named})
		s.Executor.Command.Value = new(s.Binary + " executor " + flags)
		return s
	}
	runsAs := func(s *sent, uid string) {
		t.Helper()
		p := s.start()
		p.finishes()
		p.wantLines("../trace", uid)
	}
	runsAs(send("", "nobody"), nobody.Uid)
	runsAs(send("", "root"), "0")
	runsAs(send("--execute-as-user nobody", nil), nobody.Uid)
	runsAs(send("--nosetuid", nil), "0")
	notRoot := send("", nil)
	notRoot.Executor.Command.User = new("nobody")
	runsAs(notRoot, nobody.Uid)

	for _, none := range []any{nil, ""} {
		p := send("", none).start()
		wantStatusReason(t, p.ends("FAILED", "set executorData.user, to root if that is meant, or add --execute-as-user NAME"), mesos.REASON_TASK_INVALID)
		if p.Files.Has("../trace") {
			t.Error("the command has run")
		}
	}
}

func TestSchedulerChronos(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.Chronos, "")
	s.Tasks[0].TaskID.Value, s.Tasks[0].Data = "ct:1700000000000:0:nightly:--day 12:00", []byte("-av|echo a|xargs echo")
	p := s.start()
	p.finishes()
	p.wantLines("../stdout", "--day 12:00 a")
	if got := p.warnings(); len(got) != 1 || !strings.Contains(got[0], "-av") {
		t.Errorf("the warnings are %q", got)
	}
}

// Chronos's own runs never get this far: the master refuses them, as integration/mesos shows.
func TestSchedulerReusesTheExecutorID(t *testing.T) {
	t.Parallel()
	s := sendAs(t, harness.Chronos, "true")
	// The executor cannot exit while its last update is unacknowledged.
	next := make(chan struct{})
	s.faults.LoseAck = func(status mesos.TaskStatus) bool {
		select {
		case <-next:
			return false
		default:
			return status.GetState() == mesos.TASK_FINISHED
		}
	}
	s.faults.SchedulerAway = true
	p := s.start()
	p.Await(mesos.TASK_FINISHED)
	second := s.Tasks[0]
	second.TaskID.Value = "the-next-run"
	noError(t, p.Launch(false, second))
	lost := p.Await(mesos.TASK_LOST)
	close(next)
	if lost.TaskID != second.TaskID || !strings.Contains(lost.GetMessage(), "The executor is exiting") {
		t.Errorf("the next run got %v", lost)
	}
}
