package master

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/agent"

	"github.com/dewar/dewar/internal/mesos/agent"
)

// HomeRegion is the region of the masters.
const HomeRegion = "home"

// Agent describes a machine.
type Agent struct {
	// Hostname is only a label: every agent serves on loopback. By default it is "localhost".
	Hostname  string
	Resources []mesos.Resource
	// Tenants are other frameworks that use part of Resources.
	Tenants     []Tenant
	Deactivated bool
	// Region is the agent's, if it has a fault domain. The masters are in HomeRegion.
	Region string
	// ReadWrite guards /api/v1, and ReadOnly /files, as Mesos's realms of those names do.
	ReadWrite, ReadOnly Realm
	// Env is for every executor.
	Env []string
}

// A Tenant is a framework that does nothing but hold resources.
type Tenant struct {
	Name, Role string
	Resources  []mesos.Resource
}

// A node is an embedded agent, and the part of an agent's API that reads sandboxes.
type node struct {
	Agent
	id    mesos.AgentID
	total pool
	// dir holds the directory "frameworks".
	dir        string
	agent      *agent.Agent
	server     *httptest.Server
	recovering atomic.Bool
	// starting is set while the port is open but has no routes, and
	// startingReads counts the reads in that time.
	starting      atomic.Bool
	startingReads atomic.Int64
}

func domain(region string) *mesos.DomainInfo {
	if region == "" {
		return nil
	}
	return &mesos.DomainInfo{FaultDomain: &mesos.DomainInfo_FaultDomain{Region: mesos.DomainInfo_FaultDomain_RegionInfo{Name: region}}}
}

func (c *Cluster) startNode(i int, spec Agent) (n *node, err error) {
	n = &node{Agent: spec, id: mesos.AgentID{Value: fmt.Sprintf("%s-S%d", c.id, i)}, total: poolOf(spec.Resources)}
	n.Hostname, n.dir = cmp.Or(n.Hostname, "localhost"), filepath.Join(c.cfg.WorkDir, "slaves", n.id.Value)
	if n.agent, err = agent.Start(agent.Config{WorkDir: c.cfg.WorkDir, ID: n.id.Value, Env: spec.Env}); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/api/v1", spec.ReadWrite.Guard(func(w http.ResponseWriter, r *http.Request) {
		var call api.Call
		if n.recovering.Load() {
			http.Error(w, "Agent has not finished recovery", http.StatusServiceUnavailable)
		} else if c.readCall(w, r, &call) {
			Files(n.resolve).ServeCall(w, &call)
		}
	}))
	mux.Handle("/files/read", spec.ReadOnly.Guard(Files(n.resolve).ServeRead))
	n.server = Serve(mux, c.cfg.TLS)
	return n, nil
}

// resolve knows only /frameworks/ID/executors/ID/runs/latest/NAME.
func (n *node) resolve(path string) (sandbox, name string, found bool) {
	if n.starting.Load() {
		n.startingReads.Add(1)
		return "", "", false
	}
	parts := strings.SplitN(path, "/", 8)
	if len(parts) == 7 {
		parts = append(parts, ".")
	}
	if len(parts) < 8 || parts[0] != "" || parts[1] != "frameworks" || parts[6] != "latest" || !filepath.IsLocal(path[1:]) {
		return "", "", false
	}
	return filepath.Join(n.dir, filepath.Join(parts[:7]...)), parts[7], true
}
