package executor

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/announce"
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
		e.task.health = &healthHook{e: e}
		hooks = append(hooks, e.task.health)
	}
	if info := e.task.job.info; info.Check != nil {
		hooks = append(hooks, &backgroundHook{run: func(ctx context.Context) { e.runCheck(ctx, info, te) }})
	}
	if e.cfg.UsageReportInterval > 0 {
		hooks = append(hooks, &backgroundHook{run: e.reportUsage})
	}
	if te.announcement != nil {
		hooks = append(hooks, &backgroundHook{run: e.announce, delaysSignal: true})
	}
	if te.lifecycle != nil {
		hooks = append(hooks, lifecycleHook{*te.lifecycle})
	}
	return hooks
}

// backgroundHook calls run on a goroutine of its own.
type backgroundHook struct {
	run          func(context.Context)
	delaysSignal bool          // stop waits for run to return
	done         chan struct{} // nil unless started
}

func (h *backgroundHook) start(ctx context.Context, work *sync.WaitGroup) {
	h.done = make(chan struct{})
	work.Go(func() {
		defer close(h.done)
		h.run(ctx)
	})
}

func (h *backgroundHook) stop(ctx context.Context) {
	if h.delaysSignal && h.done != nil {
		select {
		case <-h.done:
		case <-ctx.Done():
		}
	}
}

// lifecycleHook asks the task over HTTP to stop.
type lifecycleHook struct{ cfg lifecycle.Config }

func (lifecycleHook) start(context.Context, *sync.WaitGroup) {}
func (h lifecycleHook) stop(ctx context.Context)             { lifecycle.Run(ctx, h.cfg) }

// announce keeps the task in its ServerSet, and has removed it when it returns.
func (e *executor) announce(ctx context.Context) {
	if err := announce.Run(ctx, *e.task.env.announcement); err != nil {
		e.post(func() { e.stop(failed(checkpoint.ReasonTimeout, err.Error()), e.killTimeouts(nil)) })
	}
}

// reportUsage sends the newest sample to the scheduler, as a framework message.
func (e *executor) reportUsage(ctx context.Context) {
	for t, tick := e.task, time.Tick(e.cfg.UsageReportInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if sample := t.monitor.Latest(); sample != nil {
			data, err := json.Marshal(usagefmt.Report{Type: usagefmt.ReportType, TaskID: t.job.id, Sample: sample})
			if err != nil {
				e.log.Warn("usage reports have stopped", zap.Error(err))
				return
			}
			e.link.Message(data)
		}
	}
}
