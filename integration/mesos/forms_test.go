//go:build mesos && linux

package mesos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// sentAs plans a shell command in a scheduler's form. Like those schedulers, it
// gives the executor no resources.
func (s *scheduler) sentAs(form harness.Form, line string) plan {
	s.t.Helper()
	p := s.command(line)
	p.executor = &mesos.ExecutorInfo{Type: mesos.ExecutorInfo_CUSTOM, ExecutorID: p.executor.ExecutorID}
	p.group, p.tasks[0].Command = false, nil
	p.executor.Command, p.tasks[0].Data = form.Send(s.Binary, line)
	return p
}

func (s *scheduler) fetched(name, content string) mesos.CommandInfo_URI {
	return mesos.CommandInfo_URI{Value: s.Write(name, content), Executable: new(true)}
}

func TestSchedulerForms(t *testing.T) {
	t.Parallel()
	for _, form := range harness.Forms {
		t.Run(form.Name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t), asUser("nobody"))
			p := s.sentAs(form, `./app.sh "$PORT0" '{{name}}' | cat && echo 'to stderr' >&2`)
			p.executor.Command.Environment = harness.Variables("PORT0", "31000")
			p.executor.Command.URIs = append(p.executor.Command.URIs, s.fetched("app.sh", "#!/bin/sh\n"+`echo "$@" $(id -un)`))
			k := s.launch(p)
			// A cgroup cannot shrink to no resources, so the agent destroys the container
			// at the terminal update. All must be written by then.
			k.ends(finished, "Task finished.")
			k.awaitExit()
			if state := k.State().Current().State; state != checkpoint.TaskSuccess || k.endStatus().Summary == nil {
				t.Errorf("the checkpoint ends with %v, and the status is %+v", state, k.endStatus())
			}
			const want = "31000 {{name}} nobody"
			if !slices.Contains(k.Lines("../stdout"), want) || !slices.Contains(k.Lines("../stderr"), "to stderr") {
				t.Errorf("the sandbox lacks the task's output; its stdout holds %q", k.Read("../stdout"))
			}
			if got := k.view("tail"); got != want+"\n" {
				t.Errorf("tail shows %q", got)
			}
		})
	}
}

func TestMarathonChmodNeedsItsOwnCopy(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, plainAgent(t), asUser("nobody"))
	p := s.sentAs(harness.Marathon, "")
	p.executor.Command = harness.MarathonCommand(s.Binary, "executor -- true")
	k := s.launch(p)
	wantReason(t, k.ends("FAILED", ""), mesos.SOURCE_AGENT, mesos.REASON_EXECUTOR_TERMINATED)
	if log := k.Read("../stderr"); !strings.Contains(log, "chmod") {
		t.Errorf("the sandbox's stderr holds %q", log)
	}
}

func TestCookGetsItsMessages(t *testing.T) { onEachAgent(t, testCookGetsItsMessages) }

func testCookGetsItsMessages(t *testing.T, a *agent) {
	s := newScheduler(t, a)
	k := s.launch(s.sentAs(harness.Cook, `echo "$MESOS_DIRECTORY" >trace; exit 42`))
	k.ends("STARTING RUNNING FAILED", "42")
	testenv.Until(t, "two messages", func() bool { return len(k.messages()) == 2 })
	want := fmt.Sprintf(`[{"sandbox-directory":%q,"task-id":%q,"type":"directory"} {"exit-code":42,"task-id":%[2]q}]`, k.Lines("../trace")[0], k.id)
	if got := fmt.Sprintf("%s", k.messages()); got != want {
		t.Errorf("the messages are\n%s, want\n%s", got, want)
	}
}

func TestChronosReusesTheExecutorID(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, plainAgent(t))
	run := func(line, variable string) *task {
		p := s.sentAs(harness.Chronos, line)
		p.executor.ExecutorID.Value, p.executor.Command.Environment = "nightly", harness.Variables("MESOS_TASK_ID", variable)
		return s.launch(p)
	}
	first := run(untilDone, "first")
	first.awaitStates("STARTING RUNNING")
	// Chronos puts the task's id in the executor's environment, so the master is the one to refuse.
	run("true", "second").ends("ERROR", "ExecutorInfo is not compatible")
	run("true", "first").ends("LOST", "Task already running")
	first.Touch("../done")
	first.finishes()
	run("true", "third").ends("STARTING RUNNING FINISHED", "")
}
