package runner

import (
	"encoding/json"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
)

// overdue is how long after a stop's deadline, or after the order to finish, a
// runner process that has not answered is taken to be stuck, and replaced.
const overdue = 5 * time.Second

// supervisor is the caller's side of a Runner: one goroutine that talks to the
// runner process, and keeps what a successor would need.
type supervisor struct {
	cfg    Config
	api    *Runner
	reaper *child.Reaper

	sandbox, work *dirfd.Dir
	place         *journal.Place

	process *process
	deaths  []time.Time
	reached Stage
	outcome wire.Outcome // from Ending on
	stuck   *time.Timer

	orphans *async.Queue[child.Orphan]
	exits   []child.Orphan // sent to the runner, and not yet known to be recorded
	pipes   map[int64]order
	stop    *wire.Stop
	finish  *wire.Outcome
	// behind, if set, says why the checkpoint lacks steps that have been taken.
	behind string
	// hopeless, if set, says why no successor could carry on.
	hopeless string
}

func newSupervisor(cfg Config, api *Runner) (_ *supervisor, err error) {
	s := &supervisor{cfg: cfg, api: api, orphans: async.NewQueue[child.Orphan](), pipes: map[int64]order{}, stuck: time.NewTimer(overdue)}
	s.stuck.Stop()
	if s.reaper, err = child.Shared(); err != nil {
		return nil, err
	}
	// A caller that is itself a task of Dewar's has a mark. Its own children,
	// such as health checks, must not seem to be this task's.
	_ = lineage.Current().Set(0)
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.openDirs(); err != nil {
		return nil, err
	}
	if err := s.spawn(); err != nil {
		return nil, err
	}
	// Written while the runner process is starting up.
	taskJSON, err := json.Marshal(cfg.Task)
	if err == nil {
		err = s.place.Begin(cfg.header(), taskJSON, s.process.PID)
	}
	if err != nil {
		s.process.bury()
		return nil, err
	}
	s.reaper.OnOrphan(s.orphans.Add)
	s.process.send(wire.Order{Begin: &wire.Begin{Spec: cfg.spec()}})
	return s, nil
}

func (s *supervisor) openDirs() (err error) {
	if s.sandbox, err = dirfd.Open(s.cfg.Sandbox); err != nil {
		return err
	}
	if s.work, err = s.sandbox.Sub(checkpoint.WorkDir); err != nil {
		return err
	}
	s.place, err = journal.NewPlace(s.sandbox, s.cfg.TaskID)
	return err
}

func (s *supervisor) spawn() (err error) {
	dirs := s.place.Files()
	s.process, err = spawn(s.reaper, s.cfg.Enter, append([]*os.File{s.work.File(), s.sandbox.File()}, dirs[:]...))
	return err
}

func (s *supervisor) close() {
	s.reaper.OnOrphan(nil)
	for _, pipe := range s.pipes {
		pipe.file.Close()
	}
	if s.place != nil {
		s.place.Close()
	}
	for _, dir := range []*dirfd.Dir{s.work, s.sandbox} {
		if dir != nil {
			dir.Close()
		}
	}
	close(s.api.events)
	close(s.api.done)
}

func (s *supervisor) run() {
	defer s.close()
	for !s.attend() {
		if err := s.replace(s.process.bury()); err != nil {
			s.abandon(err)
			return
		}
	}
	// What the task hid from the runner, by dropping its mark, ends here.
	s.process.bury()
	s.reaper.KillOrphans(overdue)
}

// attend serves the runner process until it has finished the task, or died.
func (s *supervisor) attend() (finished bool) {
	for {
		select {
		case n, alive := <-s.process.notices:
			if !alive || n.Finished {
				return alive
			}
			s.heed(n)
		case <-s.orphans.Changed():
			s.forwardExits()
		case <-s.api.stops.Changed():
			for _, stop := range s.api.stops.Take() {
				s.requestStop(stop)
			}
		case outcome := <-s.finishes():
			s.finish = &outcome
			s.orderFinish()
		case <-s.stuck.C:
			s.cfg.Log.Warn("the runner is not answering")
			s.process.Kill()
		}
	}
}

// finishes is the channel of calls to Finish, once one can be answered.
func (s *supervisor) finishes() <-chan wire.Outcome {
	if s.reached < Ended || s.finish != nil {
		return nil
	}
	return s.api.finish
}

func (s *supervisor) heed(n notice) {
	switch {
	case n.Started:
		s.reach(Started)
	case n.Ending != nil:
		s.outcome = *n.Ending
		s.reach(Ending)
	case n.Ended != nil:
		s.stuck.Stop()
		s.outcome = *n.Ended
		s.reach(Ended)
		s.orderFinish()
	case n.Pipe != nil && n.file == nil:
		s.hopeless = "the executor had no descriptor to keep its output in"
	case n.Pipe != nil:
		s.pipes[n.Pipe.ID] = order{wire.Order{Pipe: n.Pipe}, n.file}
	case n.PipeClosed != 0:
		s.pipes[n.PipeClosed].file.Close()
		delete(s.pipes, n.PipeClosed)
	case n.ExitsRecorded > 0:
		s.exits = s.exits[n.ExitsRecorded:]
	case n.Behind != "":
		s.cfg.Log.Warn("the checkpoint cannot be written; the task goes on, and its records wait in memory", zap.String("error", n.Behind))
		s.behind = n.Behind
	case n.CaughtUp:
		s.cfg.Log.Info("the checkpoint is being written again")
		s.behind = ""
	case n.Fatal != "":
		s.hopeless = n.Fatal
	case n.Warning != "":
		s.cfg.Log.Warn("runner: " + n.Warning)
	}
	for _, reaped := range n.Reaped {
		s.reportCPU(reaped.Process, reaped.CPU)
	}
}

// reach reports every stage up to the given one that has not been reported.
func (s *supervisor) reach(stage Stage) {
	for s.reached < stage {
		s.reached++
		event := Event{Stage: s.reached}
		if s.reached >= Ending {
			event.Outcome = Outcome(s.outcome)
		}
		s.api.events <- event
	}
}

func (s *supervisor) requestStop(stop wire.Stop) {
	if s.stop != nil {
		stop = wire.Stop{Outcome: s.stop.Outcome, Asked: s.stop.Asked, Deadline: min(stop.Deadline, s.stop.Deadline)}
	}
	s.stop = &stop
	s.orderStop()
}

func (s *supervisor) orderStop() {
	if s.stop != nil && s.reached < Ended {
		s.process.send(wire.Order{Stop: s.stop})
		s.stuck.Reset(max(0, s.stop.Deadline-journal.Now()) + overdue)
	}
}

func (s *supervisor) orderFinish() {
	if s.finish != nil {
		s.process.send(wire.Order{Finish: s.finish})
		s.stuck.Reset(overdue)
	}
}

// forwardExits passes on the ends of processes that a dead runner left behind.
func (s *supervisor) forwardExits() {
	for _, orphan := range s.orphans.Take() {
		if orphan.Stat.Mark != 0 {
			s.reportCPU(orphan.Stat.Mark.Process(), orphan.CPU)
		}
		s.exits = append(s.exits, orphan)
		s.process.send(wire.Order{Exit: &orphan})
	}
}

func (s *supervisor) reportCPU(process int, cpu child.CPU) {
	// A task can set its own mark to anything.
	if s.cfg.OnReaped != nil && process < len(s.cfg.Task.Processes) {
		s.cfg.OnReaped(process, cpu.User, cpu.System, cpu.PeakBytes)
	}
}
