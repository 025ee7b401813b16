package executor

import (
	"cmp"
	"context"
	"os"
	"syscall"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/lifecycle"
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
	// hungAfter is longer than a runner can take past a deadline, even one that
	// is replaced and then waits for a process that cannot be killed.
	hungAfter = 15 * time.Second
)

// terms are the times that a stop allows. The zero terms kill at once.
type terms struct {
	// warning bounds leaving the ServerSet and the HTTP lifecycle.
	warning time.Duration
	// grace is the time from SIGTERM to SIGKILL, final processes included.
	grace time.Duration
	// total bounds the two together.
	total time.Duration
}

// killTerms are those of a KILL, whose policy may be nil.
func (e *executor) killTerms(policy *mesos.KillPolicy) terms {
	job, timeout := e.task.job, e.cfg.StopTimeout
	if period := cmp.Or(policy.GetGracePeriod(), job.info.KillPolicy.GetGracePeriod()); period != nil {
		grace := time.Duration(max(0, period.Nanoseconds))
		return terms{warning: timeout, grace: grace, total: max(grace, timeout+grace)} // the sum may overflow
	}
	if job.command != nil {
		return terms{grace: commandGrace, total: timeout}
	}
	return terms{warning: timeout, grace: taskGrace, total: timeout}
}

// ownTerms are for a stop that nobody asked for: the task has the time that it
// would have had if it had failed by itself.
func (e *executor) ownTerms() terms {
	job := e.task.job
	if job == nil {
		return terms{}
	}
	t := e.killTerms(nil)
	if job.command == nil && job.info.KillPolicy.GetGracePeriod() == nil {
		t.grace = job.task.FinalizationWait
	}
	return t
}

func (e *executor) shutdownTerms() terms {
	left := time.Until(e.exitBy)
	left -= min(shutdownMargin, left/3)
	return terms{warning: left / 2, grace: e.ownTerms().grace, total: left}
}

// stopping is the progress of a stop. Further requests can only tighten it.
type stopping struct {
	grace    time.Duration
	deadline time.Time
	// warnUntil is when cutShort is called, at the latest.
	warnUntil time.Time
	warnTimer *time.Timer
	cutShort  context.CancelFunc
	giveUpAt  time.Time // set once the runner has been told
}

// stop ends the task: first it is withdrawn from discovery and asked over HTTP
// to leave, then it is signalled. The first cause is the one reported.
func (e *executor) stop(why ending, terms terms) {
	t := &e.task
	if t.over {
		return
	}
	first := t.cause == nil
	if first {
		t.cause = &why
		e.log.Info("stopping the task", zap.String("cause", why.message))
		t.stopServing()
	}
	if t.runner == nil {
		if why.state == mesos.TASK_KILLED {
			why = why.because(mesos.REASON_TASK_KILLED_DURING_LAUNCH)
		}
		e.end(why, nil)
		return
	}
	if first && why.state == mesos.TASK_KILLED {
		e.reportKilling(t.job.id, why.message)
	}

	now := time.Now()
	if t.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		t.stop = &stopping{grace: terms.grace, deadline: now.Add(terms.total), warnUntil: now.Add(terms.warning), cutShort: cancel}
		t.stop.warnTimer = time.AfterFunc(terms.warning, cancel)
		if first {
			t.warned = make(chan struct{})
			go warn(ctx, t.withdrawn, t.site.lifecycle, t.warned)
		}
	} else {
		t.stop.tighten(now, terms)
	}
	if t.warned == nil {
		e.signal()
	}
}

func (s *stopping) tighten(now time.Time, terms terms) {
	s.grace = min(s.grace, terms.grace)
	if deadline := now.Add(terms.total); deadline.Before(s.deadline) {
		s.deadline = deadline
	}
	if until := now.Add(terms.warning); until.Before(s.warnUntil) {
		s.warnUntil = until
		s.warnTimer.Reset(terms.warning)
	}
}

// warn closes done when the task has been warned, or ctx has ended.
func warn(ctx context.Context, withdrawn <-chan struct{}, cfg *lifecycle.Config, done chan<- struct{}) {
	defer close(done)
	if withdrawn != nil {
		select {
		case <-withdrawn:
		case <-ctx.Done():
		}
	}
	if cfg != nil && ctx.Err() == nil {
		lifecycle.Run(ctx, *cfg)
	}
}

func (e *executor) signal() {
	t := &e.task
	grace := max(0, min(t.stop.grace, time.Until(t.stop.deadline)))
	t.runner.Stop(t.cause.outcome(), grace)
	if at := time.Now().Add(grace).Add(hungAfter); t.overdue == nil || at.Before(t.stop.giveUpAt) {
		t.stop.giveUpAt, t.overdue = at, time.After(time.Until(at))
	}
}

// giveUp ends a task whose runner is stuck in the kernel, as it is when the
// sandbox's file system hangs: it must record a stop before it signals.
func (e *executor) giveUp() {
	for _, stat := range proctree.WithDescendants(proctree.Children(os.Getpid(), nil)) {
		stat.Signal(syscall.SIGKILL)
	}
	summary, _ := e.task.monitor.Stop()
	why := *e.task.cause
	why.message += "\nThe task did not stop in time, and was killed outright. Its sandbox's file system may be hung."
	go e.task.runner.Finish(why.outcome()) // in case that comes back before the executor exits
	e.end(why, summary)
}
