package integration

import (
	"encoding/json"
	"os/user"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

// commandGroup is a launch group of one task with a shell command.
func commandGroup(line string) placement {
	return placement{group: true, task: mesos.TaskInfo{Command: &mesos.CommandInfo{Value: &line}}}
}

func gracePeriod(d time.Duration) *mesos.KillPolicy {
	return &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: int64(d)}}
}

func wantStatusReason(t *testing.T, status mesos.TaskStatus, want mesos.TaskStatus_Reason) {
	t.Helper()
	if status.Reason == nil || *status.Reason != want {
		t.Errorf("%v has the reason %v, want %v", status.State, status.Reason, want)
	}
}

func TestMesosJSONTaskWithPorts(t *testing.T) {
	t.Parallel()
	data, err := json.Marshal(task.New("hello", task.NewProcess("main", "echo {{thermos.task_id}} {{thermos.ports[http]}} >trace")))
	noError(t, err)
	ports := &mesos.Ports{Ports: []mesos.Port{{Name: new("http"), Number: 31000}}}
	p := place(t, placement{task: mesos.TaskInfo{Data: data, Discovery: &mesos.DiscoveryInfo{Ports: ports}}})
	p.finishes()
	p.wantLines("trace", "the-task 31000")

	place(t, placement{task: mesos.TaskInfo{Data: data}}).ends("STARTING FAILED", "TaskInfo.discovery.ports")
}

func TestMesosShellCommand(t *testing.T) {
	t.Parallel()
	spec := commandGroup(`echo "$GREETING" '{{not.a.template}}' "${HIDDEN-unset}" "${MESOS_EXECUTOR_AUTHENTICATION_TOKEN-unset}" >trace`)
	spec.env = []string{"HIDDEN=1"}
	spec.task.Command.Environment = &mesos.Environment{Variables: []mesos.Environment_Variable{{Name: "GREETING", Value: new("a $b")}}}
	p := place(t, spec)
	p.finishes()
	p.wantLines("trace", "a $b {{not.a.template}} unset unset")
}

func TestMesosArgv(t *testing.T) {
	t.Parallel()
	spec := commandGroup("sh")
	spec.task.Command.Shell = new(false)
	spec.task.Command.Arguments = []string{"renamed", "-s"}
	place(t, spec).finishes() // reads its empty input

	spec.task.Command = &mesos.CommandInfo{Shell: new(false), Value: new("sh"),
		Arguments: []string{"sh", "-c", `printf '<%s>\n' "$@" >trace`, "-", "two words", "", "$(false); *"}}
	p := place(t, spec)
	p.finishes()
	p.wantLines("trace", "<two words>", "<>", "<$(false); *>")

	spec.task.Command = &mesos.CommandInfo{Shell: new(false), Value: new("no-such-program")}
	place(t, spec).ends("STARTING FAILED", `"no-such-program" is not on the PATH`)
}

func TestMesosCommandRunsOnce(t *testing.T) {
	t.Parallel()
	for line, cause := range map[string]string{"echo broken >&2; exit 3": "broken", "kill -KILL $$": "signal"} {
		p := place(t, commandGroup("echo ran >>trace; "+line))
		p.ends("STARTING RUNNING FAILED", cause)
		p.wantReason(map[string]string{"broken": "exit 3", "signal": "exit -9"}[cause])
		p.wantLines("trace", "ran")
	}
}

func TestMesosCommandUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	nobody, err := user.Lookup("nobody")
	noError(t, err)
	spec := commandGroup(`echo $(id -u) $(id -G) $USER >trace`)
	spec.task.Command.User = &nobody.Username
	p := place(t, spec)
	p.finishes()
	p.wantLines("trace", nobody.Uid+" "+nobody.Gid+" nobody")
}

func TestMesosKillPolicy(t *testing.T) {
	t.Parallel()
	// Each task ignores SIGTERM, so only the shorter period can end it in time.
	const short = 300 * time.Millisecond
	for name, c := range map[string]struct{ task, first, second *mesos.KillPolicy }{
		"none":                  {},
		"the task's":            {task: gracePeriod(short)},
		"the KILL's wins":       {task: gracePeriod(time.Hour), first: gracePeriod(short)},
		"a repeat shortens it":  {task: gracePeriod(time.Hour), second: gracePeriod(short)},
		"a repeat cannot delay": {first: gracePeriod(2 * time.Second), second: gracePeriod(time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := commandGroup(pastTerm)
			spec.task.KillPolicy = c.task
			p := place(t, spec)
			p.awaitTrace("up")
			p.awaitStates("STARTING RUNNING")
			start := time.Now()
			p.kill(c.first)
			if c.second != nil {
				p.kill(c.second)
			}
			p.ends("STARTING RUNNING KILLED", "Instructed to kill task.")
			p.wantReason("killed")
			if took := time.Since(start); took < short {
				t.Errorf("the task had only %v", took)
			}
		})
	}
}

func TestMesosTaskKilling(t *testing.T) {
	t.Parallel()
	// The task goes on after SIGTERM until the test lets it go.
	spec := commandGroup(`trap 'echo term >>trace' TERM; echo up >>trace; ` + untilDone)
	spec.task.KillPolicy = gracePeriod(time.Hour)
	for _, states := range []string{"STARTING RUNNING", "STARTING RUNNING KILLING"} {
		p := place(t, spec)
		p.awaitTrace("up")
		p.awaitStates("STARTING RUNNING")
		p.kill(nil)
		p.kill(nil)
		p.awaitTrace("term")
		p.awaitStates(states)
		p.Files.Touch("done")
		p.ends(states+" KILLED", "Instructed to kill task.")
		spec.capabilities = []mesos.FrameworkInfo_Capability{{Type: mesos.FrameworkInfo_Capability_TASK_KILLING_STATE}}
	}
}

func TestMesosMaxCompletionTime(t *testing.T) {
	t.Parallel()
	spec := commandGroup(pastTerm)
	spec.task.KillPolicy = gracePeriod(time.Hour)
	spec.task.MaxCompletionTime = &mesos.DurationInfo{Nanoseconds: int64(3 * time.Second)}
	spec.capabilities = []mesos.FrameworkInfo_Capability{{Type: mesos.FrameworkInfo_Capability_TASK_KILLING_STATE}}
	last := place(t, spec).ends("STARTING RUNNING FAILED", "max_completion_time")
	wantLabelledReason(t, last, "timeout")
	wantStatusReason(t, last, mesos.REASON_MAX_COMPLETION_TIME_REACHED)

	spec = commandGroup("true")
	spec.task.MaxCompletionTime = &mesos.DurationInfo{Nanoseconds: int64(time.Hour)}
	place(t, spec).finishes()
}
