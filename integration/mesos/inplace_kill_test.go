//go:build mesos && linux

package mesos

import (
	"fmt"
	"testing"
	"time"

	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

// noteTerm notes each SIGTERM, and runs until the test creates "done".
const noteTerm = `trap 'echo term >>trace' TERM; ` + upUntilDone

// A SIGTERM that comes as Mesos starts a command may end the containerizer instead.
const (
	eitherEnd  = `exited with status 1$|terminated with signal Terminated$`
	endsAtOnce = "Command ..."
)

func finishOnceUp(k *task) {
	k.awaitNote("up")
	k.Touch("../done")
}

func killOnceUpWith(grace time.Duration) func(*task) {
	return func(k *task) {
		k.awaitNote("up")
		k.kill(killPolicy(grace))
	}
}

func TestInPlaceKill(t *testing.T) {
	t.Parallel()
	isolatedPair(t).compareAll(t, bothEnds, map[string]comparison{
		"no handler": {line: `echo up >>trace; sleep 1000; exit 9`, grace: time.Hour, steer: killOnceUp, states: killed, message: signalled("Terminated")},
		"no policy":  {line: ignoreTerm, steer: killOnceUp, states: killed, message: signalled("Killed")},
		"a stopped command": {line: `trap 'exit 7' TERM; (until grep -q stopped /proc/$$/status; do sleep 0.1; done; echo up >>trace) & kill -STOP $$; sleep 1000`,
			grace: time.Hour, steer: killOnceUp, states: killed, message: exited(7)},
		"a child that outlives its parent": {line: `sh app.sh & wait`, script: ignoreTerm, grace: time.Hour, steer: killOnceUp,
			states: killed, message: signalled("Terminated")},
		// The orphan has ended before the command does.
		"an orphan": {line: `trap : TERM; (sh app.sh &); until [ -e gone ]; do sleep 0.1; done; exit 0`,
			script: noteTerm + `; sleep 1; trap '' TERM; : >gone`, grace: time.Hour, steer: func(k *task) {
				killOnceUp(k)
				k.awaitNote("term")
				k.kill(nil)
				k.Touch("../done")
			}, states: killed, shows: `^up\nterm\n$`},
		"a daemon gets no SIGTERM": {line: `setsid -f sh app.sh; : >detached; sleep 1000; exit 9`,
			script: `until [ -e detached ]; do sleep 0.1; done; ` + noteTerm, grace: time.Hour, steer: func(k *task) {
				killOnceUp(k)
				k.awaitContainerEnd()
			}, states: killed, message: signalled("Terminated"), shows: `^up\n$`},
		"at TASK_STARTING": {argv: []string{"sleep", "1000"}, grace: time.Hour, steer: func(k *task) {
			k.awaitStates("STARTING")
			k.kill(nil)
		}, states: killed, message: endsAtOnce, varies: eitherEnd},
		"shutdown": {line: untilTerm, grace: time.Hour, steer: func(k *task) {
			k.awaitNote("up")
			k.s.call(calls.Shutdown(k.executorID, k.s.agent.id))
		}, states: killed, shows: `^up\nterm\n$`},
	})
}

func TestInPlaceTeardown(t *testing.T) {
	t.Parallel()
	isolatedPair(t).compare(t, asNobodyInImage, comparison{line: untilTerm, grace: time.Hour, steer: func(k *task) {
		k.awaitNote("up")
		k.s.teardown()
	}, states: "STARTING RUNNING", shows: `^up\nterm\n$`})
}

// slowToStop takes that many seconds over SIGTERM, and then exits with 7.
func slowToStop(seconds int) string {
	return fmt.Sprintf("trap 'sleep %d; exit 7' TERM; %s", seconds, upUntilDone)
}

// The policy in a KILL reaches only an executor that uses the HTTP API, as Mesos's own
// does under --http_command_executor.
func TestInPlaceKillWithAPolicy(t *testing.T) {
	t.Parallel()
	httpPair(t).compareAll(t, bothEnds, map[string]comparison{
		"shorter": {line: ignoreTerm, grace: time.Hour, steer: killOnceUpWith(0), states: killed, message: signalled("Killed")},
		"longer":  {line: slowToStop(1), grace: time.Millisecond, steer: killOnceUpWith(time.Hour), states: killed, message: exited(7)},
		"second and shorter": {line: noteTerm, grace: time.Hour, steer: func(k *task) {
			killOnceUp(k)
			k.awaitNote("term")
			k.kill(killPolicy(time.Millisecond))
		}, states: killed, message: signalled("Killed"), shows: `^up\nterm\n$`},
	})
	isolatedPair(t).compareAll(t, []setting{asRoot}, map[string]comparison{
		"shorter but ignored": {line: slowToStop(2), grace: time.Hour, steer: killOnceUpWith(0), states: killed, message: exited(7)},
		"longer but ignored": {line: slowToStop(30), grace: time.Second, steer: killOnceUpWith(time.Hour),
			states: killed, message: signalled("Killed")},
	})
}

func TestInPlaceTimeLimit(t *testing.T) {
	t.Parallel()
	// The command must be up, and the KILL delivered, before this.
	const limit = 15 * time.Second
	isolatedPair(t).compareAll(t, []setting{asNobodyInImage}, map[string]comparison{
		"has no grace period": {line: ignoreTerm, grace: time.Hour, change: withTimeLimit(limit),
			states: failed, message: signalled("Killed"), shows: `^up\n$`},
		"ends at a KILL": {line: slowToStop(16), change: withTimeLimit(limit), grace: time.Hour, steer: killOnceUp,
			states: killed, message: exited(7)},
	})
}
