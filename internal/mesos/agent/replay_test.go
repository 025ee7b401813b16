package agent

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/recordio"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// A recording is what a real agent did. See testdata/README.md.
type recording struct {
	Environment map[string]string
	Calls       []recordedCall
}

type recordedCall struct {
	Case, Method, Path string
	Headers            map[string]string
	// Body is a call, or a string that was sent as it is.
	Body        json.RawMessage
	Status      int
	Reply       string
	ContentType string `json:"content_type"`
	// Events may hold streamEnded.
	Events []json.RawMessage
}

const streamEnded = `"stream ended"`

func decodeEvent(t *testing.T, text []byte) *executor.Event {
	t.Helper()
	event := new(executor.Event)
	testenv.Must(t, event.UnmarshalJSON(text))
	return event
}

// launchRecorded launches what the recorded agent had launched, to run a command.
func launchRecorded(t *testing.T, command string) (recording, *Container) {
	t.Helper()
	var r recording
	testenv.Must(t, json.Unmarshal([]byte(testenv.Read(t, "testdata/executor-api.json")), &r))
	for _, call := range r.Calls {
		if call.Status != http.StatusOK {
			continue
		}
		first, task := decodeEvent(t, call.Events[0]).Subscribed, decodeEvent(t, call.Events[1]).Launch.Task
		l := Launch{Framework: first.FrameworkInfo, Executor: first.ExecutorInfo, Tasks: []mesos.TaskInfo{task}}
		l.Executor.Command = &mesos.CommandInfo{Value: &command}
		c, err := start(t, Config{ID: first.AgentInfo.ID.Value}).Launch(l)
		testenv.Must(t, err)
		return r, c
	}
	t.Fatal("the recording has no subscription")
	return r, nil
}

func TestEnvironmentIsTheRecordedOne(t *testing.T) {
	r, c := launchRecorded(t, "env")
	sandbox := r.Environment["MESOS_SANDBOX"]
	workDir, _, _ := strings.Cut(sandbox, "/slaves/")
	localize := strings.NewReplacer(workDir, c.agent.cfg.WorkDir, sandbox[strings.LastIndex(sandbox, "/")+1:], c.ID,
		r.Environment["MESOS_AGENT_ENDPOINT"], c.agent.Address())
	want, got := map[string]string{}, map[string]string{}
	for name, value := range r.Environment {
		want[name] = localize.Replace(value)
	}
	for line := range strings.Lines(output(t, c)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		got[name] = value
	}
	for _, name := range []string{"PWD", "SHLVL", "_"} { // The shell sets these.
		delete(want, name)
		delete(got, name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-Mesos +ours:\n%s", diff)
	}
}

func TestCallsAreAnsweredAsRecorded(t *testing.T) {
	r, c := launchRecorded(t, idle)
	var stream, older subscription
	for _, call := range r.Calls {
		t.Log(call.Case)
		call.playScheduler(t, c)
		response := do(t, call.request(t, c))
		if response.StatusCode != call.Status {
			t.Fatalf("got %s, want %d", response.Status, call.Status)
		}
		if call.Status == http.StatusOK {
			older, stream = stream, subscription{t, recordio.NewReader(response.Body)}
			if got := response.Header.Get("Content-Type"); got != call.ContentType {
				t.Errorf("the stream is %s, want %s", got, call.ContentType)
			}
		} else if reply, err := io.ReadAll(response.Body); err != nil || string(reply) != call.Reply {
			t.Errorf("the reply is %q (%v), want %q", reply, err, call.Reply)
		}
		// An event too many is read in place of the next one, or of the stream's end.
		for _, want := range call.Events {
			if string(want) == streamEnded {
				older.expectEnd()
				continue
			}
			got, err := stream.records.ReadFrame()
			testenv.Must(t, err)
			wantEvent(t, c, decodeEvent(t, got), decodeEvent(t, want))
		}
	}
	testenv.Must(t, c.Destroy())
	stream.expectEnd()
}

// playScheduler sends what the scheduler had sent before the call.
func (call recordedCall) playScheduler(t *testing.T, c *Container) {
	t.Helper()
	for _, text := range call.Events {
		if string(text) == streamEnded {
			continue
		}
		if event := decodeEvent(t, text); event.Message != nil {
			testenv.Must(t, c.Send(event))
		} else if event.Kill != nil {
			testenv.Must(t, c.Kill(event.Kill.TaskID.Value, event.Kill.KillPolicy))
		}
	}
}

func (call recordedCall) request(t *testing.T, c *Container) *http.Request {
	t.Helper()
	body, text := call.Body, ""
	if json.Unmarshal(body, &text) == nil {
		body = []byte(text)
	}
	r, err := http.NewRequestWithContext(t.Context(), call.Method, "http://"+c.agent.Address()+call.Path, bytes.NewReader(body))
	testenv.Must(t, err)
	for name, value := range call.Headers {
		r.Header.Set(name, value)
	}
	return r
}

// wantEvent compares two events, but for what belongs to the machine and to this launch.
func wantEvent(t *testing.T, c *Container, got, want *executor.Event) {
	t.Helper()
	if s := want.Subscribed; s != nil && got.Subscribed != nil {
		ours := got.Subscribed.AgentInfo
		s.AgentInfo.Hostname, s.AgentInfo.Port, s.AgentInfo.Resources = ours.Hostname, ours.Port, ours.Resources
		s.ContainerID.Value, s.ExecutorInfo.Command = c.ID, c.executor.Command
	}
	if !got.Equal(want) {
		t.Errorf("the event is\n%v, want\n%v", got, want)
	}
}
