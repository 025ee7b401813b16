package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner"
)

// taskState is the executor's one task. Only the loop changes it.
type taskState struct {
	job     *job
	members []*member // nil unless it is a group of several
	// ctx is cancelled when the task starts to stop. That ends prepare and the
	// hooks' goroutines, which preparer and hookWork wait for.
	ctx                context.Context
	cancel             context.CancelFunc
	preparer, hookWork sync.WaitGroup

	// earlyStops wait for the command to start, while postponesStops is set. Mesos's
	// executor reports TASK_RUNNING before it acts on anything.
	postponesStops bool
	earlyStops     []func()

	// These are set from the phase running on.
	env     *taskEnv
	runner  taskRunner
	monitor *monitor.Monitor
	hooks   []hook
	health  *healthHook      // one of the hooks, or nil
	overrun *monitor.Overrun // if the monitor has reported one

	// These are set from the phase draining on.
	cause       terminalStatus // the first reason to end
	deadlines   stopDeadlines
	cancelDrain context.CancelFunc
}

// taskRunner is a *runner.Runner. Tests that control the clock cannot use a process.
type taskRunner interface {
	Stop(outcome runner.Outcome, grace time.Duration)
	StopMember(member int, outcome runner.Outcome, grace time.Duration)
	Restart(ctx context.Context, process string) error
	RecordHealth(verdict checkpoint.Health)
	Finish(outcome runner.Outcome)
}

func newTaskState(j *job) *taskState {
	ctx, cancel := context.WithCancel(context.Background())
	return &taskState{job: j, members: newMembers(ctx, j), ctx: ctx, cancel: cancel, cancelDrain: func() {}}
}

// close waits for the clean-up of a task that has ended. Any of it can hang on a
// file system.
func (t *taskState) close() {
	if t == nil {
		return
	}
	async.WithTimeout(hungAfter, t.hookWork.Wait)
	// A cancelled prepare has a user lookup to kill, or a FIFO to remove.
	async.WithTimeout(time.Second, t.preparer.Wait)
	if t.env != nil {
		async.WithTimeout(time.Second, t.env.close)
	}
}

// refuse ends a task, or a group, that was never accepted. The sandbox is the first
// task's, so a later one leaves no records.
func (e *executor) refuse(why terminalStatus, tasks ...mesos.TaskInfo) {
	if e.phase == awaitingTask {
		e.cfg.OwnLog.Flush()
		e.recordUnstarted(e.refusedJob(tasks), why)
	}
	for _, info := range tasks {
		e.sendTerminal(info.TaskID.Value, why, nil)
	}
	if e.task == nil {
		e.exit()
	}
}

// refusal returns why the executor cannot take these tasks, or nil.
func (e *executor) refusal(tasks ...mesos.TaskInfo) *terminalStatus {
	switch {
	case e.task != nil && e.phase != exiting:
		return new(notAccepted("Task already running on this executor: " + e.task.job.id))
	case e.phase == exiting:
		return new(notAccepted("The executor is exiting. Launch the task again, or give each task an executor id of its own."))
	case slices.ContainsFunc(tasks, func(info mesos.TaskInfo) bool { return e.killedEarly[info.TaskID.Value] }):
		return new(killedDuringLaunch())
	}
	return nil
}

func (e *executor) launch(info *mesos.TaskInfo) {
	id := info.TaskID.Value
	if e.task != nil && e.task.job.has(id) {
		return // the agent has sent it twice
	}
	e.noteCheck(info)
	if why := e.refusal(*info); why != nil {
		e.refuse(*why, *info)
	} else if j, err := e.decodeJob(info); err != nil {
		e.refuse(invalid("Could not deserialize task. "+err.Error()).because(mesos.REASON_TASK_INVALID), *info)
	} else {
		e.accept(j)
	}
}

func (e *executor) decodeJob(info *mesos.TaskInfo) (*job, error) {
	if e.inPlace != nil {
		return e.inPlace.decodeJob(info, &e.subscription)
	}
	return decodeJob(info, &e.subscription, &e.cfg)
}

// accept begins the phase preparing.
func (e *executor) accept(j *job) {
	t := newTaskState(j)
	e.phase, e.task = preparing, t
	e.timer.Stop()
	if e.inPlace != nil {
		e.postponeStops()
	}
	for _, each := range j.tasks() {
		e.update(each.id, mesos.TASK_STARTING, "")
		if limit := each.info.MaxCompletionTime; limit != nil && limit.Nanoseconds > 0 {
			go forward(e, time.After(time.Duration(limit.Nanoseconds)), func(time.Time) { e.timeOut(each.id) })
		}
	}
	e.reportSandbox(j)
	// A directory service or a file system can hang, and a KILL must not wait for it.
	t.preparer.Go(func() {
		te := &taskEnv{}
		if failure := e.prepare(t.ctx, j, te); failure != nil {
			te.close()
			e.post(func() { e.end(*failure, nil) })
		} else if !e.post(func() { e.start(te) }) {
			te.close()
		}
	})
}

// timeOut ends a task that has run for its max_completion_time.
func (e *executor) timeOut(id string) {
	if m := e.task.member(id); m != nil {
		e.stopMember(m, outOfTime(), 0)
	} else if e.inPlace == nil || e.phase <= running { // under Mesos's executor a KILL lifts the limit
		e.stop(outOfTime(), stopTimeouts{})
	}
}

// start begins the phase running: it starts the monitor, and then the runner.
func (e *executor) start(te *taskEnv) {
	t := e.task
	t.env, t.monitor = te, monitor.Start(e.monitorConfig(t.job, te))
	cfg := e.runnerConfig(t.job, te)
	cfg.OOMCounter, cfg.OnReaped = t.monitor.OOMCounterPath(), t.monitor.Reaped
	if te.wrapped {
		// The kernel's peak for a process includes the program that it was before an exec.
		cfg.OnReaped = func(process int, user, system time.Duration, _ uint64) { t.monitor.Reaped(process, user, system, 0) }
	}
	if t.job.layout == checkpoint.LayoutMesos {
		te.home.watchRemovals()
	}
	r, err := runner.Start(cfg)
	if err != nil {
		e.log.Error("the task could not be started", zap.Error(err))
		t.monitor.Stop()
		e.end(initFailed(err), nil)
		return
	}
	e.phase, t.runner, t.hooks = running, r, e.newHooks()
	if t.job.layout == checkpoint.LayoutMesos {
		te.home.keep(func() {
			r.RestoreFiles()
			t.monitor.RestoreFiles()
			e.cfg.OwnLog.restore()
		}, func(err error) { e.log.Info("Dewar's directory cannot be put back", zap.Error(err)) })
	}
	go forward(e, r.Events(), e.handleRunnerEvent)
	go forward(e, t.monitor.Overrun(), e.handleOverrun)
	go forward(e, te.home.control.restartRequests, e.restart)
	go forward(e, te.home.control.killRequests, func(struct{}) {
		e.stop(killed("Instructed to kill task, by dewar kill."), e.killTimeouts(nil))
	})
}

func (e *executor) handleRunnerEvent(event runner.Event) {
	switch t := e.task; {
	case event.Stage == runner.Started && e.phase == running:
		// Under Aurora's health check, healthHook sends TASK_RUNNING.
		if t.members != nil {
			e.startMembers()
		} else if t.job.aurora == nil || t.health != nil && !t.job.hasAuroraCheck() {
			e.update(t.job.id, mesos.TASK_RUNNING, "")
		} else if !t.job.hasAuroraCheck() {
			e.update(t.job.id, mesos.TASK_RUNNING, health.Unchecked)
		}
		for _, h := range t.hooks {
			h.start(t.ctx, &t.hookWork)
		}
		e.resumeStops()
	case event.Stage == runner.MemberEnded:
		e.handleMemberEnd(t.members[event.Member], event.Outcome)
	case event.Stage == runner.Ending && e.phase == running:
		e.phase, t.cause = stopping, t.job.judgeExit(statusOf(event.Outcome))
		t.cancel()
	case event.Stage == runner.Ending && e.phase == draining:
		e.stopRunner()
	case event.Stage == runner.Ended:
		summary, overrun := t.monitor.Stop()
		why := t.finalStatus(summary, overrun)
		if !async.WithTimeout(hungAfter, func() {
			t.env.home.close()
			e.cfg.OwnLog.restore()
			t.runner.Finish(why.outcome())
		}) {
			e.log.Warn("the end of the task is not recorded yet: its sandbox does not answer")
		}
		if e.inPlace != nil {
			why = e.endAsMesosWould(why, summary, event.Command)
		}
		e.end(why, summary)
	}
}

func (e *executor) handleOverrun(overrun monitor.Overrun) {
	if e.task.overrun == nil {
		e.task.overrun = &overrun
	}
	// A task that is already stopping is left to its final processes.
	if e.phase == running {
		e.stop(diskExceeded(overrun), e.defaultTimeouts())
	}
}

// end sends the task's terminal update, and begins the phase exiting.
func (e *executor) end(why terminalStatus, summary *usage.Summary) {
	e.task.cancel()
	e.cfg.OwnLog.Flush()
	if e.task.runner == nil {
		e.recordUnstarted(e.task.job, why)
	}
	e.reportExit(e.task.job, why)
	if e.task.members != nil {
		e.endMembers(why)
	} else {
		e.sendTerminal(e.task.job.id, why, summary)
	}
	e.exit()
}
