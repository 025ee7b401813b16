package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("LINK_TEST_EXECUTOR") != "" {
		if err := smallestExecutor(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// smallestExecutor reports its task as running until it is killed.
func smallestExecutor() error {
	cfg, err := FromEnv(os.Getenv)
	if err != nil {
		return err
	}
	l, err := Dial(cfg, zap.NewNop())
	if err != nil {
		return err
	}
	defer l.Close()
	for {
		select {
		case err := <-l.Lost():
			return err
		case event := <-l.Events():
			switch event.Type {
			case executor.Event_LAUNCH:
				l.Update(status(mesos.TASK_RUNNING))
			case executor.Event_KILL:
				l.Update(status(mesos.TASK_KILLED))
				ctx, cancel := context.WithTimeout(context.Background(), testenv.Timeout)
				defer cancel()
				return l.Flush(ctx)
			}
		}
	}
}

const taskID = "task"

func status(state mesos.TaskState) mesos.TaskStatus {
	return mesos.TaskStatus{TaskID: mesos.TaskID{Value: taskID}, State: &state}
}

// A fixture is a link in the test's own process, joined to a real agent. The
// process that the agent starts only hands over its environment.
type fixture struct {
	*Link
	t         testing.TB
	agent     *agent.Agent
	container *agent.Container
	env       map[string]string
	logs      *observer.ObservedLogs

	mu    sync.Mutex
	calls []*executor.Call
}

type setup struct {
	agent        agent.Config
	noCheckpoint bool
	group        bool
	data         []byte
	executorData []byte
	command      *mesos.CommandInfo
}

func newFixture(t testing.TB, s setup) *fixture {
	t.Helper()
	s.agent.WorkDir, s.agent.NoCgroups = t.TempDir(), true
	s.agent.RegistrationTimeout = testenv.Timeout
	if s.agent.ShutdownGrace == 0 {
		s.agent.ShutdownGrace = testenv.Timeout
	}
	a, err := agent.Start(s.agent)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, a.Close()) })
	r := &fixture{t: t, agent: a, env: map[string]string{}}
	r.inject(nil, nil)
	command := s.command
	if command == nil {
		command = &mesos.CommandInfo{Value: new("env >tmp && mv tmp env && exec sleep 1000")}
	}
	r.container, err = a.Launch(agent.Launch{
		Framework: mesos.FrameworkInfo{Checkpoint: new(!s.noCheckpoint)},
		Executor:  mesos.ExecutorInfo{ExecutorID: mesos.ExecutorID{Value: "executor"}, Command: command, Data: s.executorData},
		Tasks:     []mesos.TaskInfo{{TaskID: mesos.TaskID{Value: taskID}, Data: s.data}},
		Group:     s.group,
	})
	testenv.Must(t, err)
	if s.command != nil {
		return r
	}
	testenv.Until(t, "the executor's environment", func() bool {
		text, err := os.ReadFile(filepath.Join(r.container.Sandbox, "env"))
		for line := range strings.Lines(string(text)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			r.env[name] = value
		}
		return err == nil
	})
	return r
}

// inject sets the agent's faults, and goes on recording its calls. The scheduler
// is away, or else a terminal update that is sent again would not be acknowledged.
func (r *fixture) inject(fault func(*executor.Call) agent.Fault, loseAck func(mesos.TaskStatus) bool) {
	r.agent.SetFaults(agent.Faults{SchedulerAway: true, LoseAck: loseAck, Call: func(call *executor.Call) agent.Fault {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, call)
		if fault == nil {
			return agent.Fault{}
		}
		return fault(call)
	}})
}

func (r *fixture) called(kind executor.Call_Type) (calls []*executor.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.calls {
		if call.Type == kind {
			calls = append(calls, call)
		}
	}
	return calls
}

func (r *fixture) dial(changes ...func(*Config)) *fixture {
	r.t.Helper()
	cfg, err := FromEnv(lookup(r.env))
	testenv.Must(r.t, err)
	for _, change := range changes {
		change(&cfg)
	}
	core, logs := observer.New(zap.DebugLevel)
	r.logs = logs
	r.Link, err = Dial(cfg, zap.New(core))
	testenv.Must(r.t, err)
	r.t.Cleanup(r.Close)
	return r
}

// launched dials, and reads the events up to the task.
func (r *fixture) launched(changes ...func(*Config)) *fixture {
	r.t.Helper()
	r.dial(changes...)
	r.expect(executor.Event_SUBSCRIBED)
	r.expect(executor.Event_LAUNCH)
	return r
}

func neverResend(cfg *Config) { cfg.ackTimeout = time.Hour }
func soonResend(cfg *Config)  { cfg.ackTimeout = time.Millisecond }

func (r *fixture) expect(kind executor.Event_Type) *executor.Event {
	r.t.Helper()
	select {
	case event := <-r.Events():
		if event.Type != kind {
			r.t.Fatalf("got the event %v, want %v", event.Type, kind)
		}
		return event
	case err := <-r.Lost():
		r.t.Fatalf("lost while waiting for %v: %v", kind, err)
	case <-time.After(testenv.Timeout):
		r.t.Fatalf("no %v came", kind)
	}
	return nil
}

func (r *fixture) expectLost(cause string) {
	r.t.Helper()
	select {
	case err := <-r.Lost():
		testenv.WantError(r.t, err, cause)
	case <-time.After(testenv.Timeout):
		r.t.Fatal("the link was never lost")
	}
}

func (r *fixture) update(states ...mesos.TaskState) {
	for _, state := range states {
		r.Update(status(state))
	}
}

func (r *fixture) flush() error {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Timeout)
	defer cancel()
	err := r.Flush(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		r.t.Fatalf("Flush hangs: %v", err)
	}
	return err
}

// delivered flushes, and checks all that the scheduler has seen.
func (r *fixture) delivered(want ...mesos.TaskState) {
	r.t.Helper()
	testenv.Must(r.t, r.flush())
	r.schedulerSaw(want...)
}

func (r *fixture) schedulerSaw(want ...mesos.TaskState) {
	r.t.Helper()
	var got []mesos.TaskState
	for _, status := range r.container.Statuses() {
		got = append(got, status.GetState())
	}
	if !cmp.Equal(got, want) {
		r.t.Errorf("the scheduler saw %v, want %v", got, want)
	}
	if violations := r.container.Violations(); len(violations) > 0 {
		r.t.Errorf("violations: %q", violations)
	}
}

func (r *fixture) untilCalled(kind executor.Call_Type, times int) {
	r.t.Helper()
	testenv.Until(r.t, fmt.Sprint(times, " calls of ", kind), func() bool { return len(r.called(kind)) >= times })
}

func lookup(env map[string]string) func(string) string {
	return func(name string) string { return env[name] }
}

// ownBinary is a command that runs smallestExecutor.
func ownBinary(t testing.TB) *mesos.CommandInfo {
	path, err := os.Executable()
	testenv.Must(t, err)
	return &mesos.CommandInfo{Shell: new(false), Value: &path, Environment: &mesos.Environment{
		Variables: []mesos.Environment_Variable{{Name: "LINK_TEST_EXECUTOR", Value: new("1")}},
	}}
}

func writeEvent(w io.Writer, event *executor.Event) {
	record, err := event.Marshal()
	if err != nil {
		panic(err)
	}
	fmt.Fprintf(w, "%d\n%s", len(record), record)
}
