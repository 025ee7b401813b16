package agent

import (
	"errors"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

// Faults makes an agent misbehave. Any field may be nil.
type Faults struct {
	// Call sees each well-formed call first. It may be called concurrently,
	// and may block to hold a call up.
	Call func(*executor.Call) Fault
	// LoseAck decides whether an update's acknowledgement is lost. It runs
	// with the agent locked, so it must not call the agent or a container.
	LoseAck func(mesos.TaskStatus) bool
	// SchedulerAway leaves updates unacknowledged by the scheduler. Otherwise it
	// acknowledges each at once, and so the agent forgets a task as it ends.
	SchedulerAway bool
	// Early events follow each SUBSCRIBED, ahead of the tasks that were waiting for it.
	Early []*executor.Event
}

// Fault is what happens to one call. The zero Fault lets it through.
type Fault struct {
	// Status refuses the call with this HTTP status.
	Status int
	// Drop closes the connection without acting on the call.
	Drop bool
	// DropReply acts on the call, and then closes the connection.
	DropReply bool
}

// SetFaults replaces the agent's faults.
func (a *Agent) SetFaults(faults Faults) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults = faults
}

func (a *Agent) currentFaults() Faults {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.faults
}

// Disconnect ends the executor's event stream, and nothing else.
func (c *Container) Disconnect() {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	c.endStream()
}

// A phase is a step in the agent's life, or in a restart.
type phase int

const (
	running       phase = iota
	stopped             // Connections are refused.
	recovering          // Every call gets 503.
	reregistering       // Only SUBSCRIBE and HEARTBEAT do not.
	closed
)

// enter changes the phase, and cancels any change that was due.
func (a *Agent) enter(next phase) {
	if a.recovery != nil {
		a.recovery.Stop()
		a.recovery = nil
	}
	steady := func(p phase) bool { return p == running || p == closed }
	if steady(a.phase) && !steady(next) {
		a.recovered = make(chan struct{})
	} else if !steady(a.phase) && steady(next) {
		close(a.recovered)
	}
	a.phase = next
}

// after takes the next step of a recovery, unless the phase changes first.
func (a *Agent) after(delay time.Duration, step func()) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.recovery == timer {
			step()
		}
	})
	a.recovery = timer
}

// Stop acts as if the agent had crashed: every connection is closed and new
// ones are refused, while the containers live on. Tasks that were still
// waiting for their executor go on waiting.
func (a *Agent) Stop() {
	a.control.Lock()
	defer a.control.Unlock()
	a.mu.Lock()
	if a.phase != closed {
		a.enter(stopped)
	}
	for c := range a.open {
		c.endStream()
		if c.state < terminating {
			c.state = registering
			c.cancelDeadline()
		}
	}
	a.mu.Unlock()
	a.stopServing()
}

// Resume brings a stopped agent back on the same address, and returns at once.
// For the time given it answers 503 to everything. Then it destroys the
// containers of frameworks that do not checkpoint, and for the whole
// reregistration timeout takes subscriptions but no updates or messages. Last,
// it destroys the executors that have not come back.
func (a *Agent) Resume(unavailable time.Duration) error {
	a.control.Lock()
	defer a.control.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch a.phase {
	case closed:
		return ErrClosed
	case stopped:
	default:
		return errors.New("the agent is not stopped")
	}
	if err := a.listen(); err != nil {
		return err
	}
	a.enter(recovering)
	a.after(unavailable, a.awaitExecutors)
	return nil
}

// Restart is Stop, and then Resume without delay.
func (a *Agent) Restart() error {
	a.Stop()
	return a.Resume(0)
}

// Recovered returns a channel that is closed once no restart is under way.
func (a *Agent) Recovered() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recovered
}

func (a *Agent) awaitExecutors() {
	a.enter(reregistering)
	for c := range a.open {
		if !c.framework.GetCheckpoint() {
			c.destroy(terminalStatus{
				state: c.lostAs(mesos.TASK_GONE), reason: mesos.REASON_AGENT_RESTARTED,
				message: "The agent restarted, and the framework does not checkpoint",
			})
		}
	}
	a.after(a.cfg.ReregistrationTimeout, func() {
		a.enter(running)
		for c := range a.open {
			if c.state == registering {
				c.destroy(terminalStatus{
					state: c.lostAs(mesos.TASK_GONE), reason: mesos.REASON_EXECUTOR_REREGISTRATION_TIMEOUT,
					message: "Executor did not reregister within " + protocol.FormatDuration(a.cfg.ReregistrationTimeout),
				})
			}
		}
	})
}
