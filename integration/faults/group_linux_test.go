package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func startGroup(t *testing.T, s setup, members ...mesos.TaskInfo) *rig {
	t.Helper()
	m := harness.New(t, "faults")
	return startPlan(t, m, m.PlanGroup(members), s)
}

func (r *rig) wantMembers(want map[string]string) {
	r.t.Helper()
	testenv.Until(r.t, "the executor's exit", r.exited)
	for name, updates := range want {
		if got := r.MemberUpdates(name); got != updates {
			r.t.Errorf("%s got %s, want %s", name, got, updates)
		}
	}
	r.verifyCheckpoint()
}

func (r *rig) awaitMember(name, updates string) {
	r.t.Helper()
	testenv.Until(r.t, name+" "+updates, func() bool { return r.MemberUpdates(name) == updates || r.exited() })
}

func TestTheRunnerOfAGroupDiesAtEveryPoint(t *testing.T) {
	t.Parallel()
	for point, died := 1, true; died; point++ {
		died = false
		t.Run(fmt.Sprint(point), func(t *testing.T) {
			r := startGroup(t, setup{agent: crashAt(fmt.Sprint(point))},
				harness.Member("init", "echo init >>trace; setsid sleep 600 &"),
				harness.Member("server", "echo server >>trace; exec sleep 600"),
				harness.Member("failing", "echo failing >>trace; "+gate+"; exit 3"))
			r.awaitMember("init", "STARTING RUNNING FINISHED")
			testenv.Until(t, "each member's line", func() bool { return len(r.Files.Lines("../trace")) >= 3 })
			r.Files.Touch("../go")
			r.wantMembers(map[string]string{
				"init": "STARTING RUNNING FINISHED", "server": "STARTING RUNNING KILLING KILLED", "failing": "STARTING RUNNING FAILED",
			})
			r.wantRuns("server", "-15")
			if state, trace := r.Files.State(), r.Files.Lines("../trace"); len(trace) != 3 || state.ExitCode == nil || *state.ExitCode != 3 {
				t.Errorf("the trace is %q, and the checkpoint %+v", trace, state)
			}
			if died = r.deaths() > 0; !died && point < 30 {
				t.Errorf("there are only %d crash points", point-1)
			}
		})
	}
}

// A member that exits with 0 on SIGTERM has been killed all the same.
func TestAKilledMemberEndsWhileThereIsNoRunner(t *testing.T) {
	t.Parallel()
	r := startGroup(t, setup{},
		harness.Member("server", "trap 'touch term' TERM; "+gate), harness.Member("sidecar", "exec sleep 600"))
	r.Files.Await("../up")
	r.awaitMember("server", "STARTING RUNNING")
	testenv.Must(t, r.Kill("pod.server", &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: 3600e9}}))
	r.Files.Await("../term")
	r.signalRunner(syscall.SIGSTOP)
	pid := r.Files.State().Process("server").Last().PID
	r.Files.Touch("../go")
	testenv.Until(t, "the member's end", func() bool { return strings.HasPrefix(statusField(pid, "State"), "Z") })
	r.signalRunner(syscall.SIGKILL)
	r.wantMembers(map[string]string{"server": "STARTING RUNNING KILLING KILLED", "sidecar": "STARTING RUNNING KILLING KILLED"})
	r.wantRuns("server", "0")
}

func TestAGroupOutlivesItsAgent(t *testing.T) {
	t.Parallel()
	r := startGroup(t, setup{}, harness.Member("first", gate), harness.Member("second", "until [ -e fail ]; do sleep 0.02; done; exit 1"),
		harness.Member("third", "exec sleep 600"))
	r.awaitMember("third", "STARTING RUNNING")
	whileAway := func(file, member string) {
		r.agent.Stop()
		r.Files.Touch(file)
		testenv.Until(t, "the end of "+member, func() bool { return r.Files.State().Process(member).Last().State.Terminal() })
		testenv.Must(t, r.agent.Resume(0))
		<-r.agent.Recovered()
	}
	whileAway("../go", "first")
	r.awaitMember("first", "STARTING RUNNING FINISHED")
	whileAway("../fail", "third")
	r.wantMembers(map[string]string{
		"first": "STARTING RUNNING FINISHED", "second": "STARTING RUNNING FAILED", "third": "STARTING RUNNING KILLING KILLED",
	})
}

func TestKillingAMemberThatWaitsForPidsFailsNoOther(t *testing.T) {
	t.Parallel()
	var members []mesos.TaskInfo
	want := map[string]string{}
	for i := range 100 {
		members = append(members, harness.Member(fmt.Sprint("m", i), "exec sleep 600"))
		want[fmt.Sprint("m", i)] = "STARTING RUNNING KILLING KILLED"
	}
	r := startGroup(t, setup{change: afterShell(gate)}, members...)
	r.Files.Await("../up")
	r.setPidsMax("80") // for Dewar's threads, and some of the members
	r.Files.Touch("../go")
	r.awaitMember("m99", "STARTING RUNNING")
	testenv.Until(t, "the last member to wait", func() bool { return runs(r.Files.State(), "m99") == "WAITING" })
	testenv.Must(t, r.Kill("pod.m99", nil))
	r.wantMembers(want)
	if last := r.LastUpdate("m98"); !strings.Contains(last.GetMessage(), "Killed with its group") {
		t.Errorf("the member before it ended with %q", last.GetMessage())
	}
}
