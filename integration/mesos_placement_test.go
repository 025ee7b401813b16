package integration

import (
	"cmp"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Pieces of shell for tasks, which the test steers through files.
const (
	// untilDone runs until the test creates "done".
	untilDone = `until [ -e done ]; do sleep 0.02; done`
	// untilTerm notes that it is up, and then that it got SIGTERM.
	untilTerm = `trap 'echo term >>trace; exit' TERM; echo up >>trace; while :; do sleep 0.02; done`
	// pastTerm is the same, but goes on.
	pastTerm = `trap 'echo term >>trace' TERM; echo up >>trace; while :; do sleep 0.02; done`
)

// placement is a task as a scheduler would hand it to an agent.
type placement struct {
	task  mesos.TaskInfo
	group bool
	// flags are the executor's. Or else script is its whole command line, with
	// the binary in $DEWAR.
	flags, script string
	env           []string
	container     *mesos.ContainerInfo
	capabilities  []mesos.FrameworkInfo_Capability
	prepare       func(sandbox string) error
}

// placed is a task under the real executor, seen from the scheduler's side.
type placed struct {
	*harness.Executor
	t *testing.T
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func place(t *testing.T, p placement) *placed {
	t.Helper()
	m := harness.New(t)
	p.script = cmp.Or(p.script, `exec "$DEWAR" executor `+p.flags)
	p.task.Name, p.task.TaskID.Value = "test", "the-task"
	host := m.Agent(agent.Config{Env: append(p.env, "DEWAR="+m.Binary), Authenticate: true})
	return &placed{t: t, Executor: m.Launch(host, agent.Launch{
		Framework: mesos.FrameworkInfo{Name: "test", Capabilities: p.capabilities},
		Executor: mesos.ExecutorInfo{
			ExecutorID: mesos.ExecutorID{Value: "the-executor"}, Command: &mesos.CommandInfo{Value: &p.script}, Container: p.container,
		},
		Tasks: []mesos.TaskInfo{p.task}, Group: p.group, Prepare: p.prepare,
	})}
}

// until fails early if the executor has exited and done still is not.
func (p *placed) until(what string, done func() bool) {
	p.t.Helper()
	testenv.Until(p.t, what, func() bool {
		select {
		case <-p.Done():
			if !done() {
				p.t.Fatalf("the executor exited before %s", what)
			}
			return true
		default:
			return done()
		}
	})
}

// states lists the updates so far, as in "STARTING RUNNING RUNNING+ KILLED-",
// where the sign is the healthy field.
func (p *placed) states() string {
	var words []string
	for _, status := range p.Statuses() {
		word := strings.TrimPrefix(status.GetState().String(), "TASK_")
		if status.Healthy != nil {
			word += map[bool]string{true: "+", false: "-"}[*status.Healthy]
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (p *placed) awaitStates(states string) {
	p.t.Helper()
	p.until(states, func() bool { return strings.HasPrefix(p.states(), states) })
}

// ends waits for a clean exit after exactly these states, and returns the last
// update, whose message must hold the text.
func (p *placed) ends(states, text string) mesos.TaskStatus {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(testenv.Timeout):
		p.t.Fatalf("the executor is still there after %s", p.states())
	}
	if exit := p.Wait(); exit.Status != 0 {
		p.t.Errorf("the executor %v", exit)
	}
	statuses := p.Statuses()
	last := statuses[len(statuses)-1]
	if p.states() != states || !strings.Contains(last.GetMessage(), text) {
		p.t.Fatalf("got %s with %q, want %s with %q", p.states(), last.GetMessage(), states, text)
	}
	return last
}

func (p *placed) finishes() {
	p.t.Helper()
	p.ends("STARTING RUNNING FINISHED", "Task finished.")
	p.wantReason("finished 0")
}

func (p *placed) kill(policy *mesos.KillPolicy) {
	p.t.Helper()
	noError(p.t, p.Kill(p.TaskID, policy))
}

func (p *placed) awaitTrace(line string) {
	p.t.Helper()
	p.until("the trace had "+line, func() bool { return slices.Contains(p.Files.Lines("trace"), line) })
}

func (p *placed) wantLines(name string, want ...string) {
	p.t.Helper()
	if got := p.Files.Lines(name); !slices.Equal(got, want) {
		p.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// taskPort stands in for a port of the task's, which shares the test's network.
func taskPort(t *testing.T, server *httptest.Server) int {
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}
