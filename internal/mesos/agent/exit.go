package agent

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Exit says how an executor ended.
type Exit struct {
	// Status is the executor's wait status.
	Status syscall.WaitStatus
	// Leftovers lists the processes that outlived it. Unless the agent keeps
	// leftovers, they have been killed. A destroyed container has none, since
	// its processes were killed together.
	Leftovers []Process
	// Err is set if the agent could not wait for it, or clean up after it.
	Err error
	// RecordErr is set if the agent could not write all its records in meta/.
	RecordErr error
}

// String describes the status, as in "exited with status 1".
func (e Exit) String() string {
	if e.Status.Signaled() {
		return fmt.Sprintf("terminated with signal %d (%v)", e.Status.Signal(), e.Status.Signal())
	}
	return fmt.Sprintf("exited with status %d", e.Status.ExitStatus())
}

// Done is closed when Wait would return.
func (c *Container) Done() <-chan struct{} { return c.done }

// Wait returns once the executor has exited, its container has been cleaned up
// and every task has a terminal update. It may be called any number of times.
func (c *Container) Wait() Exit {
	<-c.done
	return c.exit
}

// Destroy kills every process in the container at once, with SIGKILL, and
// returns when they are gone.
func (c *Container) Destroy() error {
	c.agent.mu.Lock()
	c.destroy(executorTerminated)
	c.agent.mu.Unlock()
	<-c.done
	if c.process == nil {
		return nil
	}
	return c.release()
}

// destroy kills the processes; watch does the rest. The first cause wins.
func (c *Container) destroy(status terminalStatus) {
	if c.state == exited {
		return
	}
	c.state = terminating
	if c.destroyedAs == nil {
		c.destroyedAs = &status
	}
	if c.process == nil {
		return
	}
	// Mesos freezes them first, so that none can act on the death of another.
	// Any of them may have just exited.
	_ = c.process.Signal(syscall.SIGSTOP)
	pids := c.pids()
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal)
		}
	}
	_ = c.process.Kill()
}

// destroyAfter sets the container's one deadline.
func (c *Container) destroyAfter(delay time.Duration, status terminalStatus) {
	c.cancelDeadline()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		c.agent.mu.Lock()
		defer c.agent.mu.Unlock()
		if c.deadline == timer {
			c.destroy(status)
		}
	})
	c.deadline = timer
}

func (c *Container) cancelDeadline() {
	if c.deadline != nil {
		c.deadline.Stop()
		c.deadline = nil
	}
}

// watch waits for the executor, cleans up, and ends the tasks that it left.
func (c *Container) watch() {
	defer close(c.done)
	if state, err := c.process.Wait(); err != nil {
		c.exit.Err = fmt.Errorf("wait for the executor: %w", err)
	} else {
		c.exit.Status = state.Sys().(syscall.WaitStatus)
	}
	c.exit.Leftovers = c.Processes()

	a := c.agent
	a.mu.Lock()
	c.destroyIfOutOfMemory()
	c.memory.clear()
	status, destroyed := executorTerminated, c.destroyedAs != nil
	if destroyed {
		status = *c.destroyedAs
	}
	c.state = terminating
	a.mu.Unlock()
	if destroyed || !a.cfg.KeepLeftovers {
		c.exit.Err = errors.Join(c.exit.Err, c.release())
	}
	if destroyed {
		c.exit.Leftovers = nil // Some were only slower to die than the executor.
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	c.state, c.queued = exited, nil
	c.cancelDeadline()
	c.endStream()
	for _, t := range c.tasks {
		c.end(t, status)
	}
	c.record(sentinelFile, 0o644)
	c.exit.RecordErr = c.recordErr
	c.unread.End()
	close(c.messages)
}

// killTimeout is how long processes may take to die of SIGKILL.
const killTimeout = 30 * time.Second

// cleanUp kills what is in the container and removes its cgroup.
func (c *Container) cleanUp() error {
	defer func() {
		c.agent.mu.Lock()
		defer c.agent.mu.Unlock()
		delete(c.agent.open, c)
	}()
	deadline := time.Now().Add(killTimeout)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		// Only a process in the container can add to it, so empty is final.
		var pids []int
		if len(c.exit.Leftovers) > 0 || c.cgroup != nil {
			pids = c.pids()
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // The next round shows whether it is gone.
		}
		var err error
		if len(pids) > 0 {
			err = fmt.Errorf("the processes %v of container %s survive SIGKILL", pids, c.ID)
		} else if err = c.cgroup.remove(); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
