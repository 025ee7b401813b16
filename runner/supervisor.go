package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// replyTimeout is how long after a stop's deadline, or after the order to finish, a
// runner process that has not answered is taken to be stuck, and replaced.
const replyTimeout = 5 * time.Second

// minRelayWait is the console's time to take the last output of a task that ends after its deadline.
const minRelayWait = 250 * time.Millisecond

// supervisor is the caller's side of a Runner: one goroutine that talks to the
// runner process, and keeps what a successor would need.
type supervisor struct {
	cfg Config
	// spec is kept only if a process has a readiness check, which then reads it.
	spec   *wire.Spec
	api    *Runner
	reaper *child.Reaper

	sandbox, work *dirfd.Dir
	place         journal.Place
	checkpoint    *os.File    // the runner's, and its successor's
	receipt       *os.File    // nil on a system that has none
	relay         *logs.Relay // nil if no process needs one
	stderrBytes   int64       // see wire.Spec

	process    *process
	deaths     []time.Time
	begun      bool          // a runner has been ready, so processes may have started
	roomPause  time.Duration // see awaitRoom
	reported   Stage
	outcome    wire.Outcome // from Ending on
	commandEnd CommandEnd   // from Ended on
	replyTimer *time.Timer

	orphans *async.Queue[child.Orphan]
	exits   []child.Orphan // sent to the runner, and not yet known to be recorded
	pipes   map[int64]order
	stop    *wire.Stop
	members []memberState
	finish  *wire.Outcome
	// These are by process.
	restarts map[int]openRestart
	verdicts map[string]checkpoint.Health // the newest
	probes   map[int]context.CancelFunc
	probing  sync.WaitGroup
	// backlogCause, if set, says why the checkpoint lacks steps that have been taken.
	backlogCause string
	// fatalCause, if set, says why no successor could carry on.
	fatalCause string
}

func newSupervisor(cfg Config, api *Runner) (_ *supervisor, err error) {
	s := &supervisor{cfg: cfg, api: api, orphans: async.NewQueue[child.Orphan](), pipes: map[int64]order{}, replyTimer: time.NewTimer(replyTimeout)}
	s.replyTimer.Stop()
	s.members = make([]memberState, len(cfg.Members))
	s.restarts, s.verdicts, s.probes = map[int]openRestart{}, map[string]checkpoint.Health{}, map[int]context.CancelFunc{}
	if s.reaper, err = child.Shared(); err != nil {
		return nil, err
	}
	// The caller's own children, such as health checks, must not seem to be the task's.
	_ = lineage.Current().Set(lineage.Executor)
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.openDirs(); err != nil {
		return nil, err
	}
	if s.receipt, err = child.NewReceipt(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	if info, err := os.Lstat(filepath.Join(cfg.Sandbox, "stderr")); err == nil {
		s.stderrBytes = info.Size()
	}
	spec := s.newSpec()
	if slices.ContainsFunc(spec.Processes, func(p wire.Process) bool { return p.Ready != nil }) {
		s.spec = &spec
	}
	if spec.Relayed() {
		if s.relay, err = logs.StartRelay(func(err error) { cfg.Log.Warn(err.Error()) }); err != nil {
			return nil, err
		}
	}
	if err := s.spawn(); err != nil {
		return nil, err
	}
	// Written while the runner process is starting up.
	err = cfg.beginRecords(s.place, s.checkpoint, s.process.PID)
	if err != nil {
		s.process.killAndWait()
		return nil, err
	}
	s.reaper.OnOrphan(s.orphans.Add)
	s.process.send(wire.Order{Begin: &wire.Begin{Spec: spec}})
	return s, nil
}

func (s *supervisor) openDirs() (err error) {
	if s.sandbox, err = dirfd.Open(s.cfg.Sandbox); err != nil {
		return err
	}
	if s.cfg.Layout == checkpoint.LayoutMesos {
		s.work, err = dirfd.Open(s.cfg.Sandbox)
	} else {
		s.work, err = s.sandbox.Sub(checkpoint.WorkDir)
	}
	if err != nil {
		return err
	}
	s.place = s.cfg.place(s.sandbox)
	s.checkpoint, err = s.place.Create()
	return err
}

func (s *supervisor) newSpec() wire.Spec {
	spec := s.cfg.spec()
	spec.StderrBytes = s.stderrBytes
	return spec
}

// restoreTask must not be called once the runner has been told to finish, and may have
// moved the file.
func (s *supervisor) restoreTask() {
	if err := s.cfg.storeTask(s.place); err != nil {
		s.cfg.Log.Warn("the task file is missing from the sandbox", zap.Error(err))
	}
}

func (s *supervisor) spawn() (err error) {
	files := []*os.File{s.work.File(), s.sandbox.File(), s.checkpoint, s.receipt}
	s.process, err = spawn(s.reaper, s.cfg.Enter, files, s.relay)
	return err
}

func (s *supervisor) close() {
	async.WithTimeout(replyTimeout, s.probing.Wait)
	s.reaper.OnOrphan(nil)
	for _, pipe := range s.pipes {
		pipe.File.Close()
	}
	if s.relay != nil {
		s.relay.Close()
	}
	s.receipt.Close()
	s.checkpoint.Close()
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
	for !s.serve() {
		if err := s.replace(s.process.killAndWait()); err != nil {
			s.abandon(err)
			return
		}
	}
	s.process.killAndWait()
	if !s.cfg.LeavesRest {
		s.reaper.KillOrphans(replyTimeout) // such as the daemon of a health check
	}
}

// serve talks to the runner process until it has finished the task, or died.
func (s *supervisor) serve() (finished bool) {
	defer s.endProbes()
	for {
		select {
		case n, alive := <-s.process.notices:
			if !alive || n.Body.Finished {
				return alive
			}
			s.handleNotice(n.Body, n.File)
		case <-s.orphans.Changed():
			s.forwardExits()
		case <-s.api.stops.Changed():
			s.takeVerdicts() // the one that led to the stop is recorded before it
			s.stopMembers()  // a member's own cause, if it was given first, must arrive first
			s.takeStops()
			s.sendStop()
		case <-s.api.memberStops.Changed():
			s.takeVerdicts()
			s.stopMembers()
		case <-s.api.restarts.Changed():
			s.takeRestarts()
		case <-s.api.verdicts.Changed():
			s.takeVerdicts()
		case <-s.restoreCalls():
			s.process.send(wire.Order{Restore: true})
			s.restoreTask()
		case outcome := <-s.finishCalls():
			s.restoreTask()
			s.finish = &outcome
			s.sendFinish()
		case <-s.replyTimer.C:
			s.cfg.Log.Warn("the runner is not answering")
			s.process.Kill()
		}
	}
}

// restoreCalls is the channel of calls to RestoreFiles, or nil once Finish will do that.
func (s *supervisor) restoreCalls() <-chan struct{} {
	if s.reported >= Ended {
		return nil
	}
	return s.api.restores
}

// finishCalls is the channel of calls to Finish, or nil while none can be answered.
func (s *supervisor) finishCalls() <-chan wire.Outcome {
	if s.reported < Ended || s.finish != nil {
		return nil
	}
	return s.api.finish
}

func (s *supervisor) handleNotice(n wire.Notice, file *os.File) {
	switch {
	case n.Ready:
		s.process.ready, s.begun, s.roomPause = true, true, 0
	case n.Started:
		s.reportStage(Started)
	case n.MemberEnded != nil:
		s.reportMemberEnd(*n.MemberEnded)
	case n.Ending != nil:
		s.outcome = *n.Ending
		s.reportStage(Ending)
	case n.Ended != nil:
		s.replyTimer.Stop()
		s.endProbes()
		s.outcome, s.commandEnd = *n.Ended, CommandEnd(n.Command)
		s.reportStage(Ended)
		s.sendFinish()
	case n.BeginProbe != nil:
		s.beginProbe(*n.BeginProbe)
	case n.EndProbe != nil:
		s.endProbe(n.EndProbe.Process)
	case n.Restarted != nil:
		s.answerRestart(*n.Restarted)
	case n.Pipe != nil && file == nil:
		s.fatalCause = "the executor had no descriptor to keep its output in"
	case n.Pipe != nil:
		s.pipes[n.Pipe.ID] = order{Body: wire.Order{Pipe: n.Pipe}, File: file}
	case n.NewCheckpoint && file == nil:
		s.fatalCause = "the executor had no descriptor to keep its checkpoint in"
	case n.NewCheckpoint:
		s.checkpoint.Close()
		s.checkpoint = file
	case n.PipeClosed != 0:
		s.pipes[n.PipeClosed].File.Close()
		delete(s.pipes, n.PipeClosed)
	case n.ExitsRecorded > 0:
		s.exits = s.exits[n.ExitsRecorded:]
	case n.Behind != "":
		s.cfg.Log.Warn("the checkpoint cannot be written; the task goes on, and its records wait in memory", zap.String("error", n.Behind))
		s.backlogCause = n.Behind
	case n.CaughtUp:
		s.cfg.Log.Info("the checkpoint is being written again")
		s.backlogCause = ""
	case n.Fatal != "":
		s.fatalCause = n.Fatal
	case n.Warning != "":
		s.cfg.Log.Warn("runner: " + n.Warning)
	}
	for _, reaped := range n.Reaped {
		s.reportCPU(reaped.Process, reaped.CPU)
	}
}

// reportStage reports every stage up to the given one that has not been reported.
func (s *supervisor) reportStage(stage Stage) {
	for s.reported < stage {
		s.reported++
		if s.reported == Ended && s.relay != nil {
			s.awaitRelay()
		}
		event := Event{Stage: s.reported, Command: s.commandEnd}
		if s.reported >= Ending {
			event.Outcome = Outcome(s.outcome)
		}
		s.api.events <- event
	}
}

// awaitRelay waits until the console has the last output, so that whoever learns of the
// task's end finds all of it.
func (s *supervisor) awaitRelay() {
	for flushed := s.relay.Flush(); ; {
		select {
		case <-flushed:
			return
		case <-s.api.stops.Changed():
			s.takeStops()
		case <-time.After(max(s.stop.OutputDeadline()-journal.Now(), minRelayWait)):
			s.cfg.Log.Warn(logs.ErrStalled.Error())
			return
		}
	}
}

func (s *supervisor) takeStops() {
	for _, stop := range s.api.stops.Take() {
		if s.stop != nil {
			stop = wire.Stop{Outcome: s.stop.Outcome, Asked: s.stop.Asked, Deadline: min(stop.Deadline, s.stop.Deadline)}
		}
		s.stop = &stop
	}
}

func (s *supervisor) sendStop() {
	if s.stop != nil && s.reported < Ended {
		s.process.send(wire.Order{Stop: s.stop})
		s.replyTimer.Reset(max(0, s.stop.Deadline-journal.Now()) + replyTimeout)
	}
}

func (s *supervisor) sendFinish() {
	if s.finish != nil {
		s.process.send(wire.Order{Finish: s.finish})
		s.replyTimer.Reset(replyTimeout)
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
