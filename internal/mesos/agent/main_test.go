package agent

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/encoding/framing"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
	"github.com/mesos/mesos-go/api/v1/lib/recordio"
	"go.uber.org/goleak"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// idle is an executor that leaves the calls to the test.
const idle = "exec sleep 1000"

func start(t testing.TB, cfg Config) *Agent {
	t.Helper()
	cfg.WorkDir = t.TempDir()
	// Another user must be able to reach a sandbox.
	testenv.Must(t, os.Chmod(filepath.Dir(cfg.WorkDir), 0o755))
	a, err := Start(cfg)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, a.Close()) })
	return a
}

func taskInfo(id string) mesos.TaskInfo { return mesos.TaskInfo{TaskID: mesos.TaskID{Value: id}} }

func describe(command string, changes ...func(*Launch)) Launch {
	l := Launch{
		Framework: mesos.FrameworkInfo{ID: &mesos.FrameworkID{Value: "f"}, Checkpoint: new(true)},
		Executor:  mesos.ExecutorInfo{ExecutorID: mesos.ExecutorID{Value: "e"}, Command: &mesos.CommandInfo{Value: &command}},
		Tasks:     []mesos.TaskInfo{taskInfo("t")},
	}
	for _, change := range changes {
		change(&l)
	}
	return l
}

func named(id string) func(*Launch) {
	return func(l *Launch) { l.Executor.ExecutorID.Value = id }
}

func launch(t testing.TB, a *Agent, command string, changes ...func(*Launch)) *Container {
	t.Helper()
	c, err := a.Launch(describe(command, changes...))
	testenv.Must(t, err)
	return c
}

func wait(t testing.TB, c *Container) Exit {
	t.Helper()
	select {
	case <-c.Done():
	case <-time.After(testenv.Timeout):
		t.Fatal("the executor never ended")
	}
	testenv.Must(t, c.Wait().Err)
	return c.Wait()
}

// output waits for the executor to succeed, and returns what it printed.
func output(t *testing.T, c *Container) string {
	t.Helper()
	if exit := wait(t, c); exit.Status != 0 {
		t.Fatalf("the executor %v: %s", exit, testenv.Read(t, c.Sandbox, "stderr"))
	}
	return testenv.Read(t, c.Sandbox, "stdout")
}

// wantEnd checks the agent's own terminal update, which must be the last.
func wantEnd(t *testing.T, c *Container, state mesos.TaskState, reason mesos.TaskStatus_Reason) {
	t.Helper()
	statuses := c.Statuses()
	if len(statuses) == 0 {
		t.Fatal("there is no update")
	}
	if last := statuses[len(statuses)-1]; last.GetState() != state || last.GetReason() != reason || last.GetSource() != mesos.SOURCE_AGENT {
		t.Errorf("the last update is %v, %v, %v; want %v, %v", last.GetState(), last.GetReason(), last.GetSource(), state, reason)
	}
}

// request returns a well-formed protobuf request from c's executor.
func request(t *testing.T, c *Container, call *executor.Call) *http.Request {
	t.Helper()
	call.FrameworkID, call.ExecutorID = *c.framework.ID, c.executor.ExecutorID
	body, err := call.Marshal()
	testenv.Must(t, err)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.agent.Address()+apiPath, bytes.NewReader(body))
	testenv.Must(t, err)
	r.Header = http.Header{"Content-Type": {protobufType}, "Accept": {protobufType}, "Authorization": {"Bearer " + c.token}}
	return r
}

func do(t *testing.T, r *http.Request) *http.Response {
	t.Helper()
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	testenv.Must(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func post(t *testing.T, c *Container, call *executor.Call, want int) {
	t.Helper()
	if response := do(t, request(t, c, call)); response.StatusCode != want {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 20))
		t.Fatalf("%v got %s %q, want %d", call.Type, response.Status, body, want)
	}
}

func update(task string, state mesos.TaskState) *executor.Call {
	id := uuid.New()
	return calls.Update(mesos.TaskStatus{TaskID: mesos.TaskID{Value: task}, State: &state, Source: mesos.SOURCE_EXECUTOR.Enum(), UUID: id[:]})
}

// A subscription reads events with mesos-go's own reader.
type subscription struct {
	t       *testing.T
	records framing.Reader
}

func subscribe(t *testing.T, c *Container, tasks ...mesos.TaskInfo) subscription {
	t.Helper()
	response := do(t, request(t, c, calls.Subscribe(tasks, nil)))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("SUBSCRIBE got %s", response.Status)
	}
	return subscription{t, recordio.NewReader(response.Body)}
}

// expect reads the given events, and returns the last.
func (s subscription) expect(kinds ...executor.Event_Type) (event *executor.Event) {
	s.t.Helper()
	for _, kind := range kinds {
		record, err := s.records.ReadFrame()
		testenv.Must(s.t, err)
		event = new(executor.Event)
		testenv.Must(s.t, event.Unmarshal(record))
		if event.Type != kind {
			s.t.Fatalf("got the event %v, want %v", event.Type, kind)
		}
	}
	return event
}

func (s subscription) expectEnd() {
	s.t.Helper()
	if record, err := s.records.ReadFrame(); err == nil {
		s.t.Fatalf("the stream goes on with %q", record)
	}
}
