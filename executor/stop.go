package executor

import (
	"cmp"
	"context"
	"os"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
)

const (
	// The time from SIGTERM to SIGKILL where there is no kill policy: Thermos's
	// for a task, and that of Mesos's own executors for a plain command.
	taskGrace    = time.Minute
	commandGrace = 3 * time.Second
	// shutdownMargin is kept from the agent's grace period for the last sample
	// and the terminal update.
	shutdownMargin = 1500 * time.Millisecond
	// mesosShutdownMargin is what Mesos's own executor keeps.
	mesosShutdownMargin = 1100 * time.Millisecond
	// hungAfter is longer than a runner can take past a deadline, even one that
	// is replaced and then waits for a process that cannot be killed.
	hungAfter = 15 * time.Second
)

// stopTimeouts are the times that a stop allows. The zero value kills at once.
type stopTimeouts struct {
	drain time.Duration // for the hooks: leaving the ServerSet, and the HTTP lifecycle
	grace time.Duration // from SIGTERM to SIGKILL, final processes included
	total time.Duration // for the two together
	// sinceFirst counts the times from the first request to stop, as Mesos's executor does.
	sinceFirst bool
}

func mesosTimeouts(grace time.Duration) stopTimeouts {
	return stopTimeouts{grace: grace, total: grace, sinceFirst: true}
}

// graceOf is a command's time from SIGTERM to SIGKILL. The policy, a KILL's, may be nil.
func graceOf(j *job, policy *mesos.KillPolicy) time.Duration {
	if period := cmp.Or(policy.GetGracePeriod(), j.info.KillPolicy.GetGracePeriod()); period != nil {
		return min(max(0, time.Duration(period.Nanoseconds)), async.Forever)
	}
	return commandGrace
}

// killTimeouts are for a KILL, whose policy may be nil.
func (e *executor) killTimeouts(policy *mesos.KillPolicy) stopTimeouts {
	if e.task.members != nil {
		return e.task.groupTimeouts()
	}
	if e.inPlace != nil {
		if !e.inPlace.heedsKillsPolicy() {
			policy = nil
		}
		return mesosTimeouts(graceOf(e.task.job, policy))
	}
	job, timeout := e.task.job, e.cfg.StopTimeout
	if period := cmp.Or(policy.GetGracePeriod(), job.info.KillPolicy.GetGracePeriod()); period != nil {
		grace := time.Duration(max(0, period.Nanoseconds))
		return stopTimeouts{drain: timeout, grace: grace, total: max(grace, timeout+grace)} // the sum may overflow
	}
	if job.command != nil {
		return stopTimeouts{grace: commandGrace, total: timeout}
	}
	return stopTimeouts{drain: timeout, grace: taskGrace, total: timeout}
}

// defaultTimeouts are for a stop that the executor decides on: the task has the
// time that it would have had if it had failed by itself.
func (e *executor) defaultTimeouts() stopTimeouts {
	if e.task == nil {
		return stopTimeouts{}
	}
	job, timeouts := e.task.job, e.killTimeouts(nil)
	if job.command == nil && job.info.KillPolicy.GetGracePeriod() == nil {
		timeouts.grace = job.task.FinalizationWait
	}
	return timeouts
}

func (e *executor) shutdownTimeouts() stopTimeouts {
	if e.inPlace != nil {
		return mesosTimeouts(max(0, e.env.ShutdownGrace-mesosShutdownMargin))
	}
	left := time.Until(e.exitBy)
	left -= min(shutdownMargin, left/3)
	return stopTimeouts{drain: left / 2, grace: e.defaultTimeouts().grace, total: left}
}

// stopDeadlines are the strictest limits of all the requests to stop so far.
type stopDeadlines struct {
	grace                           time.Duration
	first, drainBy, killBy, forceAt time.Time
}

func (d *stopDeadlines) tighten(now time.Time, timeouts stopTimeouts) {
	d.first = earlier(d.first, now)
	if timeouts.sinceFirst {
		now = d.first
	}
	if d.killBy.IsZero() || timeouts.grace < d.grace {
		d.grace = timeouts.grace
	}
	d.drainBy, d.killBy = earlier(d.drainBy, now.Add(timeouts.drain)), earlier(d.killBy, now.Add(timeouts.total))
}

// earlier returns next, unless old is set and comes before it.
func earlier(old, next time.Time) time.Time {
	if !old.IsZero() && old.Before(next) {
		return old
	}
	return next
}

// stop ends the task, if there is one, and then the executor. The first cause is
// the one reported; a later call can only bring the deadlines forward.
func (e *executor) stop(why terminalStatus, timeouts stopTimeouts) {
	t := e.task
	if t != nil && t.postponesStops && e.phase != exiting {
		t.earlyStops = append(t.earlyStops, func() { e.stop(why, timeouts) })
		return
	}
	if e.phase == preparing || e.phase == running {
		e.log.Info("stopping the task", zap.String("cause", why.message))
	}
	switch e.phase {
	case awaitingTask, exiting:
		e.exit()
		return
	case preparing:
		if why.state == mesos.TASK_KILLED {
			why = why.because(mesos.REASON_TASK_KILLED_DURING_LAUNCH)
		}
		e.end(why, nil)
		return
	case running:
		e.drain(why)
	}
	t.deadlines.tighten(time.Now(), timeouts)
	if left := time.Until(t.deadlines.drainBy); e.phase == draining && left > 0 {
		e.timer.Reset(left)
	} else {
		e.stopRunner()
	}
}

// postponeStops makes stop wait for resumeStops, unless the launch hangs.
func (e *executor) postponeStops() {
	e.task.postponesStops = true
	time.AfterFunc(hungAfter, func() { e.post(e.resumeStops) })
}

func (e *executor) resumeStops() {
	t := e.task
	stops := t.earlyStops
	t.postponesStops, t.earlyStops = false, nil
	for _, stop := range stops {
		stop()
	}
}

// drain begins the phase draining, which lasts until the hooks have stopped.
func (e *executor) drain(why terminalStatus) {
	t := e.task
	t.cancel()
	if t.members != nil {
		e.stopMembers(why)
	} else if why.state == mesos.TASK_KILLED {
		e.reportKilling(t.job.id, why.message)
	}
	ctx, cancel := context.WithCancel(context.Background())
	e.phase, t.cause, t.cancelDrain = draining, why, cancel
	go func() {
		for _, h := range t.hooks {
			h.stop(ctx)
		}
		e.post(func() {
			if e.phase == draining {
				e.stopRunner()
			}
		})
	}()
}

// stopRunner begins the phase stopping, or gives the runner a nearer deadline.
func (e *executor) stopRunner() {
	t, d := e.task, &e.task.deadlines
	e.phase = stopping
	t.cancelDrain()
	grace := max(0, min(d.grace, time.Until(d.killBy)))
	t.runner.Stop(t.cause.outcome(), grace)
	d.forceAt = earlier(d.forceAt, time.Now().Add(grace).Add(hungAfter))
	e.timer.Reset(time.Until(d.forceAt))
}

// forceKill ends a task whose runner is stuck in the kernel. That happens when the
// sandbox's file system hangs, since the runner records a stop before it signals.
func (e *executor) forceKill() {
	child.KillTrees(proctree.Children(os.Getpid(), nil))
	summary, _ := e.task.monitor.Stop()
	why := e.task.cause
	why.message += "\nThe task did not stop in time, and was killed outright. Its sandbox's file system may be hung."
	go e.task.runner.Finish(why.outcome()) // in case it recovers before the executor exits
	e.end(why, summary)
}
