//go:build mesos && linux

package mesos

import (
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestAServiceStartsAndStopsInOrder(t *testing.T) {
	testenv.Program(t, "redis-server")
	// The client's last write is saved only if Redis is stopped after it, and waited for.
	const service = `
name: service
env: {PATH: "/usr/local/bin:/usr/bin:/bin", CLI: redis-cli -s socket}
health_check: {command: '[ -e up ] && [ ! -e sick ]', delay: 0, interval: 0.1, grace_period: 10m, consecutive_failures: 2}
processes:
  - name: redis
    daemon: true
    cmdline: sleep 0.5; redis-server --port 0 --unixsocket socket --save 3600 1 | cat
    ready: {command: $CLI ping | grep -q PONG, interval: 0.05}
    stop: {group: true}
  - name: client
    cmdline: |
      trap 'sleep 0.5; $CLI set last goodbye; exit' TERM
      $CLI ping >>trace; touch up
      until [ -e go ]; do sleep 0.05; done
      touch sick; sleep 600 & wait
  - {name: last, final: true, cmdline: 'echo $DEWAR_TASK_STATE $(grep -ao goodbye dump.rdb) >>trace'}
constraints: [{order: [redis, client]}]
`
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a, asUser("nobody"))
		task := s.launch(s.taskFile(service))
		task.awaitStates("STARTING RUNNING RUNNING+")
		if out := task.view("restart", "redis"); !strings.Contains(out, "Run 1 of redis is ready") {
			t.Errorf("dewar restart printed %q", out)
		}
		task.awaitStates("STARTING RUNNING RUNNING+ RUNNING+")
		task.Touch("go")
		task.ends("STARTING RUNNING RUNNING+ RUNNING+ RUNNING- RUNNING- KILLED-", "health check failed 2 times")
		wantReason(t, task.updates()[4], mesos.SOURCE_EXECUTOR, mesos.REASON_TASK_HEALTH_CHECK_STATUS_UPDATED)
		task.wantLines("trace", "PONG", "KILLED goodbye")
		if got := task.endStatus(); got.Reason != "health" {
			t.Errorf("the status is %+v", got)
		}
	})
}
