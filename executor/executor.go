// Package executor is the Mesos side of Dewar: it takes one task from an agent,
// has package runner run it and package monitor measure it, and reports on it.
//
// One goroutine, the loop, owns the task's state and sends every update. The
// agent's link, the runner, the monitor and the hooks pass their events to it.
package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/link"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/threads"
)

const (
	// launchTimeout is how long a subscribed executor waits for its task.
	// killedLaunchTimeout replaces it when a KILL arrives before the LAUNCH.
	launchTimeout       = time.Minute
	killedLaunchTimeout = 5 * time.Second
	// ackTimeout is how long a connected agent has to acknowledge the last
	// update. After a teardown it never does.
	ackTimeout = time.Minute
)

// reservedThreads is how many goroutines can run, or be in system calls, at once
// after the task has used up the container's pids.
const reservedThreads = 12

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
	env, err := link.FromEnv(os.Getenv)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoAgent, err)
	}
	_, err = serve(ctx, cfg, env, nil)
	return err
}

// serve also reports whether the agent ever accepted the executor. role may be nil.
func serve(ctx context.Context, cfg Config, env link.Config, role *inPlace) (subscribed bool, err error) {
	if cfg.Log == nil {
		cfg.Log = zap.NewNop()
	}
	reaper, err := child.Shared()
	if err != nil {
		return false, err
	}
	agent, err := link.Dial(env, cfg.Log)
	if err != nil {
		return false, err
	}
	defer agent.Close()
	e := newExecutor(cfg, env, agent)
	e.reaper, e.inPlace = reaper, role
	child.ClaimForks()
	threads.Reserve(reservedThreads)
	err = e.run(ctx)
	return e.subscribed, err
}

// phase is how far the executor has come. It only moves forward, may skip
// values, and decides what executor.timer means: see onTimeout.
type phase int

const (
	awaitingTask phase = iota
	preparing          // TASK_STARTING is sent, and the sandbox is being made
	running            // the runner has the task
	draining           // the task is to stop, and the hooks act before it is signalled
	stopping           // the runner is stopping the processes, asked to or not
	exiting            // all that is left is to deliver updates
)

// agentLink is a *link.Link. Tests that control the clock cannot use a socket.
type agentLink interface {
	Events() <-chan *api.Event
	Lost() <-chan error
	Subscribed() bool
	Update(mesos.TaskStatus)
	Message([]byte)
	Flush(context.Context) error
}

type executor struct {
	cfg    Config
	env    link.Config
	log    *zap.Logger
	link   agentLink
	reaper *child.Reaper
	// inPlace is nil unless this is in place of Mesos's own executor.
	inPlace *inPlace

	inbox   chan func()   // see post
	ended   chan struct{} // closed when the phase becomes exiting
	flushed chan error    // the result of delivering the last updates

	// The rest belongs to the loop.
	phase        phase
	timer        *time.Timer
	task         *taskState // nil until a task is accepted
	subscription api.Event_Subscribed
	subscribed   bool                   // at any time so far
	killedEarly  map[string]bool        // the tasks whose KILL came before any LAUNCH
	checks       map[string]*checkState // by task, for those that have a TaskInfo.check
	exitBy       time.Time              // when the agent destroys the container, after SHUTDOWN
}

func newExecutor(cfg Config, env link.Config, agent agentLink) *executor {
	e := &executor{
		cfg: cfg, env: env, log: cfg.Log, link: agent,
		inbox: make(chan func()), ended: make(chan struct{}), flushed: make(chan error, 1),
		timer: time.NewTimer(launchTimeout), killedEarly: map[string]bool{}, checks: map[string]*checkState{},
	}
	e.timer.Stop() // until the agent has answered
	return e
}

// run is the loop.
func (e *executor) run(ctx context.Context) error {
	defer func() { e.task.close() }()
	var lost error
	for signalled, inbox := ctx.Done(), e.inbox; ; {
		if e.phase == exiting {
			inbox = nil
		}
		select {
		case event := <-e.link.Events():
			e.handleAgentEvent(event)
		case lost = <-e.link.Lost():
			e.log.Error("the agent is lost", zap.Error(lost))
			e.stop(agentLost(lost), e.defaultTimeouts())
		case <-signalled:
			signalled = nil
			e.shutDown("The executor was sent a signal to stop.")
		case handle := <-inbox:
			handle()
		case <-e.timer.C:
			if err := e.onTimeout(); err != nil {
				return err
			}
		case err := <-e.flushed:
			return errors.Join(lost, err)
		}
	}
}

// post is how other goroutines reach the task: the loop will call handle. Once
// the task has ended, post drops handle and returns false.
func (e *executor) post(handle func()) bool {
	select {
	case e.inbox <- handle:
		return true
	case <-e.ended:
		return false
	}
}

// forward posts each value from a channel, until that is closed or the task ends.
func forward[T any](e *executor, values <-chan T, handle func(T)) {
	for {
		select {
		case value, ok := <-values:
			if !ok || !e.post(func() { handle(value) }) {
				return
			}
		case <-e.ended:
			return
		}
	}
}

func (e *executor) handleAgentEvent(event *api.Event) {
	switch event.Type {
	case api.Event_SUBSCRIBED:
		e.subscription, e.subscribed = *event.Subscribed, true
		switch {
		case e.phase == exiting:
			e.exit() // the agent gets its full time to acknowledge
		case e.phase == awaitingTask && len(e.killedEarly) == 0:
			e.timer.Reset(launchTimeout)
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
	switch id := kill.TaskID.Value; {
	case e.phase == awaitingTask:
		e.killedEarly[id] = true
		e.timer.Reset(killedLaunchTimeout)
	case e.task == nil || !e.task.job.has(id):
		e.log.Warn("ignoring a KILL for a task that is not running here", zap.String("task", id))
	case e.task.members != nil:
		m := e.task.member(id)
		e.stopMember(m, killed("Instructed to kill task."), graceOf(m.job, kill.KillPolicy))
	case e.phase != exiting:
		e.stop(killed("Instructed to kill task."), e.killTimeouts(kill.KillPolicy))
	}
}

func (e *executor) shutDown(message string) {
	if e.exitBy.IsZero() {
		e.exitBy = time.Now().Add(e.env.ShutdownGrace)
	}
	e.stop(killed(message), e.shutdownTimeouts())
}

// exit makes run return once every update is acknowledged, or the agent has had
// its time to do so. A further call starts that time again.
func (e *executor) exit() {
	wait := ackTimeout
	if !e.exitBy.IsZero() {
		// Better to exit than to be killed.
		wait = min(wait, time.Until(e.exitBy)*9/10)
		if e.inPlace != nil {
			wait = min(wait, mesosExitDelay)
		}
	}
	e.timer.Reset(wait)
	if e.phase != exiting {
		e.phase = exiting
		close(e.ended)
		go func() { e.flushed <- e.link.Flush(context.Background()) }() // ended by link.Close
	}
}

func (e *executor) onTimeout() error {
	switch {
	case e.phase == draining:
		e.stopRunner()
	case e.phase == stopping:
		e.forceKill()
	case e.exitBy.IsZero() && !e.link.Subscribed():
		// The agent is away. The link says when it has been away too long.
		e.timer.Reset(ackTimeout)
	case e.phase == exiting:
		return errors.New("the agent did not acknowledge the last update")
	default:
		e.log.Warn("no task came")
		e.giveUpWaiting()
	}
	return nil
}

// giveUpWaiting ends the executor, and the tasks whose KILL is all that it has had.
func (e *executor) giveUpWaiting() {
	var tasks []mesos.TaskInfo
	for _, id := range slices.Sorted(maps.Keys(e.killedEarly)) {
		tasks = append(tasks, mesos.TaskInfo{TaskID: mesos.TaskID{Value: id}})
	}
	if len(tasks) > 0 {
		e.refuse(killedDuringLaunch(), tasks...)
	}
	e.exit()
}
