// Package executor is the Mesos side of Dewar: it takes one task from an agent,
// has package runner run it and package monitor measure it, and reports on it.
//
// One goroutine owns the task's state. The agent's link, the runner, the
// monitor and the health check send it events, and it alone sends updates.
package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/link"
	"github.com/dewar/dewar/internal/sys/child"
)

const (
	// launchPatience is how long a subscribed executor waits for its task, and
	// killedLaunchPatience how long once that task's KILL has overtaken it.
	launchPatience       = time.Minute
	killedLaunchPatience = 5 * time.Second
	// ackPatience is how long a connected agent has to acknowledge the last
	// update. After a teardown it never does.
	ackPatience = time.Minute
)

// ErrNoAgent is wrapped by Run's error if the environment is not one that an
// agent gives its executors.
var ErrNoAgent = errors.New("no agent")

// Run is an executor, from subscribing to the acknowledgement of its task's
// terminal update. It finds the agent through the environment. The end of ctx
// is taken as SHUTDOWN. A task that fails is no error; an undelivered update is.
//
// Run has the requirements of package runner: the process cannot use os/exec,
// and its main must call runner.Serve when asked.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	if cfg.Log == nil {
		cfg.Log = zap.NewNop()
	}
	env, err := link.FromEnv(os.Getenv)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoAgent, err)
	}
	e := &executor{cfg: cfg, env: env, log: cfg.Log, killedEarly: map[string]bool{}}
	if e.link, err = link.Dial(env, cfg.Log); err != nil {
		return err
	}
	defer e.link.Close()
	if e.reaper, err = child.Shared(); err != nil {
		return err
	}
	return e.run(ctx)
}

type executor struct {
	cfg    Config
	env    link.Config
	log    *zap.Logger
	link   *link.Link
	reaper *child.Reaper

	subscription api.Event_Subscribed
	// task is the zero life, whose channels are nil, until a task is accepted.
	task        life
	killedEarly map[string]bool
	// patience runs while there is no task, and again once it has ended.
	patience *time.Timer
	// exitBy is when the agent destroys the container, once it has said SHUTDOWN.
	exitBy time.Time
	// flushed is not nil once there is nothing to do but deliver updates.
	flushed chan error
	lost    error
}

func (e *executor) run(ctx context.Context) error {
	e.patience = time.NewTimer(launchPatience)
	e.patience.Stop()
	defer e.task.close()
	signalled := ctx.Done()
	for t := &e.task; ; {
		select {
		case event := <-e.link.Events():
			e.handle(event)
		case e.lost = <-e.link.Lost():
			e.log.Error("the agent is lost", zap.Error(e.lost))
			e.stopOrLeave(killed("The executor lost its agent: "+e.lost.Error()+"."), e.ownTerms())
		case <-signalled:
			signalled = nil
			e.shutDown("The executor was sent a signal to stop.")
		case <-e.patience.C:
			if err := e.losePatience(); err != nil {
				return err
			}
		case err := <-e.flushed:
			return errors.Join(e.lost, err)

		case result := <-t.prepared:
			e.start(result)
		case event := <-t.progress:
			e.follow(event)
		case verdict := <-t.verdicts:
			e.judge(verdict)
		case overrun := <-t.overruns:
			e.exceed(overrun)
		case err := <-t.unannounced:
			e.stop(failed(err.Error()), e.killTerms(nil))
		case <-t.killRequests:
			e.stop(killed("Instructed to kill task, by dewar kill."), e.killTerms(nil))
		case <-t.outOfTime:
			e.stop(failed("Task failed. It ran for its max_completion_time.").because(mesos.REASON_MAX_COMPLETION_TIME_REACHED), terms{})
		case <-t.overdue:
			e.giveUp()
		case <-t.warned:
			t.warned = nil
			e.signal()
		}
	}
}

func (e *executor) handle(event *api.Event) {
	switch event.Type {
	case api.Event_SUBSCRIBED:
		e.subscription = *event.Subscribed
		switch {
		case e.flushed != nil:
			e.awaitAcks()
		case e.task.job == nil && len(e.killedEarly) == 0:
			e.patience.Reset(launchPatience)
		}
	case api.Event_LAUNCH:
		e.launch(&event.Launch.Task)
	case api.Event_LAUNCH_GROUP:
		e.launchGroup(event.LaunchGroup.TaskGroup.Tasks)
	case api.Event_KILL:
		e.kill(event.Kill)
	case api.Event_SHUTDOWN:
		e.shutDown("Told to shut down executor.")
	}
}

func (e *executor) kill(kill *api.Event_Kill) {
	id := kill.TaskID.Value
	switch {
	case e.task.job == nil && e.flushed == nil:
		e.killedEarly[id] = true
		e.patience.Reset(killedLaunchPatience)
	case e.task.job != nil && e.task.job.id == id:
		e.stop(killed("Instructed to kill task."), e.killTerms(kill.KillPolicy))
	default:
		e.log.Warn("ignoring a KILL for a task that is not running here", zap.String("task", id))
	}
}

func (e *executor) shutDown(why string) {
	if e.exitBy.IsZero() {
		e.exitBy = time.Now().Add(e.env.ShutdownGrace)
	}
	e.stopOrLeave(killed(why), e.shutdownTerms())
}

func (e *executor) stopOrLeave(why ending, terms terms) {
	if e.task.job != nil && !e.task.over {
		e.stop(why, terms)
	} else {
		e.leave()
	}
}

// leave makes run return once every update has been acknowledged.
func (e *executor) leave() {
	e.awaitAcks()
	if e.flushed != nil {
		return
	}
	flushed := make(chan error, 1)
	e.flushed = flushed
	go func() { flushed <- e.link.Flush(context.Background()) }() // ended by link.Close
}

func (e *executor) awaitAcks() {
	wait := ackPatience
	if !e.exitBy.IsZero() {
		// Better to exit than to be killed.
		wait = min(wait, time.Until(e.exitBy)*9/10)
	}
	e.patience.Reset(wait)
}

func (e *executor) losePatience() error {
	switch {
	case e.exitBy.IsZero() && !e.link.Subscribed():
		// The agent is away. The link says when it has been away too long.
		e.patience.Reset(ackPatience)
	case e.flushed != nil:
		return errors.New("the agent did not acknowledge the last update")
	default:
		e.log.Warn("no task came")
		for id := range e.killedEarly {
			e.conclude(id, killedDuringLaunch(), nil)
		}
		e.leave()
	}
	return nil
}
