package integration

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// The replacement cannot run a task, so the test fails if it is ever started.
func TestBinaryReplacedUnderARunningTask(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	m := harness.New(t)
	binary, err := os.ReadFile(m.Binary)
	if err != nil {
		t.Fatal(err)
	}
	m.Binary = m.Write("installed/dewar", string(binary))
	checkTaskSurvives(t, m, func() {
		if err := os.Rename(m.Write("installed/dewar.new", "#!/bin/sh\nexit 99\n"), m.Binary); err != nil {
			t.Fatal(err)
		}
	})
}

// checkTaskSurvives starts a task, lets upgrade take its binary away, and kills
// its runner. A successor must adopt the first process and start the second.
func checkTaskSurvives(t *testing.T, m *harness.Machine, upgrade func()) {
	t.Helper()
	e := m.Launch(m.Agent(agent.Config{}), m.PlanTask(`
name: upgraded
processes:
  - {name: before, cmdline: "echo $PPID >> runners; until [ -e go ]; do sleep 0.02; done"}
  - {name: after, cmdline: "echo $PPID >> runners"}
constraints:
  - order: [before, after]
`))
	e.Await(mesos.TASK_RUNNING)
	testenv.Until(t, "the runner's pid", func() bool { return strings.HasSuffix(e.Files.Read("runners"), "\n") })
	runner, err := strconv.Atoi(e.Files.Lines("runners")[0])
	if err != nil {
		t.Fatal(err)
	}

	upgrade()
	if exe, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", runner)); !strings.HasSuffix(exe, " (deleted)") {
		t.Fatalf("the runner's binary is still in place: %q (%v)", exe, err)
	}
	if err := syscall.Kill(runner, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	e.Files.Touch("go")

	e.End(mesos.TASK_FINISHED)
	if runners := e.Files.Lines("runners"); len(runners) != 2 || runners[0] == runners[1] {
		t.Errorf("the processes were started by %q, want one by each of two runners", runners)
	}
	if want := []mesos.TaskState{mesos.TASK_STARTING, mesos.TASK_RUNNING, mesos.TASK_FINISHED}; !slices.Equal(e.States(), want) {
		t.Errorf("the scheduler saw %v, want %v", e.States(), want)
	}
}
