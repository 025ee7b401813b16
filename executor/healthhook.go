package executor

import (
	"context"
	"sync"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/health"
)

// healthHook runs the task's health check, and acts on its verdicts. Only the loop uses it.
type healthHook struct {
	e    *executor
	ctx  context.Context // nil until start
	work *sync.WaitGroup

	cancel      context.CancelFunc // nil unless the check is running
	suspensions int
	sentRunning bool
}

func (h *healthHook) start(ctx context.Context, work *sync.WaitGroup) {
	h.ctx, h.work = ctx, work
	h.run()
}

func (h *healthHook) stop(context.Context) {}

func (h *healthHook) run() {
	if h.ctx == nil || h.ctx.Err() != nil || h.suspensions > 0 {
		return
	}
	ctx, cancel := context.WithCancel(h.ctx)
	cfg := *h.e.task.env.health
	h.cancel = cancel
	h.work.Go(func() {
		health.Run(ctx, cfg, func(verdict health.Verdict) {
			h.e.post(func() {
				// A task that is stopping or restarting is expected to fail its check.
				if ctx.Err() == nil {
					h.handle(verdict)
				}
			})
		})
	})
}

// suspend ends the check until resume is called. It then begins as it did at the launch,
// with its delay and its grace period. h may be nil.
func (h *healthHook) suspend() (resume func()) {
	if h == nil {
		return func() {}
	}
	if h.suspensions++; h.cancel != nil {
		h.cancel()
	}
	return func() {
		h.suspensions--
		h.run()
	}
}

// handle follows Thermos for Aurora's checks, and Mesos's own executors for the others.
func (h *healthHook) handle(verdict health.Verdict) {
	e, j := h.e, h.e.task.job
	e.recordHealth("", verdict)
	switch {
	case verdict.Kind == health.Fatal && j.hasAuroraCheck():
		e.stop(failed(checkpoint.ReasonHealth, verdict.Message), e.killTimeouts(nil))
	case verdict.Kind == health.Fatal:
		e.reportHealth(j.id, false, verdict.Message)
		e.stop(killedUnhealthy(verdict.Message), e.killTimeouts(nil))
	case !j.hasAuroraCheck():
		e.reportHealth(j.id, verdict.Kind == health.Healthy, verdict.Message)
	case verdict.Kind == health.Failure:
		e.log.Warn("a health check failed", zap.String("reason", verdict.Message))
	case !h.sentRunning:
		h.sentRunning = true
		e.update(j.id, mesos.TASK_RUNNING, verdict.Message)
	}
}

// recordHealth puts a verdict in the checkpoint. process is a member's, or else empty.
func (e *executor) recordHealth(process string, verdict health.Verdict) {
	e.task.runner.RecordHealth(checkpoint.Health{
		Process: process, Healthy: verdict.Kind == health.Healthy, Time: time.Now(), Failures: verdict.Failures, Message: verdict.Message,
	})
}
