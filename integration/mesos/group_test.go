//go:build mesos && linux

package mesos

import (
	"fmt"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// group plans a member for each shell command, under Dewar.
func (s *scheduler) group(lines ...string) plan {
	s.t.Helper()
	p := s.command(lines[0])
	p.executor.ExecutorID.Value = "pod-" + p.tasks[0].TaskID.Value
	for _, line := range lines[1:] {
		p.tasks = append(p.tasks, s.command(line).tasks[0])
	}
	for i := range p.tasks {
		p.tasks[i].Name = fmt.Sprint("member", i)
	}
	return p
}

// underDefaultExecutor gives a group to Mesos's own executor of groups.
func (p plan) underDefaultExecutor() plan {
	p.executor = &mesos.ExecutorInfo{Type: mesos.ExecutorInfo_DEFAULT, ExecutorID: p.executor.ExecutorID, Resources: p.executor.Resources}
	return p
}

func TestGroupEndsAsUnderTheDefaultExecutor(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The first member exits with code when the test says so. Without one it is killed.
		code  string
		first string
	}{
		"a member finishes":  {"0", finished},
		"a member fails":     {"3", "STARTING RUNNING FAILED"},
		"a member is killed": {"", killed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t), capable(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE))
			for _, stock := range []bool{true, false} {
				// Under the default executor each member has a directory of its own.
				dir := s.Write(fmt.Sprint("stock-", stock), "")
				wait := func(name string) string { return fmt.Sprintf("until [ -e %s.%s ]; do sleep 0.1; done", dir, name) }
				p := s.group(wait("first")+"; exit "+c.code, wait("second"))
				if stock {
					p = p.underDefaultExecutor()
				}
				members := s.launchAll(p)
				for _, member := range members {
					member.awaitStates("STARTING RUNNING")
				}
				if c.code == "" {
					members[0].kill(nil)
				} else {
					s.Write(fmt.Sprint("stock-", stock, ".first"), "")
				}
				members[0].ends(c.first, "")
				if c.first == finished {
					s.Write(fmt.Sprint("stock-", stock, ".second"), "")
					members[1].ends(finished, "")
				} else {
					members[1].ends(killed, "")
				}
			}
		})
	}
}

func TestGroupHasTheDefaultExecutorsVariables(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	var seen []string
	for _, stock := range []bool{true, false} {
		file := s.Write(fmt.Sprint("stock-", stock), "")
		p := s.group(`echo "${MESOS_CONTAINER_IP:?} ${MESOS_ALLOCATION_ROLE:?}" >`+file, "true")
		if stock {
			p = p.underDefaultExecutor()
		}
		s.launchAll(p)[0].ends(finished, "")
		seen = append(seen, testenv.Read(t, file))
	}
	if seen[0] != seen[1] {
		t.Errorf("Dewar has %q, and the default executor %q", seen[1], seen[0])
	}
}

func TestGroupMembersHaveTheirOwnHealthAndUsage(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t), asUser("nobody"))
	p := s.group("touch well; "+untilDone, `dd if=/dev/zero of=/dev/null bs=60M count=1`)
	p.tasks[0].HealthCheck = &mesos.HealthCheck{
		Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: new("[ -e well ]")},
		DelaySeconds: new(0.0), IntervalSeconds: new(0.1), GracePeriodSeconds: new(3600.0),
	}
	p.executor.Command.Arguments = append(p.executor.Command.Arguments, "--task-process-collection-interval-secs=0.05")
	members := s.launchAll(p)
	large := members[1].ends(finished, "")
	members[0].awaitStates("STARTING RUNNING RUNNING+")
	members[0].Touch("../done")
	small := members[0].ends("STARTING RUNNING RUNNING+ FINISHED", "")
	if a, b := figure(t, small, "usage.mem_peak_bytes"), figure(t, large, "usage.mem_peak_bytes"); a > 20*megabyte || b < 60*megabyte {
		t.Errorf("the members' peaks are %v and %v", a, b)
	}
	if shown := members[1].view("status"); !strings.Contains(shown, members[0].id) || !strings.Contains(shown, members[1].id) {
		t.Errorf("status does not list both members:\n%s", shown)
	}
}

func TestGroupRunsOutOfMemory(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	members := s.launchAll(s.group("sleep 600", untilDone+`; while head -c 8M /dev/zero; do sleep 0.05; done | tail`))
	for _, member := range members {
		member.awaitStates("STARTING RUNNING")
	}
	members[0].Touch("../done")
	for _, member := range members {
		member.awaitEnd()
	}
	if got := members[0].endStatus(); got.State != "FAILED" || got.Reason != "memory" || !strings.Contains(got.Cause, "member1") {
		t.Errorf("the status is %+v", got)
	}
}

func TestGroupWithAMembersOwnURIsIsRefused(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	p := s.group("true", "./app.sh")
	p.tasks[1].Command.URIs = []mesos.CommandInfo_URI{s.fetched("app.sh", "true")}
	members := s.launchAll(p)
	members[1].ends("FAILED", "needs a nested container")
	wantReason(t, members[0].ends("FAILED", members[1].id), mesos.SOURCE_EXECUTOR, mesos.REASON_TASK_GROUP_INVALID)
}
