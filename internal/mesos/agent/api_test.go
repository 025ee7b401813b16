package agent

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
	"github.com/mesos/mesos-go/api/v1/lib/recordio"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const (
	jsonIDs  = `"framework_id":{"value":"f"},"executor_id":{"value":"e"}`
	jsonUUID = `"uuid":"AAAAAAAAQACAAAAAAAAAAA=="`
)

func jsonUpdate(fields string) string {
	return `{"type":"UPDATE",` + jsonIDs + `,"update":{"status":{"task_id":{"value":"t"},` + fields + `}}}`
}

func withJSON(r *http.Request, body string) *http.Request {
	r.Header.Set("Content-Type", jsonType)
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	return r
}

func TestChecksComeInTheOrderOfMesos(t *testing.T) {
	a := start(t, Config{Authenticate: true})
	c, other := launch(t, a, idle), launch(t, a, idle, named("other"))

	// The request starts with every fault, and each step mends one.
	method, token, contentType, accept, body := http.MethodPut, "wrong", "", "text/html", "{"
	subscribeAs := func(framework, id string) string {
		return `{"type":"SUBSCRIBE","subscribe":{},"framework_id":{"value":"` + framework + `"},"executor_id":{"value":"` + id + `"}}`
	}
	for _, step := range []struct {
		status int
		reason string
		mend   func()
	}{
		{401, "token", func() { token = other.token }},
		{405, "POST", func() { method = http.MethodPost }},
		{400, "Content-Type", func() { contentType = jsonType + "; charset=utf-8" }},
		{415, "Content-Type", func() { contentType = jsonType }},
		{400, "parse", func() { body = `{"type":"SUBSCRIBE"}` }},
		{400, "executor_id", func() { body = `{` + jsonIDs + `}` }},
		{400, "'type'", func() { body = `{"type":"SUBSCRIBE",` + jsonIDs + `}` }},
		{400, "'subscribe'", func() { body = subscribeAs("x", "x") }},
		{406, "Accept", func() { accept = "*/*" }},
		{400, "Framework cannot be found", func() { body = subscribeAs("f", "x") }},
		{400, "Executor cannot be found", func() { body = `{"type":"UNKNOWN",` + jsonIDs + `}` }},
		{403, "another executor", func() { token = c.token }},
		{403, "not subscribed", func() { subscribe(t, c) }},
		{501, "UNKNOWN", func() { body = `{"type":"HEARTBEAT","framework_id":{"value":"x"},"executor_id":{"value":"x"},"new":1}` }},
		{202, "", func() {}},
	} {
		before := len(c.Violations())
		r := withJSON(request(t, c, calls.Heartbeat()), body)
		r.Method, r.Header = method, http.Header{"Authorization": {"Bearer " + token}, "Accept": {accept}}
		if contentType != "" {
			r.Header.Set("Content-Type", contentType)
		}
		response := do(t, r)
		reason, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != step.status || !strings.Contains(string(reason), step.reason) {
			t.Fatalf("got %s %q (%v), want %d %q", response.Status, reason, err, step.status, step.reason)
		}
		if blamed := len(c.Violations()) > before; blamed != (step.status != 202) {
			t.Errorf("after %d the violations are %q", step.status, c.Violations())
		}
		step.mend()
	}
}

func TestUpdatesAreValidated(t *testing.T) {
	c := launch(t, start(t, Config{}), idle)
	subscribe(t, c)
	const running, source = `"state":"TASK_RUNNING",`, `"source":"SOURCE_EXECUTOR",`
	for fields, want := range map[string]int{
		running + source + jsonUUID:                                               202,
		source + jsonUUID:                                                         400,
		running + jsonUUID:                                                        400,
		running + `"source":"SOURCE_EXECUTOR"`:                                    400,
		running + source + `"uuid":"AAAA"`:                                        400,
		running + source + `"uuid":"AAAAAAAAAAAAAAAAAAAAAA=="`:                    400,
		`"state":"TASK_STAGING",` + source + jsonUUID:                             400,
		running + source + `"executor_id":{"value":"x"},` + jsonUUID:              400,
		running + source + `"labels":{"labels":[{"value":"no key"}]},` + jsonUUID: 400,
		running + source + `"check_status":{},` + jsonUUID:                        400,
		running + source + `"check_status":{"type":"TCP","http":{}},` + jsonUUID:  400,
		running + source + `"check_status":{"type":"TCP","tcp":{}},` + jsonUUID:   202,
	} {
		if got := do(t, withJSON(request(t, c, calls.Heartbeat()), jsonUpdate(fields))).StatusCode; got != want {
			t.Errorf("%s got %d, want %d", fields, got, want)
		}
	}
}

func TestEventType(t *testing.T) {
	for accept, want := range map[string]string{
		"": jsonType, "*/*": jsonType, "application/*": jsonType, protobufType + ", " + jsonType: jsonType,
		protobufType: protobufType, "application/json;q=0, */*": protobufType, "application/recordio": "",
	} {
		if got := eventType(&http.Request{Header: http.Header{"Accept": {accept}}}); got != want {
			t.Errorf("Accept: %s gives %q, want %q", accept, got, want)
		}
	}
}

func TestEventsInJSON(t *testing.T) {
	c := launch(t, start(t, Config{}), idle, func(l *Launch) { l.Tasks[0].Data = []byte("hi") })
	r := request(t, c, calls.Subscribe(nil, nil))
	r.Header.Del("Accept")
	records := recordio.NewReader(do(t, r).Body)
	for _, parts := range [][]string{{`"type":"SUBSCRIBED"`, `"container_id"`, c.ID}, {`"type":"LAUNCH"`, `"data":"aGk="`}} {
		record, err := records.ReadFrame()
		testenv.Must(t, err)
		for _, part := range parts {
			if !strings.Contains(string(record), part) {
				t.Errorf("%s lacks %s", record, part)
			}
		}
	}
}

func TestSocketServesOnlyThePrefixedPath(t *testing.T) {
	a := start(t, Config{DomainSocket: true})
	c := launch(t, a, idle)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(a.runtimeDir, socketName))
	}}
	for path, want := range map[string]int{apiPath: 403, "/slave(1)" + apiPath: 202} {
		r := request(t, c, calls.Heartbeat())
		r.URL.Path = path
		response, err := transport.RoundTrip(r)
		testenv.Must(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s got %s", path, response.Status)
		}
	}
}

func TestSocketIsOutsideTheSandboxAndAnImage(t *testing.T) {
	a := start(t, Config{DomainSocket: true})
	const look = `ls; test -S "$MESOS_DOMAIN_SOCKET" && echo socket; test -n "$MESOS_DOMAIN_SOCKET"`
	if got := output(t, launch(t, a, look)); got != "stderr\nstdout\nsocket\n" {
		t.Errorf("the executor sees %q", got)
	}
	withImage := func(l *Launch) {
		l.Executor.Container = &mesos.ContainerInfo{
			Type: mesos.ContainerInfo_MESOS.Enum(), Mesos: &mesos.ContainerInfo_MesosInfo{Image: &mesos.Image{Type: mesos.Image_DOCKER.Enum()}},
		}
	}
	if got := output(t, launch(t, a, look, withImage)); got != "stderr\nstdout\n" {
		t.Errorf("with an image the executor sees %q", got)
	}
}

func TestSchedulerSeesEachUpdateOnceAndTheFirstTerminalWins(t *testing.T) {
	c := launch(t, start(t, Config{}), idle)
	c.agent.SetFaults(Faults{SchedulerAway: true})
	events := subscribe(t, c)
	events.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH)
	running, finished := update("t", mesos.TASK_RUNNING), update("t", mesos.TASK_FINISHED)
	for _, call := range []*executor.Call{running, running, finished, finished} {
		post(t, c, call, 202)
		if ack := events.expect(executor.Event_ACKNOWLEDGED).Acknowledged; string(ack.UUID) != string(call.Update.Status.UUID) {
			t.Errorf("%v was acknowledged", ack)
		}
	}
	if violations := c.Violations(); len(violations) > 0 {
		t.Errorf("resending counts as %q", violations)
	}
	post(t, c, update("t", mesos.TASK_FAILED), 202)
	post(t, c, calls.Message([]byte("hello")), 202)
	testenv.Must(t, c.Destroy())

	var states []string
	for status := range c.Updates() {
		states = append(states, status.GetState().String())
		if status.GetAgentID().GetValue() == "" || int(status.GetContainerStatus().GetExecutorPID()) != c.PID {
			t.Errorf("the agent did not complete %v", &status)
		}
	}
	if got := strings.Join(states, " "); got != "TASK_RUNNING TASK_FINISHED" {
		t.Errorf("the scheduler saw %s", got)
	}
	if got := <-c.Messages(); string(got) != "hello" {
		t.Errorf("the message is %q", got)
	}
}

func TestViolationsThatAreAccepted(t *testing.T) {
	a := start(t, Config{})
	c := launch(t, a, idle)
	capable := launch(t, a, idle, named("capable"), func(l *Launch) {
		l.Framework.Capabilities = []mesos.FrameworkInfo_Capability{{Type: mesos.FrameworkInfo_Capability_TASK_KILLING_STATE}}
	})
	subscribe(t, c)
	subscribe(t, capable)
	elsewhere := update("t", mesos.TASK_RUNNING)
	elsewhere.Update.Status.AgentID = &mesos.AgentID{Value: "elsewhere"}
	for _, call := range []*executor.Call{
		update("stranger", mesos.TASK_RUNNING), elsewhere, update("t", mesos.TASK_KILLING), update("t", mesos.TASK_KILLED), update("t", mesos.TASK_RUNNING),
	} {
		post(t, c, call, 202)
	}
	post(t, capable, update("t", mesos.TASK_KILLING), 202)
	got := c.Violations()
	if len(got) != 4 || len(capable.Violations()) > 0 {
		t.Fatalf("the violations are %q and %q", got, capable.Violations())
	}
	for i, part := range []string{"never given", "elsewhere", "capability", "after its terminal"} {
		if !strings.Contains(got[i], part) {
			t.Errorf("%q lacks %q", got[i], part)
		}
	}
}

func FuzzReadCall(f *testing.F) {
	seed, err := update("t", mesos.TASK_RUNNING).Marshal()
	testenv.Must(f, err)
	f.Add(false, "*/*", string(seed))
	f.Add(true, "application/json;q=0.5", jsonUpdate(`"state":"TASK_RUNNING","source":"SOURCE_EXECUTOR",`+jsonUUID))
	f.Add(true, "", `{"type":"SUBSCRIBE",`+jsonIDs+`,"subscribe":{"unacknowledged_updates":[{"status":null},null]}}`)
	f.Fuzz(func(t *testing.T, json bool, accept, body string) {
		r := httptest.NewRequest(http.MethodPost, apiPath, strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {protobufType}, "Accept": {accept}}
		if json {
			r.Header.Set("Content-Type", jsonType)
		}
		eventType(r)
		if call, refused := readCall(r); refused == nil && call.Type == executor.Call_UPDATE && len(call.Update.Status.UUID) != 16 {
			t.Fatalf("accepted %v", call)
		}
	})
}
