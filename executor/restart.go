package executor

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// maxSuspension keeps a restart that never completes from ending health checks for good.
const maxSuspension = 10 * time.Minute

// restart acts on "dewar restart". The health check waits meanwhile: under Aurora's
// defaults one failure of it would end the task.
func (e *executor) restart(process string) {
	t, log := e.task, e.log.With(zap.String("process", process))
	if e.phase != running {
		log.Warn("a restart is refused: the task is ending")
		return
	}
	if e.inPlace != nil && e.inPlace.Rootfs != "" {
		log.Warn("a restart is refused: the task's image can be entered only once")
		return
	}
	log.Info("restarting a process, for dewar restart")
	resume := t.health.suspend()
	t.hookWork.Go(func() {
		ctx, cancel := context.WithTimeout(t.ctx, maxSuspension)
		defer cancel()
		if err := t.runner.Restart(ctx, process); err != nil && t.ctx.Err() == nil {
			log.Warn("a process was not restarted", zap.Error(err))
		}
		e.post(resume)
	})
}
