package runner

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
)

// More than maxDeaths runner processes dying within deathWindow fail the task.
const (
	maxDeaths   = 20
	deathWindow = time.Minute
)

// The bounds of the pause between attempts to start a runner that there is no room for.
const (
	minRoomPause = 100 * time.Millisecond
	maxRoomPause = 5 * time.Second
)

// replace starts a successor to a runner process that has died, and hands it
// all that the checkpoint does not hold. Its error completes "The runner ...".
func (s *supervisor) replace(death child.Code) error {
	if s.begun && s.process.starved(death) {
		s.cfg.Log.Warn("a new runner could not get its threads or its memory")
		return s.startSuccessor(errors.New("one " + death.String() + " as it started"))
	}
	s.deaths = append(s.deaths, time.Now())
	switch recent := len(s.deaths) - 1 - maxDeaths; {
	case recent >= 0 && time.Since(s.deaths[recent]) < deathWindow:
		return fmt.Errorf("keeps dying: %d times within a minute, and the last one %v", maxDeaths+1, death)
	case s.fatalCause != "":
		return fmt.Errorf("%v and cannot be replaced: %s", death, s.fatalCause)
	case s.backlogCause != "":
		return fmt.Errorf("%v while its checkpoint could not be written: %s", death, s.backlogCause)
	case !proctree.Visible() || s.receipt == nil:
		return fmt.Errorf("%v, and on this system its processes cannot be found again", death)
	}
	s.cfg.Log.Warn("the runner "+death.String()+"; starting its successor", zap.Int("deaths", len(s.deaths)))
	return s.startSuccessor(nil)
}

// startSuccessor waits for as long as the task leaves no room for a runner: its
// processes can go on without one. It waits first if there is a shortage already.
func (s *supervisor) startSuccessor(shortage error) error {
	for {
		if shortage != nil && !s.awaitRoom(shortage) {
			return fmt.Errorf("died, and the task left no room for another: %w", shortage)
		}
		if shortage = s.spawn(); shortage == nil {
			break
		} else if !child.Shortage(shortage) {
			return fmt.Errorf("died, and no other could be started: %w", shortage)
		}
	}

	for _, pipe := range s.pipes {
		s.process.outbox.Add(pipe)
	}
	s.resendRequests()
	s.resendMemberStops()
	s.sendStop()
	for _, exit := range s.exits {
		s.process.send(wire.Order{Exit: &exit})
	}
	begin := &wire.Begin{Spec: s.newSpec(), Predecessors: len(s.deaths), Executor: os.Getpid()}
	s.reaper.Orphans(func(living []proctree.Stat) {
		begin.Orphans = living
		s.forwardExits()
	})
	s.process.send(wire.Order{Begin: begin})
	return nil
}

// awaitRoom pauses, for twice as long each time until a runner is ready. It returns
// false at the deadline of a stop.
func (s *supervisor) awaitRoom(shortage error) bool {
	if s.roomPause == 0 {
		s.cfg.Log.Warn("waiting for room to start a runner; the task's processes go on", zap.Error(shortage))
	}
	s.roomPause = min(max(2*s.roomPause, minRoomPause), maxRoomPause)
	pause := s.roomPause
	if s.stop != nil {
		if pause = min(pause, s.stop.Deadline-journal.Now()); pause <= 0 {
			return false
		}
	}
	select {
	case <-time.After(pause):
	case <-s.api.stops.Changed():
		s.takeStops()
		// Their ends make room for a runner, which then runs the final processes.
		s.reaper.Orphans(func(living []proctree.Stat) {
			for _, stat := range living {
				stat.Signal(syscall.SIGTERM)
			}
		})
		s.roomPause = minRoomPause
	}
	return true
}

// abandon ends a task that has no runner any more. Final processes do not run.
func (s *supervisor) abandon(why error) {
	s.cfg.Log.Error("the runner " + why.Error())
	j, err := journal.Open(s.place, s.checkpoint, s.cfg.CheckpointBytes)
	if err == nil {
		for _, p := range j.State.Processes {
			if state := p.Last().State; state == checkpoint.RunForked || state == checkpoint.RunRunning {
				killGroupWithoutProc(p.Last().PID)
				j.Lost(p.Name)
			}
		}
	}
	s.reaper.KillOrphans(replyTimeout)

	if s.reported < Ending {
		s.outcome = wire.Outcome{State: checkpoint.TaskFailed, Cause: "Task failed. The runner " + why.Error() + ".", Reason: checkpoint.ReasonLost}
	}
	s.reportStage(Ended)
	if s.finish == nil {
		s.finish = new(<-s.api.finish)
		s.restoreTask()
	}
	if j != nil {
		err = errors.Join(err, j.Finish(*s.finish))
	}
	if err != nil {
		s.cfg.Log.Warn("the end of the task is not recorded", zap.Error(err))
	}
}

// killGroupWithoutProc kills a run's group on a system where KillOrphans cannot find it.
func killGroupWithoutProc(pid int) {
	if !proctree.Visible() && pid > 1 {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
}
