// Package clustertest is a Mesos cluster on loopback, for the tests of viewers. Its masters
// and agents list made-up tasks and serve directories as their sandboxes, in the
// formats of Mesos 1.12. It runs nothing, so it can have thousands of agents.
package clustertest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gogo/protobuf/proto"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/master"

	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/master"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Config stands for the flags of the masters.
type Config struct {
	// Masters is how many there are: 1. The first leads.
	Masters int
	Realm   master.Realm
	// TLS is for the agents too.
	TLS bool
}

// Cluster is safe for concurrent use, and serves until the test ends.
type Cluster struct {
	t            testing.TB
	cfg          Config
	masters      []*httptest.Server
	emptySandbox *indextest.Sandbox

	// mu guards what follows, and the agents and their tasks.
	mu      sync.Mutex
	leader  int
	stopped map[int]bool
	agents  []*Agent
	// encoded is the last answer to GET_TASKS, or nil. Encoding it again would take a
	// benchmark's processors from what it measures.
	encoded encoded
}

type encoded []byte

func (e encoded) Marshal() ([]byte, error) { return e, nil }

// Start returns a cluster without agents.
func Start(t testing.TB, cfg Config) *Cluster {
	c := &Cluster{t: t, cfg: cfg, stopped: map[int]bool{}, emptySandbox: &indextest.Sandbox{Dir: t.TempDir()}}
	for i := range cmp.Or(cfg.Masters, 1) {
		c.masters = append(c.masters, c.serve(cfg.Realm.Guard(func(w http.ResponseWriter, r *http.Request) { c.serveMaster(i, w, r) })))
	}
	return c
}

func (c *Cluster) serve(handler http.Handler) *httptest.Server {
	server := master.Serve(handler, c.cfg.TLS)
	c.t.Cleanup(func() {
		server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// Address returns the HOST:PORT of the i'th master.
func (c *Cluster) Address(i int) string { return c.masters[i].Listener.Addr().String() }

// CertificateFile returns a file for SSL_CERT_FILE.
func (c *Cluster) CertificateFile() string {
	name := filepath.Join(c.t.TempDir(), "mesos.pem")
	testenv.Must(c.t, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.masters[0].Certificate().Raw}), 0o644))
	return name
}

// Elect makes the i'th master lead, or master.NoLeader.
func (c *Cluster) Elect(i int) { c.change(func() { c.leader = i }) }

// StopMaster makes the i'th master break every connection. It keeps its port, which
// another test's might otherwise get.
func (c *Cluster) StopMaster(i int) { c.change(func() { c.stopped[i] = true }) }

func (c *Cluster) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	c.encoded = nil
}

func (c *Cluster) serveMaster(i int, w http.ResponseWriter, r *http.Request) {
	var call api.Call
	if r.Method == http.MethodPost && !readCall(w, r, &call) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopped[i]:
		panic(http.ErrAbortHandler)
	case c.leader == master.NoLeader:
		http.Error(w, "No leader elected", http.StatusServiceUnavailable)
	case c.leader != i:
		w.Header().Set("Location", "//"+c.Address(c.leader)+r.URL.RequestURI())
		w.WriteHeader(http.StatusTemporaryRedirect)
	case r.URL.Path == "/registrar(1)/registry":
		c.writeRegistry(w)
	case call.Type == api.Call_GET_AGENTS:
		master.Respond(w, &api.Response{Type: api.Response_GET_AGENTS, GetAgents: c.listAgents()})
	case call.Type == api.Call_GET_TASKS && r.Header.Get("Accept") == "application/json":
		_ = json.NewEncoder(w).Encode(c.listTasks(true)) // the client may have left
	case call.Type == api.Call_GET_TASKS:
		if c.encoded == nil {
			c.encoded, _ = c.listTasks(false).Marshal() // every required field is set
		}
		answer := c.encoded
		c.mu.Unlock()
		defer c.mu.Lock()
		master.Respond(w, answer)
	default:
		w.WriteHeader(http.StatusNotImplemented)
	}
}

// readCall leaves the body to be read again.
func readCall(w http.ResponseWriter, r *http.Request, call proto.Unmarshaler) bool {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err = cmp.Or(err, call.Unmarshal(body)); err != nil {
		http.Error(w, "Failed to parse body into Call protobuf", http.StatusBadRequest)
	}
	return err == nil
}

func (c *Cluster) listAgents() *api.Response_GetAgents {
	list := new(api.Response_GetAgents)
	for _, a := range c.agents {
		port := netip.MustParseAddrPort(a.Address).Port()
		info := mesos.AgentInfo{
			ID: &mesos.AgentID{Value: a.ID}, Hostname: "localhost", Port: new(int32(port)),
			Resources: []mesos.Resource{master.Scalar("cpus", 128), master.Scalar("mem", 64<<10), master.Scalar("disk", 256<<10)},
		}
		switch a.fault {
		case Unregistered, Partitioned, LostBeforeNewLeader, MarkedGone:
		case AwaitedByNewLeader:
			list.RecoveredAgents = append(list.RecoveredAgents, info)
		default:
			list.Agents = append(list.Agents, api.Response_GetAgents_Agent{
				AgentInfo: info, Active: true, Version: "1.12.0", PID: new(fmt.Sprint("slave(1)@", a.Address)),
				TotalResources: info.Resources, AllocatedResources: a.allocated(),
			})
		}
	}
	return list
}

func (a *Agent) allocated() []mesos.Resource {
	running := 0.0
	for _, t := range a.tasks {
		if !t.ended() && !t.tornDown {
			running++
		}
	}
	return reservation(running)
}

// writeRegistry leaves out the agents that are registered.
func (c *Cluster) writeRegistry(w io.Writer) {
	var lost, gone []string
	for _, a := range c.agents {
		entry := fmt.Sprintf(`{"id":{"value":%q},"timestamp":{"nanoseconds":%d}}`, a.ID, a.faultAt.UnixNano())
		switch a.fault {
		case Partitioned, LostBeforeNewLeader:
			lost = append(lost, entry)
		case MarkedGone:
			gone = append(gone, entry)
		}
	}
	fmt.Fprintf(w, `{"unreachable":{"slaves":[%s]},"gone":{"slaves":[%s]}}`, strings.Join(lost, ","), strings.Join(gone, ","))
}

// listTasks has those of frameworks that were torn down only in JSON, as
// ReadOnlyHandler::serializeGetTasks does.
func (c *Cluster) listTasks(inJSON bool) *api.Response {
	list := new(api.Response_GetTasks)
	for _, a := range c.agents {
		for _, t := range a.tasks {
			switch task := t.message(); {
			case t.forgotten, t.tornDown && !inJSON, a.fault == AwaitedByNewLeader, a.fault == LostBeforeNewLeader, a.fault == MarkedGone:
			case a.fault == Partitioned && !t.endedBefore(a.faultAt):
				list.UnreachableTasks = append(list.UnreachableTasks, t.unreachable())
			case t.tornDown && !t.ended():
				task.Statuses = append(task.Statuses[:len(task.Statuses):len(task.Statuses)], t.status(mesos.TaskStatus{
					State: mesos.TASK_KILLED.Enum(), Source: mesos.SOURCE_MASTER.Enum(), Reason: mesos.REASON_FRAMEWORK_REMOVED.Enum(),
					Message: new("Framework " + t.Framework + " removed"),
				}))
				task.Statuses[len(task.Statuses)-1].ContainerStatus, task.State = nil, mesos.TASK_KILLED.Enum()
				fallthrough
			case t.ended():
				list.CompletedTasks = append(list.CompletedTasks, task)
			default:
				list.Tasks = append(list.Tasks, task)
			}
		}
	}
	return &api.Response{Type: api.Response_GET_TASKS, GetTasks: list}
}
