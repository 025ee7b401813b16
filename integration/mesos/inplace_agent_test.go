//go:build mesos && linux

package mesos

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// basics are for each kind of agent, with any more of the common comparisons. The
// task's variables match shows.
func basics(shows string, more ...string) map[string]comparison {
	table := only(comparisons, append(more, "exit code", "kill")...)
	table["environment"] = comparison{argv: programEnvironment, states: finished, shows: shows}
	return table
}

func TestInPlaceWithPosixIsolation(t *testing.T) {
	t.Parallel()
	table := basics(`MESOS_SANDBOX=SANDBOX\x00`, "directory", "kill in another session", "health check")
	table["persistent volume"] = comparison{line: `echo kept >data/file; [ -L data ]`, replan: withPersistentVolume(false), states: finished}
	if !cgroupV2() {
		// Nothing ends what a command leaves running under the posix launcher.
		table["a process that is left"] = comparison{line: `sh app.sh &`, script: untilDone + "; echo survived >>trace", steer: func(k *task) {
			k.awaitContainerEnd()
			k.Touch("../done")
			testenv.Until(k.t, "its line", func() bool { return k.Read("../trace") != "" })
		}, states: finished, shows: `^survived\n$`}
	}
	ownPair(t).compareAll(t, []setting{asNobody}, table)
}

// Such an agent runs every task as itself, whichever user the framework names.
func TestInPlaceOnAnAgentThatIsNotRoot(t *testing.T) {
	t.Parallel()
	p := commonMaster(t).newPair(t, "--launcher=posix", "--switch_user=false")
	for _, a := range p.agents() {
		a.user = credential(t, "nobody")
		testenv.Must(t, os.MkdirAll(a.dir, 0o755))
		testenv.Must(t, os.Chown(a.dir, int(a.user.Uid), int(a.user.Gid)))
	}
	table := basics(`MESOS_SANDBOX=SANDBOX\x00`)
	table["user"] = comparison{line: `id -un >trace`, states: finished, shows: `^nobody\n$`}
	p.startOwn(t).compareAll(t, []setting{asRoot}, table)
}

func TestInPlaceWithTLSAndTokens(t *testing.T) {
	t.Parallel()
	certs := newCertificates(t)
	testenv.Must(t, os.Chmod(certs.keyFile, 0o644)) // The executor runs as the task's user.
	p := ownMaster(t, certs).newPair(t, tokenFlags(t, isolation, certs.executorFlag(t))...).startOwn(t)
	p.compareAll(t, []setting{asNobody, asNobodyInImage}, basics(`LIBPROCESS_SSL_ENABLED=1\x00.*AUTHENTICATION_TOKEN=TOKEN\x00`))
}

func TestInPlaceOfTheHTTPCommandExecutor(t *testing.T) {
	t.Parallel()
	httpPair(t).compareAll(t, bothEnds, basics(`MESOS_HTTP_COMMAND_EXECUTOR=1\x00`))
}

func TestInPlaceWithTheLogrotateLogger(t *testing.T) {
	t.Parallel()
	const last = 300_000
	// The logger may still be writing after the terminal update.
	awaitLogger := func(k *task) {
		k.awaitEnd()
		testenv.Until(k.t, "each line once, and the last of stderr", func() bool {
			return k.countLogged(last, 1) && strings.Contains(k.Read("../stderr"), ">broken\n")
		})
	}
	ownPair(t, pausingLogger(t)...).compareAll(t, onHost, map[string]comparison{
		"rotation": {line: `[ -p /dev/stdout ] && echo pipe >trace; seq ` + strconv.Itoa(last) + `; echo '>broken' >&2; exit 3`, steer: awaitLogger,
			states: failed, message: exited(3), shows: `^pipe\n>broken\n$`},
	})
}

// restartAgent kills the task's agent, and starts it again with any further flags.
func (k *task) restartAgent(flags ...string) {
	k.t.Helper()
	k.awaitNote("up")
	a := k.s.agent
	a.stop(syscall.SIGKILL)
	a.set(flags...)
	testenv.Must(k.t, a.start(a.registered))
}

func TestInPlaceAgentRestart(t *testing.T) {
	t.Parallel()
	// The first check to pass comes after the restart.
	check := withHealthCommand(shell(`[ -e $MESOS_SANDBOX/back ]`), true)
	ownPair(t, isolation, reregistration).compare(t, asNobody, comparison{line: untilTerm, grace: time.Hour, change: check, steer: func(k *task) {
		k.restartAgent()
		k.Touch("../back")
		k.awaitStates(healthy)
		killOnceUp(k)
	}, states: healthy + " KILLING KILLED", shows: `^up\nterm\n$`})
}

// The agent comes back once Dewar has recorded the end, or Mesos's executor has logged it.
func TestInPlaceTaskEndsWhileTheAgentIsAway(t *testing.T) {
	t.Parallel()
	p := ownPair(t, isolation, reregistration, "--http_command_executor")
	p.compare(t, asNobody, comparison{line: upUntilDone + "; exit 3", steer: func(k *task) {
		k.awaitNote("up")
		k.s.agent.stop(syscall.SIGKILL)
		k.Touch("../done")
		testenv.Until(t, "the end of the command", func() bool {
			if k.s.agent == p.dewar {
				return k.status().State == "FAILED"
			}
			return strings.Contains(k.Read("../stderr"), exited(3))
		})
		k.s.agent.restart(t)
	}, states: failed, message: exited(3)})
}

// The agents trade launcher directories under running tasks.
func TestInPlaceRestartAddsOrDropsTheFlag(t *testing.T) {
	t.Parallel()
	mesos, err := installed()
	testenv.Must(t, err)
	p := ownPair(t, isolation, reregistration)
	p.stock.fillLauncherDir(t, harness.Binary(t))
	next := map[*agent]string{p.stock: p.stock.launcherDir(), p.dewar: mesos.helpers}
	p.compare(t, asRootInImage, comparison{line: upUntilDone + "; exit 3", steer: func(k *task) {
		k.restartAgent("--launcher_dir=" + next[k.s.agent])
		k.Touch("../done")
	}, states: failed, message: exited(3), shows: `^up\n$`})
	pair{stock: p.dewar, dewar: p.stock}.compare(t, asNobody, comparisons["exit code"])
}
