package link

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

const (
	shutdownMessage  = "mesos.internal.ShutdownExecutorMessage"
	reconnectMessage = "mesos.internal.ReconnectExecutorMessage"
	killMessage      = "mesos.internal.KillTaskMessage"
)

// A dockerAgent treats a registration and a SUBSCRIBE as Mesos's slave.cpp does: it
// sends its one task once, and a task that was sent and is not listed is lost.
// integration/mesos has the same cases under the real agent.
type dockerAgent struct {
	*fixture
	// answers are the messages that follow a registration.
	answers       []string
	beforeAnswers func()
	// unreachable drops every message to the executor.
	unreachable bool
	// status, if set, refuses a registration.
	status    int
	task      mesos.TaskInfo
	container *mesos.ContainerInfo
	tls       *tls.Config

	events chan *executor.Event

	state                 sync.Mutex
	registered            []string
	executorPID           string
	sent, lost, killed    bool
	updates               []mesos.TaskStatus
	connectionsToExecutor []net.Conn
}

func newDockerAgent(t *testing.T, answers ...string) *dockerAgent {
	return &dockerAgent{
		fixture: &fixture{t: t, env: agentEnv("MESOS_CONTAINER_NAME=mesos-1", "MESOS_CHECKPOINT=1")},
		answers: answers, beforeAnswers: func() {}, events: make(chan *executor.Event),
		task: mesos.TaskInfo{TaskID: mesos.TaskID{Value: taskID}, Data: []byte("data")},
	}
}

// start dials, with waits that only a change can make run out.
func (a *dockerAgent) start(changes ...func(*Config)) {
	server := httptest.NewUnstartedServer(a)
	if server.TLS = a.tls; a.tls != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	a.t.Cleanup(func() {
		server.Close()
		for _, conn := range a.connectionsToExecutor {
			conn.Close()
		}
	})
	address := server.Listener.Addr().String()
	a.env["MESOS_AGENT_ENDPOINT"], a.env["MESOS_SLAVE_PID"] = address, "slave(1)@"+address
	patient := func(cfg *Config) { cfg.probeTimeout, cfg.replyTimeout = time.Hour, time.Hour }
	a.dial(append([]func(*Config){patient}, changes...)...)
}

func (a *dockerAgent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/slave(1)/"+registerMessage {
		a.register(w, r.Header.Get("Libprocess-From"), body)
		return
	}
	var call executor.Call
	if err := call.Unmarshal(body); err != nil {
		a.t.Errorf("%s got %q: %v", r.URL.Path, body, err)
	}
	if call.Type != executor.Call_SUBSCRIBE {
		a.state.Lock()
		defer a.state.Unlock()
		a.updates = append(a.updates, call.GetUpdate().GetStatus())
		w.WriteHeader(http.StatusAccepted)
		return
	}
	for _, event := range a.subscribe(call.Subscribe) {
		writeEvent(w, event)
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case event := <-a.events:
			if event == nil {
				return
			}
			writeEvent(w, event)
		case <-r.Context().Done():
			return
		}
	}
}

func (a *dockerAgent) register(w http.ResponseWriter, from string, body []byte) {
	a.state.Lock()
	defer a.state.Unlock()
	if a.status != 0 {
		w.WriteHeader(a.status)
		return
	}
	w.Header().Set("Content-Length", "0")
	w.WriteHeader(http.StatusAccepted)
	w.(http.Flusher).Flush()
	framework, id := string(field(field(body, 1), 1)), string(field(field(body, 2), 1))
	a.registered = append(a.registered, id)
	if framework != a.env["MESOS_FRAMEWORK_ID"] || id != a.env["MESOS_EXECUTOR_ID"] {
		a.send(from, a.env["MESOS_SLAVE_PID"], a.task, shutdownMessage)
		return
	}
	a.executorPID = from
	a.beforeAnswers()
	a.sent, a.killed = slices.Contains(a.answers, runTaskMessage), slices.Contains(a.answers, shutdownMessage)
	a.send(from, a.env["MESOS_SLAVE_PID"], a.task, a.answers...)
}

// send writes messages as libprocess does: chunked, on one connection, with no wait for a response.
func (a *dockerAgent) send(to, from string, task mesos.TaskInfo, names ...string) net.Conn {
	if a.unreachable {
		return nil
	}
	process, address, _ := strings.Cut(to, "@")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		a.t.Errorf("the executor's port: %v", err)
		return nil
	}
	if a.tls != nil {
		conn = tls.Client(conn, a.tls)
	}
	a.connectionsToExecutor = append(a.connectionsToExecutor, conn)
	var messages bytes.Buffer
	for _, name := range names {
		body := encodeID(1, a.env["MESOS_FRAMEWORK_ID"])
		switch name {
		case runTaskMessage:
			encoded, _ := task.Marshal()
			body = append(body, encodeField(4, encoded)...)
		case killMessage:
			body = append(body, encodeID(2, taskID)...)
		}
		fmt.Fprintf(&messages, "POST /%s/%s HTTP/1.1\r\nLibprocess-From: %s\r\nConnection: Keep-Alive\r\nHost: %s\r\n"+
			"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", process, name, from, address, len(body), body)
	}
	_, _ = messages.WriteTo(conn) // libprocess would not notice either
	return conn
}

func (a *dockerAgent) subscribe(call *executor.Call_Subscribe) []*executor.Event {
	a.state.Lock()
	defer a.state.Unlock()
	if a.killed {
		return []*executor.Event{{Type: executor.Event_SHUTDOWN}}
	}
	events := []*executor.Event{{Type: executor.Event_SUBSCRIBED, Subscribed: &executor.Event_Subscribed{
		ExecutorInfo: mesos.ExecutorInfo{Container: a.container},
	}}}
	for _, update := range call.UnacknowledgedUpdates {
		a.updates = append(a.updates, update.Status)
	}
	if a.sent {
		a.lost = a.lost || len(call.UnacknowledgedTasks) != 1
		return events
	}
	a.sent = true
	return append(events, &executor.Event{Type: executor.Event_LAUNCH, Launch: &executor.Event_Launch{Task: a.task}})
}

// launchesOnce wants the agent's task, and no other event, through a second subscription.
func (a *dockerAgent) launchesOnce(warning string) {
	a.t.Helper()
	a.expect(executor.Event_SUBSCRIBED)
	if got := a.expect(executor.Event_LAUNCH).Launch.Task; !got.Equal(a.task) {
		a.t.Errorf("the task is %v", got)
	}
	a.events <- nil
	a.expect(executor.Event_SUBSCRIBED)
	a.nothingElseCame()

	a.state.Lock()
	defer a.state.Unlock()
	if a.lost {
		a.t.Error("the task is lost: SUBSCRIBE did not list it")
	}
	warnings := a.logs.FilterMessageSnippet("will not survive").All()
	if warning == "" && len(warnings) > 0 || warning != "" && !strings.Contains(fmt.Sprint(warnings), warning) {
		a.t.Errorf("the warnings are %v, want %q", warnings, warning)
	}
}

func (a *dockerAgent) nothingElseCame() {
	a.t.Helper()
	a.events <- message([]byte("end"))
	a.expect(executor.Event_MESSAGE)
}

func (a *dockerAgent) wantRegistrations(want ...string) {
	a.t.Helper()
	a.state.Lock()
	defer a.state.Unlock()
	if !slices.Equal(a.registered, want) {
		a.t.Errorf("the registrations are %q, want %q", a.registered, want)
	}
}

func (a *dockerAgent) firstUpdate() (status mesos.TaskStatus) {
	a.t.Helper()
	testenv.Until(a.t, "an update", func() bool {
		a.state.Lock()
		defer a.state.Unlock()
		if len(a.updates) > 0 {
			status = a.updates[0]
		}
		return len(a.updates) > 0
	})
	return status
}

func TestDockerRegisters(t *testing.T) {
	a := newDockerAgent(t, registeredMessage, runTaskMessage)
	a.env["LIBPROCESS_IP"] = "192.0.2.1" // on a bridge network it is not the container's
	a.start()
	a.launchesOnce("")
	a.wantRegistrations(probeID, a.env["MESOS_EXECUTOR_ID"])
}

func TestDockerRegistersWithTLS(t *testing.T) {
	a := newDockerAgent(t, registeredMessage, runTaskMessage)
	for name, value := range newFixture(t, setup{agent: agent.Config{TLS: true}}).env {
		if strings.HasPrefix(name, sslPrefix) {
			a.env[name] = value
		}
	}
	pair, err := tls.LoadX509KeyPair(a.env[sslPrefix+"CERT_FILE"], a.env[sslPrefix+"KEY_FILE"])
	testenv.Must(t, err)
	a.tls = &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true}
	a.start()
	a.launchesOnce("")
	a.wantRegistrations(probeID, a.env["MESOS_EXECUTOR_ID"])
}

func TestOnlyDockerWithCheckpointsRegisters(t *testing.T) {
	for _, variable := range []string{"MESOS_CONTAINER_NAME", "MESOS_CHECKPOINT"} {
		a := newDockerAgent(t, registeredMessage, runTaskMessage)
		delete(a.env, variable)
		a.start()
		a.expect(executor.Event_SUBSCRIBED)
		a.expect(executor.Event_LAUNCH)
		a.wantRegistrations()
	}
}

func TestDockerTaskRunsWhenRegisteringFails(t *testing.T) {
	// The wait must outlast the probe, whose response it also bounds.
	impatient := func(cfg *Config) { cfg.replyTimeout = time.Second }
	t.Run("the agent cannot reach the port", func(t *testing.T) {
		a := newDockerAgent(t, registeredMessage, runTaskMessage)
		a.unreachable = true
		a.start(func(cfg *Config) { cfg.probeTimeout = time.Millisecond })
		a.launchesOnce("did not reach 127.0.0.1:")
		a.wantRegistrations(probeID)
	})
	t.Run("it refuses", func(t *testing.T) {
		a := newDockerAgent(t)
		a.status = http.StatusNotFound
		a.start()
		a.launchesOnce("404")
	})
	t.Run("it does not answer", func(t *testing.T) {
		a := newDockerAgent(t)
		a.start(impatient)
		a.launchesOnce("did not answer")
	})
	t.Run("it sends no task", func(t *testing.T) {
		a := newDockerAgent(t, registeredMessage)
		a.start(impatient)
		a.launchesOnce("")
	})
	t.Run("it restarts", func(t *testing.T) {
		a := newDockerAgent(t, registeredMessage, reconnectMessage)
		a.start()
		a.launchesOnce("")
	})
}

func TestDockerTaskIsKilledWhileRegistering(t *testing.T) {
	for _, answers := range [][]string{{shutdownMessage}, {registeredMessage, shutdownMessage}, {registeredMessage, runTaskMessage, shutdownMessage}} {
		a := newDockerAgent(t, answers...)
		a.start()
		a.expect(executor.Event_SHUTDOWN)
		a.nothingElseCame()
	}
}

func TestDockerPortTakesOneTaskFromTheAgent(t *testing.T) {
	a := newDockerAgent(t, registeredMessage, runTaskMessage, runTaskMessage)
	other := mesos.TaskInfo{TaskID: mesos.TaskID{Value: "other"}}
	a.beforeAnswers = func() {
		_, address, _ := strings.Cut(a.executorPID, "@")
		for to, from := range map[string]string{"executor(1)@" + address: a.env["MESOS_SLAVE_PID"], a.executorPID: "slave(1)@127.0.0.1:1"} {
			response := make([]byte, len("HTTP/1.1 404"))
			if _, err := io.ReadFull(a.send(to, from, other, runTaskMessage), response); string(response) != "HTTP/1.1 404" {
				t.Errorf("a task for %s from %s got %q (%v)", to, from, response, err)
			}
		}
	}
	a.start()
	a.launchesOnce("")

	t.Log("afterwards it accepts connections, as a restarted agent requires, and only closes them")
	for _, name := range []string{runTaskMessage, killMessage, shutdownMessage} {
		conn := a.send(a.executorPID, a.env["MESOS_SLAVE_PID"], other, name)
		testenv.Must(t, conn.SetDeadline(time.Now().Add(testenv.Timeout)))
		if _, err := io.ReadAll(conn); err != nil && strings.Contains(err.Error(), "timeout") {
			t.Errorf("the connection for %s stays open", name)
		}
	}
	a.nothingElseCame()
}

func TestDockerOversizedTaskFails(t *testing.T) {
	a := newDockerAgent(t, registeredMessage, runTaskMessage)
	a.task.Data = make([]byte, maxEventBytes)
	a.start()
	a.expectLost("the limit is 64 MiB")
	if got := a.firstUpdate(); got.GetState() != mesos.TASK_FAILED || got.TaskID.Value != taskID {
		t.Errorf("the update is %v", got)
	}
}

func TestDockerUpdatesHaveTheContainersOwnAddress(t *testing.T) {
	host, bridge := mesos.ContainerInfo_DockerInfo_HOST.Enum(), mesos.ContainerInfo_DockerInfo_BRIDGE.Enum()
	for _, c := range []struct {
		docker   mesos.ContainerInfo_DockerInfo
		networks []mesos.NetworkInfo
		want     string
	}{
		{},
		{docker: mesos.ContainerInfo_DockerInfo{Network: bridge}, want: "@127.0.0.1"},
		{docker: mesos.ContainerInfo_DockerInfo{Network: bridge, Parameters: []mesos.Parameter{{Key: "network", Value: "host"}}}},
		{docker: mesos.ContainerInfo_DockerInfo{Network: host, Parameters: []mesos.Parameter{{Key: "net", Value: "blue"}}}, want: "@127.0.0.1"},
		{mesos.ContainerInfo_DockerInfo{Network: mesos.ContainerInfo_DockerInfo_USER.Enum()}, []mesos.NetworkInfo{{Name: new("blue")}}, "blue@127.0.0.1"},
	} {
		a := newDockerAgent(t)
		a.env["MESOS_CHECKPOINT"] = "0"
		a.container = &mesos.ContainerInfo{Type: mesos.ContainerInfo_DOCKER.Enum(), Docker: &c.docker, NetworkInfos: c.networks}
		a.start()
		a.expect(executor.Event_SUBSCRIBED)
		a.update(running)
		got := ""
		for _, network := range a.firstUpdate().ContainerStatus.GetNetworkInfos() {
			got += network.GetName() + "@" + network.IPAddresses[0].GetIPAddress()
		}
		if got != c.want {
			t.Errorf("%v reports %q, want %q", a.container, got, c.want)
		}
	}
}

func FuzzTakeTask(f *testing.F) {
	task, _ := (&mesos.TaskInfo{TaskID: mesos.TaskID{Value: taskID}}).Marshal()
	f.Add(encodeField(4, task))
	f.Add(encodeField(4, task[:len(task)-1]))
	f.Fuzz(func(t *testing.T, body []byte) {
		l := &Link{log: zap.NewNop(), ctx: t.Context(), lost: make(chan error, 1), progress: make(chan struct{})}
		l.takeTask(body)
		if taken, refused := l.heldLaunch != nil, len(l.lost) > 0; taken == refused {
			t.Errorf("taken is %v, and refused %v", taken, refused)
		}
	})
}
