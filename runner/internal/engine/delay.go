package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
)

// A start that fails for a shortage, such as of pids, is tried again at this
// interval. After the timeout it is a failed run.
const (
	retryInterval = 100 * time.Millisecond
	retryTimeout  = time.Minute
)

// delayedStart is a run that is recorded as waiting, and that there was no room for.
type delayedStart struct {
	process      int
	err          error
	since, tried time.Duration
}

// start starts the next run of a process, which the plan counts as running.
func (e *engine) start(process int) {
	switch err := e.tryStart(process); {
	case child.Shortage(err):
		if len(e.delayed) == 0 {
			e.warn(fmt.Errorf("process %q waits for room to start: %w", e.spec.Processes[process].Name, err))
		}
		now := journal.Now()
		e.delayed = append(e.delayed, delayedStart{process: process, err: err, since: now, tried: now})
		e.wakeAt(now + retryInterval)
	case err != nil:
		e.failStart(process, err)
	}
}

// retryDelayed starts the delayed runs in their order, as far as there is room.
func (e *engine) retryDelayed() {
	for len(e.delayed) > 0 {
		d, now := &e.delayed[0], journal.Now()
		if now < d.tried+retryInterval {
			e.wakeAt(d.tried + retryInterval)
			return
		}
		d.err, d.tried = e.tryStart(d.process), now
		if child.Shortage(d.err) && now-d.since < retryTimeout {
			if e.stage() == checkpoint.TaskFinalizing && now-d.since >= orphanGrace {
				e.killTerminatedOrphans()
			}
			continue
		}
		if d.err != nil {
			e.failStart(d.process, d.err)
		}
		e.delayed = e.delayed[1:]
	}
}

// killTerminatedOrphans makes room for a final process. They would be killed after it.
func (e *engine) killTerminatedOrphans() {
	child.KillTrees(slices.DeleteFunc(e.orphans(), func(s proctree.Stat) bool { return e.terminated[s.PID] != s.Start }))
}

// abandonDelayed fails the delayed runs, at the end of their stage.
func (e *engine) abandonDelayed() {
	for _, d := range e.delayed {
		e.failStart(d.process, d.err)
	}
	e.delayed = nil
}

// abandonStart fails one process's delayed run. The others go on waiting.
func (e *engine) abandonStart(process int) {
	i := slices.IndexFunc(e.delayed, func(d delayedStart) bool { return d.process == process })
	if i >= 0 {
		e.failStart(process, e.delayed[i].err)
		e.delayed = slices.Delete(e.delayed, i, i+1)
	}
}

func (e *engine) failStart(process int, err error) {
	if child.Shortage(err) {
		err = fmt.Errorf("%w: the task has used up its processes (pids.max, ulimit -u) or its memory", err)
	}
	p := &e.spec.Processes[process]
	if p.Logs.Direct {
		e.warn(fmt.Errorf("the command could not be started: %w", err)) // where its own error would be
	}
	if stop := e.memberStop(process); stop != nil {
		e.journal.StoppedWaiting(p.Name, err, stop.Outcome)
	} else {
		e.journal.NotStarted(p.Name, err)
	}
	e.updatePlan(process)
	if len(e.restarts) > 0 {
		e.wakeAt(0)
	}
}
