//go:build mesos && linux

package mesos

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	mesosmaster "github.com/mesos/mesos-go/api/v1/lib/master"

	"github.com/dewar/dewar/internal/mesos/transport"
	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Flags for agents.
const (
	// roomForAll is far more than the machine has, so that no test waits for
	// another. Its GPUs have no devices.
	roomForAll = "--resources=cpus:256;mem:262144;disk:262144;gpus:8;disk(" + role + "):4096;ports:[31000-32000]"
	// isolation is what docs/operating.md recommends, and what images need.
	isolation = "--isolation=cgroups/cpu,cgroups/mem,cgroups/pids,cgroups/devices,filesystem/linux,namespaces/pid,docker/runtime,posix/rlimits"
)

// role is that of every scheduler, and has some disk reserved for volumes.
const role = "test"

// The shared daemons start when a test first needs them, and end with the namespaces.
var (
	sharedMaster = sync.OnceValues(func() (*master, error) { return startMaster(nil) })

	// plainAgent has Mesos's default isolation, under which a task has no cgroup to measure.
	plainAgent = sharedAgent()
	// isolatedAgent has cgroups, namespaces and images.
	isolatedAgent = sharedAgent(isolation)
	// duAgent is an isolatedAgent that destroys a container that outgrows its disk.
	duAgent = sharedAgent(isolation+",disk/du", "--enforce_container_disk_quota", "--container_disk_watch_interval=500ms")
	// socketAgent is an isolatedAgent that offers executors its domain socket.
	socketAgent = sharedAgent(isolation, "--http_executor_domain_sockets")
)

func sharedAgent(flags ...string) func(*testing.T) *agent {
	start := sync.OnceValues(func() (*agent, error) {
		m, err := sharedMaster()
		if err != nil {
			return nil, err
		}
		return m.startAgent(flags...)
	})
	return func(t *testing.T) *agent {
		t.Helper()
		a, err := start()
		testenv.Must(t, err)
		return a
	}
}

// onEachAgent runs a test with and without isolation.
func onEachAgent(t *testing.T, test func(*testing.T, *agent)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *agent{"plain": plainAgent, "isolated": isolatedAgent} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// ownAgent starts an agent for a test that stops it, or needs flags that no other does.
func ownAgent(t testing.TB, flags ...string) *agent {
	t.Helper()
	return commonMaster(t).ownAgent(t, flags...)
}

// commonMaster is sharedMaster for a test.
func commonMaster(t testing.TB) *master {
	t.Helper()
	m, err := sharedMaster()
	testenv.Must(t, err)
	return m
}

// ownMaster is for a framework that takes any agent, such as "dewar submit". It
// and its agents use TLS if certs is not nil.
func ownMaster(t *testing.T, certs *certificates, flags ...string) *master {
	t.Helper()
	m, err := startMaster(certs, flags...)
	testenv.Must(t, err)
	m.stopWith(t, syscall.SIGKILL)
	return m
}

type master struct {
	*daemon
	certs *certificates
}

func startMaster(certs *certificates, flags ...string) (*master, error) {
	m, err := newMaster(certs, flags...)
	if err != nil {
		return nil, err
	}
	return m, m.start(m.recovered)
}

func newMaster(certs *certificates, flags ...string) (*master, error) {
	mesos, err := installed()
	if err != nil {
		return nil, err
	}
	m := &master{newDaemon("master", mesos.master, certs), certs}
	m.set("--registry=in_memory", "--allocation_interval=100ms", "--filter_gpu_resources=false")
	m.set(flags...)
	return m, nil
}

// recovered returns an error until a leader has read the registry.
func (m *master) recovered() error {
	_, err := m.query(mesosmaster.Call{Type: mesosmaster.Call_GET_AGENTS})
	return err
}

// query makes a call of the operator API.
func (m *master) query(call mesosmaster.Call) (response mesosmaster.Response, err error) {
	err = m.client.Query(context.Background(), transport.Request{Address: m.address, Path: "/api/v1", Call: &call}, &response)
	return response, err
}

// order is query for a call that has no response.
func (m *master) order(call mesosmaster.Call) error {
	_, err := m.client.Fetch(context.Background(), transport.Request{Address: m.address, Path: "/api/v1", Call: &call})
	return err
}

type agent struct {
	*daemon
	master *master
	id     string
}

func (m *master) ownAgent(t testing.TB, flags ...string) *agent {
	t.Helper()
	a, err := m.startAgent(flags...)
	testenv.Must(t, err)
	// This signal makes it end its containers, and leave the cluster.
	a.stopWith(t, syscall.SIGUSR1)
	return a
}

func (m *master) startAgent(flags ...string) (*agent, error) {
	a, err := m.newAgent(flags...)
	if err != nil {
		return nil, err
	}
	return a, a.start(a.registered)
}

func (m *master) newAgent(flags ...string) (*agent, error) {
	mesos, err := installed()
	if err != nil {
		return nil, err
	}
	a := &agent{daemon: newDaemon("agent", mesos.agent, m.certs), master: m}
	a.set("--master="+m.address, "--launcher_dir="+mesos.helpers, "--launcher=linux", roomForAll,
		"--systemd_enable_support=false", "--cgroups_root="+a.name, "--registration_backoff_factor=10ms",
		"--docker_registry="+imageDir(), "--image_provisioner_backend=copy",
		// A machine whose disk is nearly full would lose each sandbox as its task ends.
		"--disk_watch_interval=1days")
	// By default these are outside the work directory.
	for _, name := range []string{"runtime_dir", "fetcher_cache_dir", "docker_store_dir", "docker_volume_checkpoint_dir", "domain_socket_location"} {
		a.set("--" + name + "=" + filepath.Join(a.dir, name))
	}
	all := strings.Join(flags, " ")
	if strings.Contains(all, "docker/runtime") {
		a.set("--image_providers=docker")
	}
	if !strings.Contains(all, "cgroups/") && !cgroupV2() {
		// With the Linux launcher, Mesos 1.12 would abort as it starts.
		a.set("--launcher=posix")
	}
	a.set(flags...)
	if slices.Contains(flags, "--ip="+bridgeIP) {
		a.listenOn(bridgeIP)
	}
	if err := os.MkdirAll(imageDir(), 0o755); err != nil {
		return nil, err
	}
	if cgroupV2() {
		// Mesos expects its root there.
		root := cgroupfs.Group{Dir: cgroupMount, V2: true}.Child(a.name)
		if err := os.Mkdir(root.Dir, 0o755); err != nil {
			return nil, err
		}
		root.Delegate(v2Controllers...)
	}
	return a, nil
}

// registered sets the agent's id, once the agent has one and knows its master.
func (a *agent) registered() error {
	if err := a.wantMetric("slave/registered"); err != nil {
		return err
	}
	dir, err := os.Readlink(filepath.Join(a.workDir(), "meta/slaves/latest"))
	if a.id == "" && err == nil {
		a.id = filepath.Base(dir)
	}
	return err
}

// restart starts an agent that was stopped, and waits for it to recover.
func (a *agent) restart(t *testing.T) {
	t.Helper()
	testenv.Must(t, a.start(a.registered))
}
