package integration

import (
	"os"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

// No process here ends a line until the test lets it end.
const unfinishedLinesTask = `
processes:
  - {name: prompt, cmdline: 'printf "Name? "; ` + untilGo + `'}
  - {name: dots, cmdline: 'until [ -e go ]; do printf .; sleep 0.02; done'}
  - {name: bar, cmdline: 'until [ -e go ]; do printf "\rfetched 1" >&2; sleep 0.02; done', logger: {destination: console}}`

func TestUnfinishedLinesAreShownWhileTheTaskRuns(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	run := m.Start("run", "--task-id", "slow", m.Write("task.yaml", unfinishedLinesTask))
	run.Await("bar    | \rfetched 1")
	tail := m.Start("tail", "-f", "slow")
	for _, p := range []*harness.Process{run, tail} {
		p.Await("prompt | Name? ")
		p.Await("dots   | .")
	}
	m.Sandbox().Touch("go")
	run.Wait().Expect(0)
	tail.Wait().Expect(0)
}

func TestAnyClusterShowsUnfinishedLinesWhileTheTaskRuns(t *testing.T) {
	t.Parallel()
	c := anyCluster(t)
	p := c.start(c.Write("task.yaml", unfinishedLinesTask))
	for _, text := range []string{"prompt | Name? ", "dots   | .", "bar    | \rfetched 1"} {
		p.Await(text)
	}
	p.Signal(os.Interrupt)
	p.Wait().Expect(1, "TASK_KILLED")
}
