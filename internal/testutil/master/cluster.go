// Package master is a Mesos cluster on loopback, for testing schedulers: masters
// that check calls as Mesos's source does, in front of embedded agents that run
// real executors. Its messages are Mesos's own where a scheduler may show them.
//
// It serves only what a scheduler of single tasks needs, and speaks only
// protobuf. It has no ACLs, no refined reservations, and no operation but LAUNCH
// and LAUNCH_GROUP. Its allocator offers to frameworks in the order of their ids.
package master

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/quota"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
)

// tick stands for Mesos's --allocation_interval.
const tick = 20 * time.Millisecond

// Config stands for the flags of the masters and the agents.
type Config struct {
	// WorkDir holds the agents' work directories.
	WorkDir string
	// Masters is how many there are: 1. The first leads.
	Masters int
	Agents  []Agent
	// Roles, if not empty, are the only ones allowed beside "*".
	Roles  []string
	Quotas []quota.QuotaConfig
	// Frameworks and Operators guard the scheduler API and the operator API.
	Frameworks, Operators Realm
	// TLS serves HTTPS everywhere, with Cluster.Certificate and Mesos's default ciphers.
	TLS bool

	// Heartbeat is the interval of heartbeats: 15 s.
	Heartbeat time.Duration
	// Resend is how long an update waits for its acknowledgement: 10 s.
	Resend time.Duration
	// Intercept may choose a fault for a valid call. It must not use the cluster.
	Intercept func(*scheduler.Call) Fault
}

// Cluster is safe for concurrent use.
type Cluster struct {
	cfg     Config
	id      string
	masters []*httptest.Server
	nodes   []*node
	closed  chan struct{}
	work    sync.WaitGroup

	// mu guards what follows, and all that it and nodes lead to.
	mu         sync.Mutex
	leader     int
	serial     int
	frameworks map[string]*framework
	offers     map[string]*offer
	calls      []scheduler.Call
	violations []string
}

// Start returns a cluster that is ready for schedulers. The caller must Close it.
func Start(cfg Config) (*Cluster, error) {
	cfg.Heartbeat, cfg.Resend = cmp.Or(cfg.Heartbeat, 15*time.Second), cmp.Or(cfg.Resend, 10*time.Second)
	c := &Cluster{
		cfg:        cfg,
		id:         uuid.NewString(),
		closed:     make(chan struct{}),
		frameworks: map[string]*framework{},
		offers:     map[string]*offer{},
	}
	for i, spec := range cfg.Agents {
		n, err := c.startNode(i, spec)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.nodes = append(c.nodes, n)
	}
	for i := range max(cfg.Masters, 1) {
		mux := http.NewServeMux()
		mux.Handle("/api/v1/scheduler", cfg.Frameworks.Guard(c.ifLeader(i, c.serveScheduler)))
		mux.Handle("/api/v1", cfg.Operators.Guard(c.ifLeader(i, c.serveOperator)))
		c.masters = append(c.masters, Serve(mux, c.cfg.TLS))
	}
	c.work.Go(c.tickLoop)
	return c, nil
}

func (c *Cluster) tickLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-c.closed:
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		for _, f := range c.frameworks {
			c.handleTimers(f)
		}
		c.allocate()
		c.mu.Unlock()
	}
}

// Close ends every task and stops serving. Sandboxes stay.
func (c *Cluster) Close() error {
	close(c.closed)
	for _, server := range c.masters {
		server.CloseClientConnections()
		server.Close()
	}
	var errs []error
	for _, n := range c.nodes {
		n.server.Close()
		errs = append(errs, n.agent.Close())
	}
	c.work.Wait()
	return errors.Join(errs...)
}

// Address returns the HOST:PORT of the i'th master.
func (c *Cluster) Address(i int) string { return c.masters[i].Listener.Addr().String() }

// Certificate returns, in DER, what every server presents under Config.TLS.
func (c *Cluster) Certificate() []byte { return c.masters[0].Certificate().Raw }

// Calls returns the valid scheduler calls of a type that have reached the leader.
func (c *Cluster) Calls(of scheduler.Call_Type) []scheduler.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.calls), func(call scheduler.Call) bool { return call.Type != of })
}

// Violations describes each call so far that only a faulty scheduler sends.
func (c *Cluster) Violations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

func (c *Cluster) addViolation(format string, args ...any) {
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

// Idle reports whether every framework has been removed and every executor has exited.
func (c *Cluster) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.frameworks {
		if !f.removed || slices.ContainsFunc(f.tasks, func(t *task) bool { return !t.exited }) {
			return false
		}
	}
	return true
}

func (c *Cluster) newID(kind string) string {
	c.serial++
	return fmt.Sprintf("%s-%s%04d", c.id, kind, c.serial)
}

// Scalar returns an amount of a resource, reserved if a role is given.
func Scalar(name string, amount float64, role ...string) mesos.Resource {
	r := mesos.Resource{Name: name, Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: amount}}
	for _, role := range role {
		r.Reservations = append(r.Reservations, mesos.Resource_ReservationInfo{Type: mesos.Resource_ReservationInfo_STATIC.Enum(), Role: &role})
	}
	return r
}

// Ports returns a range of unreserved ports.
func Ports(first, last uint64) mesos.Resource {
	return mesos.Resource{Name: "ports", Type: mesos.RANGES.Enum(), Ranges: &mesos.Value_Ranges{Range: mesos.Ranges{{Begin: first, End: last}}}}
}
