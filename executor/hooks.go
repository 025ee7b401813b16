package executor

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/executor/internal/lifecycle"
	"github.com/dewar/dewar/internal/text/usagefmt"
)

// hook is work that goes on beside a running task.
type hook interface {
	// start is called by the loop once the first processes run, unless the task is
	// already stopping. Its goroutines join work, and end when ctx is cancelled.
	start(ctx context.Context, work *sync.WaitGroup)
	// stop is called in the phase draining, off the loop, after start's ctx is
	// cancelled. It returns when the task may be signalled, or when ctx ends.
	stop(ctx context.Context)
}

// newHooks returns the task's hooks, in the order in which they are stopped.
func (e *executor) newHooks() (hooks []hook) {
	te := e.task.env
	if te.health != nil {
		hooks = append(hooks, &healthHook{e: e})
	}
	if te.announcement != nil {
		hooks = append(hooks, &announceHook{e: e})
	}
	if te.lifecycle != nil {
		hooks = append(hooks, lifecycleHook{*te.lifecycle})
	}
	if e.cfg.UsageReportInterval > 0 {
		hooks = append(hooks, usageHook{e})
	}
	return hooks
}

// healthHook runs the health check.
type healthHook struct {
	e           *executor
	sentRunning bool
}

func (h *healthHook) start(ctx context.Context, work *sync.WaitGroup) {
	work.Go(func() {
		health.Run(ctx, *h.e.task.env.health, func(v health.Verdict) { h.e.post(func() { h.handle(v) }) })
	})
}

func (*healthHook) stop(context.Context) {}

// handle follows Thermos for Aurora's checks, and Mesos's own executors for theirs.
func (h *healthHook) handle(verdict health.Verdict) {
	switch e, j := h.e, h.e.task.job; {
	case e.phase != running: // a task that is stopping is expected to fail its check
	case verdict.Kind == health.Fatal && j.hasAuroraCheck():
		e.stop(failed(verdict.Message), e.killTimeouts(nil))
	case verdict.Kind == health.Fatal:
		e.reportHealth(j.id, false, verdict.Message)
		e.stop(terminalStatus{state: mesos.TASK_KILLED, message: verdict.Message, unhealthy: true}, e.killTimeouts(nil))
	case !j.hasAuroraCheck():
		e.reportHealth(j.id, verdict.Kind == health.Healthy, verdict.Message)
	case verdict.Kind == health.Failure:
		e.log.Warn("a health check failed", zap.String("reason", verdict.Message))
	case !h.sentRunning:
		h.sentRunning = true
		e.update(j.id, mesos.TASK_RUNNING, verdict.Message)
	}
}

// announceHook keeps the task in its ServerSet, and takes it out before it is stopped.
type announceHook struct {
	e         *executor
	withdrawn chan struct{} // nil unless started
}

func (h *announceHook) start(ctx context.Context, work *sync.WaitGroup) {
	h.withdrawn = make(chan struct{})
	work.Go(func() {
		defer close(h.withdrawn)
		if err := announce.Run(ctx, *h.e.task.env.announcement); err != nil {
			h.e.post(func() { h.e.stop(failed(err.Error()), h.e.killTimeouts(nil)) })
		}
	})
}

func (h *announceHook) stop(ctx context.Context) {
	if h.withdrawn != nil {
		select {
		case <-h.withdrawn:
		case <-ctx.Done():
		}
	}
}

// lifecycleHook asks the task over HTTP to stop.
type lifecycleHook struct{ cfg lifecycle.Config }

func (lifecycleHook) start(context.Context, *sync.WaitGroup) {}
func (h lifecycleHook) stop(ctx context.Context)             { lifecycle.Run(ctx, h.cfg) }

// usageHook sends the newest sample to the scheduler, as a framework message.
type usageHook struct{ e *executor }

func (h usageHook) start(ctx context.Context, work *sync.WaitGroup) { work.Go(func() { h.run(ctx) }) }
func (usageHook) stop(context.Context)                              {}

func (h usageHook) run(ctx context.Context) {
	for t, tick := h.e.task, time.Tick(h.e.cfg.UsageReportInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if sample := t.monitor.Latest(); sample != nil {
			data, err := json.Marshal(usagefmt.Report{Type: usagefmt.ReportType, TaskID: t.job.id, Sample: sample})
			if err != nil {
				h.e.log.Warn("usage reports have stopped", zap.Error(err))
				return
			}
			h.e.link.Message(data)
		}
	}
}
