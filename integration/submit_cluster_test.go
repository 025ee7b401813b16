package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/master"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// A cluster is where "dewar submit" is pointed. Cluster is nil for a real one.
type cluster struct {
	*harness.Machine
	*master.Cluster
	flags []string
}

// plainAgent has room for a few tasks, and whatever else is given.
func plainAgent(more ...mesos.Resource) master.Agent {
	return master.Agent{Resources: append(more,
		master.Scalar("cpus", 4), master.Scalar("mem", 4096), master.Scalar("disk", 4096), master.Ports(31000, 31099))}
}

// startCluster starts a test cluster. The test fails if submit breaks one of its
// rules, or leaves anything on it.
func startCluster(t *testing.T, cfg master.Config) *cluster {
	t.Helper()
	m := harness.New(t)
	cfg.WorkDir = m.Root
	for i := range cfg.Agents {
		cfg.Agents[i].Env = append(cfg.Agents[i].Env, m.Env...)
	}
	masters, err := master.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer func() {
			if err := masters.Close(); err != nil {
				t.Error(err)
			}
		}()
		if !t.Failed() {
			testenv.Until(t, "the frameworks and their executors to be gone", masters.Idle)
		}
		if violations := masters.Violations(); len(violations) > 0 {
			t.Errorf("the cluster's rules were broken: %q", violations)
		}
	})
	return &cluster{m, masters, []string{"--master", masters.Address(0), "--executor-path", m.Binary}}
}

// plainCluster is startCluster with one plain agent.
func plainCluster(t *testing.T, cfg master.Config) *cluster {
	t.Helper()
	cfg.Agents = []master.Agent{plainAgent()}
	return startCluster(t, cfg)
}

// anyCluster is the one that "make test-mesos" names, or else a test cluster.
func anyCluster(t *testing.T) *cluster {
	t.Helper()
	address := os.Getenv("DEWAR_TEST_MASTER")
	if address == "" {
		return plainCluster(t, master.Config{})
	}
	m := harness.New(t)
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "USER"} {
		m.Env = append(m.Env, name+"="+os.Getenv(name))
	}
	return &cluster{Machine: m, flags: append([]string{"--master", address}, strings.Fields(os.Getenv("DEWAR_TEST_SUBMIT_FLAGS"))...)}
}

// args puts the cluster's flags first, so that a test's own win.
func (c *cluster) args(args ...string) []string {
	return slices.Concat([]string{"submit"}, c.flags, args)
}

func (c *cluster) start(args ...string) *harness.Process { return c.Start(c.args(args...)...) }

func (c *cluster) submit(args ...string) harness.Result { return c.start(args...).Wait() }

// startGated starts a task that prints "before", waits for the file "go" in its
// sandbox, and prints "after". It returns when the task is waiting.
func (c *cluster) startGated(flags ...string) *harness.Process {
	p := c.start(append(flags, "--", "sh", "-c", "echo before; until [ -e go ]; do sleep 0.02; done; echo after")...)
	p.Await("before\n")
	p.Await("TASK_RUNNING")
	return p
}

func wantStdout(t *testing.T, r harness.Result, want string) {
	t.Helper()
	if r.Stdout != want {
		t.Fatalf("stdout has %d bytes, want %d (%.80q), from %.9000v", len(r.Stdout), len(want), want, r)
	}
}
