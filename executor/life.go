package executor

import (
	"context"
	"fmt"
	"sync"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/runner"
)

// life is the state of the executor's one task. A channel is nil until its
// sender exists, and again once the task is over.
type life struct {
	job     *job
	site    *site
	runner  *runner.Runner
	monitor *monitor.Monitor
	senders

	// serving ends when the task begins to, and with it the set-up, the health
	// check, the announcement and the usage reports. services waits for the last three.
	serving     context.Context
	stopServing context.CancelFunc
	services    sync.WaitGroup
	setUp       chan struct{} // closed when the set-up has returned
	withdrawn   chan struct{} // if the task is announced, closed when it no longer is

	running bool    // TASK_RUNNING has been sent
	cause   *ending // the first reason to end
	stop    *stopping
	overrun *monitor.Overrun
	over    bool // the terminal update has been sent
}

type senders struct {
	prepared     chan prepared
	progress     <-chan runner.Event
	verdicts     chan health.Verdict
	overruns     <-chan monitor.Overrun
	unannounced  chan error
	killRequests <-chan struct{}
	outOfTime    <-chan time.Time
	overdue      <-chan time.Time // a stop has not ended the task
	warned       chan struct{}    // the task has been told in its own terms: see stop
}

func (t *life) close() {
	if t.job == nil {
		return
	}
	t.stopServing()
	t.services.Wait()
	// A set-up that was cut short has a look-up to kill, or a FIFO to remove.
	select {
	case <-t.setUp:
	case <-time.After(time.Second):
	}
	if t.site != nil {
		async.WithTimeout(time.Second, t.site.close)
	}
}

func (e *executor) launchGroup(tasks []mesos.TaskInfo) {
	if len(tasks) == 1 {
		e.launch(&tasks[0])
		return
	}
	why := failed(fmt.Sprintf("Dewar runs one task an executor, and this group has %d. Make them the processes of one task.", len(tasks)))
	for _, info := range tasks {
		e.refuse(info.TaskID.Value, why.because(mesos.REASON_TASK_GROUP_INVALID))
	}
}

// refuse ends a task that was never accepted.
func (e *executor) refuse(id string, why ending) {
	e.conclude(id, why, nil)
	if e.task.job == nil {
		e.leave()
	}
}

func (e *executor) launch(info *mesos.TaskInfo) {
	t, id := &e.task, info.TaskID.Value
	switch {
	case t.job != nil && t.job.id == id:
		return
	case t.job != nil:
		e.refuse(id, ending{state: mesos.TASK_LOST, message: "Task already running on this executor: " + t.job.id})
		return
	case e.flushed != nil:
		e.refuse(id, ending{state: mesos.TASK_LOST, message: "The executor is exiting. Give each task an executor id of its own."})
		return
	case e.killedEarly[id]:
		e.refuse(id, killedDuringLaunch())
		return
	}
	job, err := decodeJob(info, &e.subscription, e.log)
	if err != nil {
		e.refuse(id, failed("Could not deserialize task. "+err.Error()).because(mesos.REASON_TASK_INVALID))
		return
	}
	e.patience.Stop()
	t.job = job
	t.serving, t.stopServing = context.WithCancel(context.Background())
	e.update(id, mesos.TASK_STARTING, "")
	if limit := info.MaxCompletionTime; limit != nil {
		t.outOfTime = time.After(time.Duration(limit.Nanoseconds))
	}
	// A directory service or a file system can hang, and a KILL must not wait for it.
	t.prepared, t.setUp = make(chan prepared), make(chan struct{})
	go e.setUp(t.serving, job, t.prepared, t.setUp)
}

// setUp hands over a job's site, or closes it if the task has ended meanwhile.
func (e *executor) setUp(ctx context.Context, j *job, results chan<- prepared, done chan<- struct{}) {
	defer close(done)
	result := e.prepare(ctx, j)
	select {
	case results <- result:
	case <-ctx.Done():
		if result.site != nil {
			result.site.close()
		}
	}
}

// start starts the monitor, and then the task.
func (e *executor) start(result prepared) {
	t := &e.task
	if result.failure != nil {
		e.end(*result.failure, nil)
		return
	}
	t.site = result.site
	t.monitor = monitor.Start(e.monitorConfig(t.job, t.site))
	cfg := e.runnerConfig(t.job, t.site)
	cfg.OOMCounter, cfg.OnReaped = t.monitor.OOMCounterPath(), t.monitor.Reaped
	var err error
	if t.runner, err = runner.Start(cfg); err != nil {
		t.monitor.Stop()
		e.end(initFailed(err), nil)
		return
	}
	t.progress, t.overruns, t.killRequests = t.runner.Events(), t.monitor.Overrun(), t.site.control.requests
}

func (e *executor) follow(event runner.Event) {
	t := &e.task
	switch event.Stage {
	case runner.Started:
		e.serve()
	case runner.Ending:
		// From here on a failing health check means nothing.
		t.stopServing()
		if t.cause == nil {
			t.cause = new(endingOf(event.Outcome))
		}
		if t.stop != nil {
			t.stop.cutShort()
		}
	case runner.Ended:
		summary, overrun := t.monitor.Stop()
		why := e.verdict(summary, overrun)
		site, ended := t.site, t.runner
		if !async.WithTimeout(hungAfter, func() {
			site.control.close()
			ended.Finish(why.outcome())
		}) {
			e.log.Warn("the end of the task is not recorded yet: its sandbox does not answer")
		}
		e.end(why, summary)
	}
}

// serve starts what goes on beside a running task.
func (e *executor) serve() {
	t := &e.task
	if t.cause != nil {
		return
	}
	switch {
	case t.job.aurora == nil:
		e.reportRunning("")
	case t.job.aurora.HealthCheck == nil:
		e.reportRunning(health.Unchecked)
	}
	ctx := t.serving
	if check := t.site.health; check != nil {
		verdicts := make(chan health.Verdict)
		t.verdicts = verdicts
		t.services.Go(func() {
			health.Run(ctx, *check, func(verdict health.Verdict) {
				select {
				case verdicts <- verdict:
				case <-ctx.Done():
				}
			})
		})
	}
	if member := t.site.announcement; member != nil {
		unannounced, withdrawn := make(chan error, 1), make(chan struct{})
		t.unannounced, t.withdrawn = unannounced, withdrawn
		t.services.Go(func() {
			defer close(withdrawn)
			if err := announce.Run(ctx, *member); err != nil {
				unannounced <- err
			}
		})
	}
	if e.cfg.UsageReportInterval > 0 {
		t.services.Go(func() { e.reportUsage(ctx, t.job.id, t.monitor) })
	}
}

func (e *executor) reportRunning(message string) {
	e.task.running = true
	e.update(e.task.job.id, mesos.TASK_RUNNING, message)
}

// judge acts on news of the task's health, as Thermos does for Aurora's checks
// and Mesos's own executors do for theirs.
func (e *executor) judge(verdict health.Verdict) {
	t := &e.task
	if t.cause != nil {
		return
	}
	byAurora := t.job.aurora != nil && t.job.aurora.HealthCheck != nil
	switch {
	case verdict.Kind == health.Fatal && byAurora:
		e.stop(failed(verdict.Message), e.killTerms(nil))
	case verdict.Kind == health.Fatal:
		e.reportHealth(t.job.id, false, verdict.Message)
		why := killed(verdict.Message)
		why.unhealthy = true
		e.stop(why, e.killTerms(nil))
	case !byAurora:
		e.reportHealth(t.job.id, verdict.Kind == health.Healthy, verdict.Message)
	case verdict.Kind == health.Failure:
		e.log.Warn("a health check failed", zap.String("reason", verdict.Message))
	case !t.running:
		e.reportRunning(verdict.Message)
	}
}

func (e *executor) exceed(overrun monitor.Overrun) {
	t := &e.task
	t.overrun, t.overruns = &overrun, nil
	// A task that is already ending is left to its finalizers.
	if t.cause == nil {
		e.stop(diskExceeded(overrun), e.ownTerms())
	}
}

// endingOf is the scheduler's view of the way that a task ended by itself.
func endingOf(outcome runner.Outcome) ending {
	switch outcome.State {
	case checkpoint.TaskSuccess:
		return ending{state: mesos.TASK_FINISHED, message: outcome.Cause}
	case checkpoint.TaskKilled:
		return killed(outcome.Cause)
	}
	return failed(outcome.Cause)
}
