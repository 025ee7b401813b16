//go:build mesos && linux

package mesos

import (
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
)

func TestPIDNamespace(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.command(`cat /proc/1/comm >trace`))
	task.finishes()
	task.wantLines("trace", "mesos-container")
}

// Dewar raises its own limit on open files, as every Go program does.
func TestResourceLimitsReachTheTask(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t), asUser("nobody"))
	p := s.command(`echo $(ulimit -Sn) $(ulimit -Hn) >trace`)
	p.executor.Container = &mesos.ContainerInfo{Type: mesos.ContainerInfo_MESOS.Enum(), RlimitInfo: &mesos.RLimitInfo{
		Rlimits: []mesos.RLimitInfo_RLimit{{Type: mesos.RLimitInfo_RLimit_RLMT_NOFILE, Soft: new(uint64(300)), Hard: new(uint64(900))}},
	}}
	task := s.launch(p)
	task.finishes()
	task.wantLines("trace", "300 900")
}

func TestCommandEnvironment(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	p := s.command(`echo "$GREETING" $(id -un) >trace`)
	p.tasks[0].Command.Environment, p.tasks[0].Command.User = harness.Variables("GREETING", "two  words"), new("nobody")
	task := s.launch(p)
	task.finishes()
	task.wantLines("trace", "two  words nobody")
}
