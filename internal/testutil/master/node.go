package master

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/agent"

	"github.com/dewar/dewar/internal/mesos/agent"
)

// maxRead is the most that Mesos reads at once: 16 pages.
const maxRead = 64 << 10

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
	mux.Handle("/api/v1", spec.ReadWrite.guard(func(w http.ResponseWriter, r *http.Request) {
		var call api.Call
		if n.recovering.Load() {
			http.Error(w, "Agent has not finished recovery", http.StatusServiceUnavailable)
		} else if c.readCall(w, r, &call) {
			n.serveCall(w, &call)
		}
	}))
	mux.Handle("/files/read", spec.ReadOnly.guard(n.serveFilesRead))
	n.server = c.serve(mux)
	return n, nil
}

func (n *node) serveCall(w http.ResponseWriter, call *api.Call) {
	read := call.ReadFile
	if call.Type != api.Call_READ_FILE || read == nil {
		w.WriteHeader(http.StatusNotImplemented)
		return
	}
	length := uint64(maxRead)
	if read.Length != nil {
		length = *read.Length
	}
	if data, size, ok := n.read(w, read.Path, read.Offset, length); ok {
		respond(w, &api.Response{Type: api.Response_READ_FILE, ReadFile: &api.Response_ReadFile{Size_: size, Data: data}})
	}
}

// serveFilesRead puts a file's bytes in a JSON string, whether or not they are text.
func (n *node) serveFilesRead(w http.ResponseWriter, r *http.Request) {
	offset, offsetErr := strconv.ParseUint(r.FormValue("offset"), 10, 63)
	wantsSize := r.FormValue("offset") == "-1"
	if wantsSize {
		offsetErr = nil
	}
	length, lengthErr := strconv.ParseUint(r.FormValue("length"), 10, 63)
	if err := errors.Join(offsetErr, lengthErr); err != nil {
		http.Error(w, "Failed to parse offset or length: "+err.Error(), http.StatusBadRequest)
		return
	}
	data, size, ok := n.read(w, r.FormValue("path"), offset, length)
	if !ok {
		return
	}
	if wantsSize {
		data, offset = nil, size
	}
	var text []byte
	for _, b := range data {
		if b < ' ' || b == '"' || b == '\\' {
			text = fmt.Appendf(text, `\u%04X`, b)
		} else {
			text = append(text, b)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"data":"%s","offset":%d}`, text, offset)
}

// read follows FilesProcess::_read for /frameworks/ID/executors/ID/runs/latest/NAME.
// If it fails it has answered.
func (n *node) read(w http.ResponseWriter, path string, offset, length uint64) (data []byte, size uint64, ok bool) {
	if n.starting.Load() {
		n.startingReads.Add(1)
		w.WriteHeader(http.StatusNotFound)
		return nil, 0, false
	}
	parts := strings.SplitN(path, "/", 8)
	if len(parts) == 7 {
		parts = append(parts, ".")
	}
	if len(parts) < 8 || parts[0] != "" || parts[1] != "frameworks" || parts[6] != "latest" || !filepath.IsLocal(path[1:]) {
		w.WriteHeader(http.StatusNotFound)
		return nil, 0, false
	}
	file, err := os.OpenInRoot(filepath.Join(n.dir, filepath.Join(parts[:7]...)), parts[7])
	var info fs.FileInfo
	if err == nil {
		defer file.Close()
		info, err = file.Stat()
	}
	if err == nil && info.IsDir() {
		http.Error(w, "Cannot read a directory.", http.StatusBadRequest)
		return nil, 0, false
	}
	if err == nil {
		size = uint64(info.Size())
		data, err = io.ReadAll(io.NewSectionReader(file, int64(min(offset, size)), int64(min(length, maxRead))))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		w.WriteHeader(http.StatusNotFound)
	case err != nil:
		http.Error(w, fmt.Sprintf("'%s' is inaccessible.", path), http.StatusBadRequest)
	}
	return data, size, err == nil
}
