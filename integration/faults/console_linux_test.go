package faults

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

var toConsole = []string{"--runner-logger-destination=console"}

func TestReopenedOutputLosesNothing(t *testing.T) {
	t.Parallel()
	const line = "set -e; echo one; echo one >&2; echo two >/dev/stdout; echo two | tee /dev/stderr >/dev/null; echo three; echo three >&2"
	users := map[string][]string{"the executor's user": nil}
	if os.Geteuid() == 0 {
		users["another user"] = []string{"--execute-as-user=nobody"}
	}
	for flag, dirs := range map[string][]string{
		"--runner-logger-destination=console": {".."},
		"--runner-logger-destination=both":    {"..", ".logs/p/0"},
		"--runner-logger-destination=none":    nil,
		"--runner-logger-mode=rotate":         {".logs/p/0"},
	} {
		for user, flags := range users {
			t.Run(flag+" as "+user, func(t *testing.T) {
				t.Parallel()
				r := start(t, single(line), setup{flags: append([]string{flag}, flags...)})
				r.finishes()
				if log := r.Files.Read("../stderr"); !strings.Contains(log, "TASK_STARTING") {
					t.Errorf("the executor's log is %q", log)
				}
				for _, dir := range dirs {
					for _, name := range []string{dir + "/stdout", dir + "/stderr"} {
						got := slices.DeleteFunc(r.Files.Lines(name), func(line string) bool { return strings.Contains(line, "\t") })
						if !slices.Equal(got, []string{"one", "two", "three"}) {
							t.Errorf("%s holds %q", name, got)
						}
					}
				}
			})
		}
	}
}

func TestTheConsoleKeepsTheOrderOfProcesses(t *testing.T) {
	t.Parallel()
	r := start(t, `
processes:
  - {name: a, cmdline: seq 1 30000}
  - {name: b, cmdline: seq 30001 60000, logger: {destination: both}}
  - {name: c, cmdline: seq 60001 90000, final: true}
constraints: [{order: [a, b]}]
`, setup{flags: toConsole})
	r.finishes()
	r.wantCount(90000)
}

// wantCount checks that the console has the numbers from 1 to last, each once.
func (r *rig) wantCount(last int) {
	r.t.Helper()
	lines := r.Files.Lines("../stdout")
	for i, line := range lines {
		if line != strconv.Itoa(i+1) {
			r.t.Fatalf("line %d of the console is %q", i+1, line)
		}
	}
	if len(lines) != last {
		r.t.Errorf("the console has %d lines, want %d", len(lines), last)
	}
}

func TestTheConsoleLosesNothingWhenRunnersDie(t *testing.T) {
	t.Parallel()
	r := start(t, single("touch up; n=0; until [ -e go ]; do seq $((n+1)) $((n+=5000)); done; echo $n >last"), setup{flags: toConsole})
	r.Files.Await("up")
	for range 5 {
		r.signalRunner(syscall.SIGKILL)
	}
	r.Files.Touch("go")
	r.End(mesos.TASK_FINISHED)
	last, err := strconv.Atoi(strings.TrimSpace(r.Files.Read("last")))
	testenv.Must(t, err)
	r.wantCount(last)
}

func TestTheConsoleOutlivesTheExecutor(t *testing.T) {
	t.Parallel()
	r := start(t, `
processes:
  - {name: p, cmdline: "touch up; exec sleep 600"}
  - {name: f, cmdline: seq 100000, final: true}
`, setup{flags: toConsole, agent: agent.Config{KeepLeftovers: true}})
	r.MayLeave = true
	r.Files.Await("up")
	testenv.Must(t, syscall.Kill(r.PID, syscall.SIGKILL))
	r.awaitStage(checkpoint.TaskKilled)
	r.wantCount(100000)
}

// Node.js, for one, makes a pipe non-blocking, which fails the writes of any
// program that shares it.
func TestProcessesDoNotShareTheConsolesFlags(t *testing.T) {
	t.Parallel()
	r := start(t, `
processes:
  - {name: a, cmdline: "dd oflag=nonblock status=none </dev/null; grep flags /proc/$$/fdinfo/1 | tee a >/dev/null"}
  - {name: b, cmdline: "grep flags /proc/$$/fdinfo/1 | tee b >/dev/null"}
constraints: [{order: [a, b]}]
`, setup{flags: toConsole})
	r.finishes()
	for name, want := range map[string]int{"a": syscall.O_NONBLOCK, "b": 0} {
		var flags int
		if _, err := fmt.Sscanf(r.Files.Read(name), "flags: %o", &flags); err != nil || flags&syscall.O_NONBLOCK != want {
			t.Errorf("the stdout of %s has the flags %o (%v)", name, flags, err)
		}
	}
}

func TestARelayedConsoleThatHasLostItsReader(t *testing.T) {
	t.Parallel()
	r := underShell(t, "mkfifo console; exec 3<>console >console 3<&-",
		`{"processes": [{"name": "p", "cmdline": "seq 100000", "logger": {"destination": "console"}}]}`)
	r.finishes()
	r.wantRuns("p", "0")
	if log := r.Files.Read("../stderr"); strings.Count(log, "the console is missing") != 1 {
		t.Errorf("want one warning in %q", log)
	}
}
