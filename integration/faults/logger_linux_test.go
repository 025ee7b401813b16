package faults

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Here the executor's stdout is a pipe, as under a container logger, and the test is the logger.

// startLogged returns the logger's end of the pipe.
func startLogged(t *testing.T, m *harness.Machine, plan agent.Launch, s setup) (*rig, *os.File) {
	t.Helper()
	fifo := m.Dir + "/logger"
	testenv.Must(t, syscall.Mkfifo(fifo, 0o666))
	s.change = afterShell("exec >" + fifo)
	r := startPlan(t, m, plan, s)
	logger, err := os.Open(fifo)
	testenv.Must(t, err)
	t.Cleanup(func() { logger.Close() })
	return r, logger
}

// awaitFull waits until the logger's pipe takes no more.
func awaitFull(t *testing.T, logger *os.File) {
	t.Helper()
	writer, err := os.OpenFile(logger.Name(), os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer writer.Close()
	testenv.Until(t, "a full pipe", func() bool {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}, 0)
		return ready == 0 && err == nil
	})
}

// numbers is a command whose lines are each one write, so that they mix only as whole lines.
func numbers(name string, last int) string {
	return fmt.Sprintf(`n=0; while [ $n -lt %d ]; do n=$((n+1)); echo %s $n; done`, last, name)
}

// readNumbers reads the lines of numbers to the end, and returns them by name.
func readNumbers(t *testing.T, logger io.Reader) map[string][]int {
	t.Helper()
	got := map[string][]int{}
	for lines := bufio.NewScanner(logger); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		number, err := strconv.Atoi(text)
		if err != nil {
			t.Fatalf("a broken line: %q", lines.Text())
		}
		got[name] = append(got[name], number)
	}
	return got
}

func wantNumbers(t *testing.T, got []int, last int) {
	t.Helper()
	for i, number := range got {
		if number != i+1 {
			t.Fatalf("line %d is %d", i+1, number)
		}
	}
	if len(got) != last {
		t.Errorf("%d lines, want %d", len(got), last)
	}
}

func TestAStalledLoggerMakesTheWritersWait(t *testing.T) {
	t.Parallel()
	const last = 100_000
	m := harness.New(t, "faults")
	members := []mesos.TaskInfo{harness.Member("a", numbers("a", last)), harness.Member("b", numbers("b", last)), harness.Member("quiet", gate)}
	r, logger := startLogged(t, m, m.PlanGroup(members), setup{})
	awaitFull(t, logger)
	// The runner still takes its steps.
	r.Files.Touch("../go")
	r.awaitMember("quiet", "STARTING RUNNING FINISHED")

	got := readNumbers(t, logger)
	wantNumbers(t, got["a"], last)
	wantNumbers(t, got["b"], last)
	r.wantMembers(map[string]string{"a": "STARTING RUNNING FINISHED", "b": "STARTING RUNNING FINISHED"})
}

func TestWhatFollowsARunWaitsForItsOutput(t *testing.T) {
	t.Parallel()
	m := harness.New(t, "faults")
	plan := m.PlanTask(fmt.Sprintf(`
processes:
  - {name: filler, cmdline: "yes 'filler 1' | head -c 9M", ephemeral: true}
  - {name: first, cmdline: "%s; echo p 1"}
  - {name: second, cmdline: "echo p 2"}
constraints: [{order: [first, second]}]
`, gate), "--layout=mesos")
	r, logger := startLogged(t, m, plan, setup{})
	awaitFull(t, logger)
	testenv.Until(t, "output that waits", func() bool {
		r.Files.Touch("../go")
		return runs(r.Files.State(), "first") == "0"
	})
	text, err := io.ReadAll(logger)
	testenv.Must(t, err)
	if first, second := strings.Index(string(text), "p 1\n"), strings.Index(string(text), "p 2\n"); first < 0 || second < first {
		t.Errorf("the two lines are at %d and %d", first, second)
	}
	r.End(mesos.TASK_FINISHED)
}

func TestTheEndWaitsForAStalledLogger(t *testing.T) {
	t.Parallel()
	// More than the logger's pipe holds, and less than would make the process wait.
	const last = 20_000
	m := harness.New(t, "faults")
	r, logger := startLogged(t, m, m.PlanTask(single(fmt.Sprintf("seq -f 'p %%.0f' %d", last)), "--layout=mesos"), setup{})
	r.Await(mesos.TASK_RUNNING)
	testenv.Until(t, "the run's end", func() bool { return runs(r.Files.State(), "p") == "0" })
	r.signalRunner(syscall.SIGKILL)
	r.wantStates(mesos.TASK_STARTING, mesos.TASK_RUNNING)
	wantNumbers(t, readNumbers(t, logger)["p"], last)
	r.End(mesos.TASK_FINISHED)
	if r.deaths() != 1 {
		t.Errorf("the runner was replaced %d times", r.deaths())
	}
}

func TestALoggerMissesNothingWhenRunnersDie(t *testing.T) {
	t.Parallel()
	const last = 100_000
	m := harness.New(t, "faults")
	members := []mesos.TaskInfo{harness.Member("a", numbers("a", last)), harness.Member("b", numbers("b", last))}
	r, logger := startLogged(t, m, m.PlanGroup(members), setup{})
	var taken strings.Builder
	for range 4 {
		awaitFull(t, logger)
		r.signalRunner(syscall.SIGKILL)
		_, err := io.CopyN(&taken, logger, 200<<10)
		testenv.Must(t, err)
	}
	got := readNumbers(t, io.MultiReader(strings.NewReader(taken.String()), logger))
	for _, name := range []string{"a", "b"} {
		slices.Sort(got[name])
		wantNumbers(t, slices.Compact(got[name]), last) // a chunk may come twice
	}
	r.wantMembers(map[string]string{"a": "STARTING RUNNING FINISHED", "b": "STARTING RUNNING FINISHED"})
}

func TestAStalledLoggerCostsNoMemberItsSignal(t *testing.T) {
	t.Parallel()
	m := harness.New(t, "faults")
	members := []mesos.TaskInfo{harness.Member("db", "trap 'echo saving; touch saved; exit' TERM; "+gate)}
	for i := range 4 {
		members = append(members, harness.Member(fmt.Sprint("w", i), "exec yes"))
	}
	r, logger := startLogged(t, m, m.PlanGroup(members), setup{})
	r.Files.Await("../up")
	r.awaitMember("w0", "STARTING RUNNING")
	awaitFull(t, logger)
	testenv.Must(t, r.Kill("pod.w0", nil))
	r.wantMembers(map[string]string{"db": "STARTING RUNNING KILLING KILLED", "w0": "STARTING RUNNING KILLING KILLED"})
	r.wantFile("../saved", true)
	if r.deaths() > 0 {
		t.Error("the runner was replaced")
	}
}

func TestAKillEndsAGroupsWaitForTheLogger(t *testing.T) {
	t.Parallel()
	m := harness.New(t, "faults")
	members := []mesos.TaskInfo{harness.Member("first", "true"), harness.Member("last", gate+"; head -c 100K /dev/zero")}
	r, _ := startLogged(t, m, m.PlanGroup(members), setup{})
	r.awaitMember("first", "STARTING RUNNING FINISHED")
	r.Files.Touch("../go")
	testenv.Until(t, "the end of every process", func() bool { return len(r.Files.State().Statuses) > 1 })
	testenv.Until(t, "the executor's exit", func() bool {
		_ = r.Kill("pod.last", &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{}}) // it may have gone
		return r.exited()
	})
	if log := r.Files.Read("../stderr"); !strings.Contains(log, "miss its last output") {
		t.Errorf("there is no warning in %q", log)
	}
}

func TestAStalledLoggerCostsNoFinalProcessItsTurn(t *testing.T) {
	t.Parallel()
	m := harness.New(t, "faults")
	r, logger := startLogged(t, m, m.PlanTask(fmt.Sprintf(`
processes:
  - {name: filler, cmdline: "yes 'filler 1' | head -c 9M", ephemeral: true}
  - {name: main, cmdline: "%s"}
  - {name: first, cmdline: "echo p 1", final: true}
  - {name: second, cmdline: "touch cleaned", final: true}
constraints: [{order: [first, second]}]
`, gate), "--layout=mesos"), setup{})
	awaitFull(t, logger)
	r.Files.Touch("../go")
	r.Files.Await("../cleaned")
	text, err := io.ReadAll(logger)
	if err != nil || !strings.Contains(string(text), "p 1\n") {
		t.Errorf("the first one's line is missing: %v", err)
	}
	r.End(mesos.TASK_FINISHED)
}
