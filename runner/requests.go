package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
	"github.com/dewar/dewar/runner/task"
)

// Restart stops a process's run, if it has one, and starts another at once. No failure is
// counted. It returns when the new run has started, and has passed or failed any readiness
// check. A process is refused if it has not started, is a member, or has finished and has no
// readiness check: with one, it may have left its server in the background.
func (r *Runner) Restart(ctx context.Context, process string) error {
	request := restartRequest{process, make(chan error, 1)}
	r.restarts.Add(request)
	select {
	case err := <-request.reply:
		return err
	case <-r.done:
		return errors.New("the task has ended")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// RecordHealth adds a verdict of the caller's health check to the checkpoint. It does not wait.
func (r *Runner) RecordHealth(verdict checkpoint.Health) {
	verdict.Message = fmt.Sprintf("%.1000s", verdict.Message)
	r.verdicts.Add(verdict)
}

type restartRequest struct {
	process string
	reply   chan error
}

// openRestart is a restart that the runner process has not answered.
type openRestart struct {
	order   wire.Restart
	replies []chan error
}

func (s *supervisor) takeRestarts() {
	for _, request := range s.api.restarts.Take() {
		process := slices.IndexFunc(s.cfg.Task.Processes, func(p task.Process) bool { return p.Name == request.process })
		if process < 0 {
			request.reply <- errors.New("the task has no such process")
			continue
		}
		open := openRestart{wire.Restart{Process: process, Asked: journal.Now()}, append(s.restarts[process].replies, request.reply)}
		s.restarts[process] = open
		s.process.send(wire.Order{Restart: &open.order})
	}
}

func (s *supervisor) answerRestart(answer wire.Restart) {
	open := s.restarts[answer.Process]
	if open.order.Asked != answer.Asked {
		return // there has been another request since
	}
	var err error
	if answer.Refusal != "" {
		err = errors.New(answer.Refusal)
	}
	for _, reply := range open.replies {
		reply <- err
	}
	delete(s.restarts, answer.Process)
}

func (s *supervisor) takeVerdicts() {
	for _, verdict := range s.api.verdicts.Take() {
		s.verdicts[verdict.Process] = verdict
		s.process.send(wire.Order{Health: &verdict})
	}
}

// resendRequests gives a successor what its predecessor may not have recorded.
func (s *supervisor) resendRequests() {
	for _, open := range s.restarts {
		s.process.send(wire.Order{Restart: &open.order})
	}
	for _, verdict := range s.verdicts {
		s.process.send(wire.Order{Health: &verdict})
	}
}
