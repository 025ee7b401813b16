//go:build mesos && linux

package mesos

import (
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

func duration(d time.Duration) *mesos.DurationInfo { return &mesos.DurationInfo{Nanoseconds: int64(d)} }

func killPolicy(d time.Duration) *mesos.KillPolicy {
	return &mesos.KillPolicy{GracePeriod: duration(d)}
}

// withFinalizer is a task that runs until SIGTERM, and then adds "final" to the trace.
const withFinalizer = `
name: service
processes:
  - name: main
    cmdline: |
      ` + untilTerm + `
  - {name: last, final: true, cmdline: 'echo final >>trace'}
`

func TestSuccess(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		for _, user := range []string{"root", "nobody"} {
			s := newScheduler(t, a, asUser(user))
			task := s.launch(s.taskFile(`
name: steps
processes:
  - {name: flaky, max_failures: 2, min_duration: 0, cmdline: 'echo try >>trace; [ -e tried ] || ! touch tried'}
  - {name: who, cmdline: 'id -un >>trace'}
constraints: [{order: [flaky, who]}]
`))
			last := task.finishes()
			task.wantLines("trace", "try", "try", user)
			if label(last, "dewar.usage.cpus_time_secs") == "" {
				t.Errorf("the last update has no summary: %v", last.Labels)
			}
			if got := task.status(); got.State != "SUCCESS" || got.Active {
				t.Errorf("the status is %+v", got)
			}
		}
	})
}

func TestFailure(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a)
		task := s.launch(s.command("echo it broke >&2; exit 42"))
		task.ends("STARTING RUNNING FAILED", "it broke")
		if got := task.status(); got.State != "FAILED" || !strings.Contains(got.Cause, "42") {
			t.Errorf("the status is %+v", got)
		}
	})
}

func TestInvalidTask(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	p := s.taskFile(withFinalizer)
	p.tasks[0].Data = []byte(`{"name": "broken", "processes": 7}`)
	last := s.launch(p).ends("FAILED", "Could not deserialize task.")
	wantReason(t, last, mesos.SOURCE_EXECUTOR, mesos.REASON_TASK_INVALID)
}

func TestKill(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a, capable(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE))
		task := s.launch(s.taskFile(withFinalizer))
		task.awaitTrace("up")
		task.kill(nil)
		task.ends("STARTING RUNNING KILLING KILLED", "Instructed to kill task.")
		task.wantLines("trace", "up", "term", "final")
	})
}

func TestKillPolicy(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	p := s.command(`trap 'echo term >>trace' TERM; echo up >>trace; while :; do sleep 0.1; done`)
	p.tasks[0].KillPolicy = killPolicy(time.Hour)
	task := s.launch(p)
	task.awaitTrace("up")
	task.kill(nil)
	task.awaitTrace("term")
	task.kill(killPolicy(time.Millisecond))
	task.ends("STARTING RUNNING KILLED", "Instructed to kill task.")
}

func TestKillCommand(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.taskFile(withFinalizer))
	task.awaitTrace("up")
	task.view("kill")
	task.ends("STARTING RUNNING KILLED", "")
	task.wantLines("trace", "up", "term", "final")
}

func TestShutdown(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.taskFile(withFinalizer))
	task.awaitTrace("up")
	s.call(calls.Shutdown(task.executorID, s.agent.id))
	task.ends("STARTING RUNNING KILLED", "Told to shut down executor.")
	task.wantLines("trace", "up", "term", "final")
}

func TestHealthCheck(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a)
		p := s.command(untilTerm)
		p.tasks[0].HealthCheck = &mesos.HealthCheck{
			Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: new("[ -e trace ] && [ ! -e sick ]")},
			DelaySeconds: new(0.0), IntervalSeconds: new(0.1), GracePeriodSeconds: new(3600.0), ConsecutiveFailures: new(uint32(2)),
		}
		task := s.launch(p)
		task.awaitStates("STARTING RUNNING RUNNING+")
		task.Touch("sick")
		task.ends("STARTING RUNNING RUNNING+ RUNNING- RUNNING- KILLED-", "health check failed 2 times")
		wantReason(t, task.updates()[2], mesos.SOURCE_EXECUTOR, mesos.REASON_TASK_HEALTH_CHECK_STATUS_UPDATED)
		task.wantLines("trace", "up", "term")
	})
}

func TestMaxCompletionTime(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	p := s.command("sleep 600")
	p.tasks[0].MaxCompletionTime = duration(3 * time.Second)
	last := s.launch(p).ends("STARTING RUNNING FAILED", "max_completion_time")
	wantReason(t, last, mesos.SOURCE_EXECUTOR, mesos.REASON_MAX_COMPLETION_TIME_REACHED)
}
