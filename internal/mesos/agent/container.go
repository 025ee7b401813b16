package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/async"
)

// Container is one run of an executor. Its exported fields never change.
type Container struct {
	// ID is the container's id, and Sandbox the absolute path of its sandbox.
	ID, Sandbox string
	// PID is the executor's process id, as the agent sees it.
	PID int
	// Cgroups lists the directories of the container's cgroup, one for each
	// hierarchy. It is empty if the executor shares the agent's.
	Cgroups []string

	agent     *Agent
	framework mesos.FrameworkInfo
	executor  mesos.ExecutorInfo
	token     string
	records   bool // Whether meta/ is written.
	cgroup    cgroup
	process   *os.Process
	// launched is closed once the fields above are set, or the launch has
	// failed; done once exit is set.
	launched, done chan struct{}
	exit           Exit
	// release kills what is left and removes the cgroup, once.
	release func() error

	messages chan []byte
	unread   *async.Queue[mesos.TaskStatus]
	updates  func() <-chan mesos.TaskStatus

	// The agent's mutex guards the rest.
	state       state
	tornDown    bool
	destroyedAs *terminalStatus
	deadline    *time.Timer
	stream      *eventQueue
	tasks       []*task
	queued      []*executor.Event
	statuses    []mesos.TaskStatus
	violations  []string
	memory      memoryLimit
	recordErr   error
}

type state int

const (
	registering state = iota // Not subscribed since the agent last started.
	subscribed
	terminating
	exited
)

// ErrNotConnected says that an event was lost because the executor had no
// subscription. As with Mesos, it is up to the sender to try again.
var ErrNotConnected = errors.New("the executor is not connected to the agent")

// maxUnreadMessages is how many framework messages wait for a reader.
const maxUnreadMessages = 1024

func (a *Agent) newContainer(id string, framework mesos.FrameworkInfo, info mesos.ExecutorInfo) *Container {
	c := &Container{
		ID:        id,
		agent:     a,
		framework: framework,
		executor:  info,
		launched:  make(chan struct{}),
		done:      make(chan struct{}),
		messages:  make(chan []byte, maxUnreadMessages),
		unread:    async.NewQueue[mesos.TaskStatus](),
	}
	c.release = sync.OnceValue(c.cleanUp)
	c.updates = sync.OnceValue(func() <-chan mesos.TaskStatus {
		out := make(chan mesos.TaskStatus)
		go c.forwardUpdates(out)
		return out
	})
	return c
}

// Updates returns the status updates as a scheduler would see them: in order,
// each once, and none for a task after its terminal one. They wait for a
// reader without holding the executor up. The channel is closed after the last
// one, when the executor has exited, or when the agent is closed.
func (c *Container) Updates() <-chan mesos.TaskStatus { return c.updates() }

func (c *Container) forwardUpdates(out chan<- mesos.TaskStatus) {
	defer close(out)
	for {
		status, ok := c.unread.Next(c.agent.closed)
		if !ok {
			return
		}
		select {
		case out <- status:
		case <-c.agent.closed:
			return
		}
	}
}

// Statuses returns every update so far, whether or not Updates has been read.
func (c *Container) Statuses() []mesos.TaskStatus {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	return slices.Clone(c.statuses)
}

// Messages returns the executor's framework messages. Beyond 1,024 unread ones
// they are dropped. The channel is closed when the executor has exited.
func (c *Container) Messages() <-chan []byte { return c.messages }

// Violations describes each breach of the API's rules by the executor so far.
func (c *Container) Violations() []string {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	return slices.Clone(c.violations)
}

func (c *Container) addViolation(format string, args ...any) {
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

// Connected reports whether the executor has a subscription now.
func (c *Container) Connected() bool {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	return c.stream != nil
}

// Send writes any event to the executor, and changes no state: a
// task sent in this way is unknown to the agent.
func (c *Container) Send(event *executor.Event) error {
	if _, err := event.Marshal(); err != nil {
		return fmt.Errorf("invalid event: %w", err)
	}
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	return c.send(event)
}

func (c *Container) send(event *executor.Event) error {
	if c.stream == nil {
		return ErrNotConnected
	}
	c.stream.Add(event)
	return nil
}

func (c *Container) endStream() {
	if c.stream != nil {
		c.stream.End()
		c.stream = nil
	}
}

// Shutdown asks the executor to exit, and destroys the container if it is
// still there after its grace period. It does not wait.
func (c *Container) Shutdown() {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	c.shutdown()
}

// Teardown is Shutdown for a framework that has been removed: from now on
// updates are accepted, but neither forwarded nor acknowledged.
func (c *Container) Teardown() {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	c.tornDown = true
	c.shutdown()
}

func (c *Container) shutdown() {
	if c.state >= terminating {
		return
	}
	c.state = terminating
	// An executor that is not connected is told when it next subscribes.
	_ = c.send(&executor.Event{Type: executor.Event_SHUTDOWN})
	c.destroyAfter(c.shutdownGrace(), executorTerminated)
}

func (c *Container) shutdownGrace() time.Duration {
	if grace := c.executor.ShutdownGracePeriod; grace != nil {
		return time.Duration(grace.Nanoseconds)
	}
	return c.agent.cfg.ShutdownGrace
}

func (c *Container) frameworkCan(capability mesos.FrameworkInfo_Capability_Type) bool {
	return slices.Contains(c.framework.Capabilities, mesos.FrameworkInfo_Capability{Type: capability})
}

// lostAs returns the state for a task that is lost: Mesos gives the precise
// one only to frameworks that know it.
func (c *Container) lostAs(precise mesos.TaskState) mesos.TaskState {
	if c.frameworkCan(mesos.FrameworkInfo_Capability_PARTITION_AWARE) {
		return precise
	}
	return mesos.TASK_LOST
}
