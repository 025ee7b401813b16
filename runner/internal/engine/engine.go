// Package engine is the runner process: it starts, reaps and stops a task's
// processes. One goroutine owns all of its state.
//
// It may be killed at any moment. Whatever a successor needs is therefore in
// the checkpoint or with the executor before it is acted on: see recover.go.
package engine

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/sys/threads"
	"github.com/dewar/dewar/runner/internal/crash"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/planner"
	"github.com/dewar/dewar/runner/internal/wire"
)

type engine struct {
	conn     *wire.Conn[wire.Notice, wire.Order]
	orders   chan wire.Message[wire.Order] // closed when the executor has gone, then set to nil
	spec     wire.Spec
	sandbox  *dirfd.Dir
	work     *dirfd.Dir
	journal  *journal.Journal
	logs     *logs.Store
	relay    *logs.Relay // nil unless it has been taken over from a dead executor
	marks    lineage.Scheme
	launcher *child.Launcher
	oom      oomCounter

	plan      *planner.Plan // the ordinary processes', then the final ones'
	running   map[int]*run  // by pid
	delayed   []delayedStart
	leftovers []*leftoverGroup
	// These are by process. draining holds the runs whose top process has gone, and whose
	// other processes have until a deadline. restarts holds the times of the requests.
	draining map[int]*run
	probes   map[int]*wire.Probe
	restarts map[int]time.Duration
	// supervised is set if a run may have to be stopped by itself.
	supervised bool

	pumps   map[int64]*logs.Pump
	drained chan int64 // the IDs of pumps that have ended
	// unflushed holds, by process, the runs that have ended and whose output waits for the console.
	unflushed map[int]*run
	stop      *wire.Stop
	members   []member      // by process; nil unless the task is a group
	killAt    time.Duration // set by killRemaining, the last stage
	newRuns   idleSince     // see awaitNewRuns
	// terminated holds the start times of the orphans that have been asked to stop, by pid.
	terminated map[int]uint64

	// inheritance holds, by pid, the processes that dead runners are known to have left to the
	// executor, whose pid is executorPID. A first runner has neither.
	inheritance map[int]proctree.Stat
	executorPID int
	nextWalk    time.Duration // see pollAdopted

	wake time.Duration // when advance must next be called, if there is no event
}

// Run does the runner's work, on the descriptors that the executor gave it.
func Run() error {
	conn, err := wire.New[wire.Notice, wire.Order](os.NewFile(wire.SocketFD, "descriptor 3"))
	if err != nil {
		return fmt.Errorf("only an executor can start the runner: %w", err)
	}
	// Started as /proc/self/exe, it would be "exe" in top. Only Linux has this file.
	_ = os.WriteFile("/proc/self/comm", []byte("dewar"), 0)
	e := &engine{
		conn:    conn,
		orders:  make(chan wire.Message[wire.Order], 16),
		marks:   lineage.Current(),
		running: map[int]*run{},
		pumps:   map[int64]*logs.Pump{},
		drained: make(chan int64, 16),

		unflushed:  map[int]*run{},
		draining:   map[int]*run{},
		probes:     map[int]*wire.Probe{},
		restarts:   map[int]time.Duration{},
		terminated: map[int]uint64{},

		inheritance: map[int]proctree.Stat{},
	}
	go conn.Receive(e.orders)
	if err := e.run(); err != nil {
		e.notify(wire.Notice{Fatal: err.Error()})
		return err
	}
	return nil
}

func (e *engine) run() error {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	// Otherwise Go would end the process when the console has lost its reader.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := child.Adopt(); err != nil {
		return err
	}
	threads.Reserve(loopThreads)
	begin, earlier, ok := e.awaitBegin()
	if !ok {
		return nil // the executor left before there was a task
	}
	if more := outputThreads(&begin.Spec); more > 0 {
		threads.Reserve(loopThreads + more)
	}
	e.notify(wire.Notice{Ready: true})
	if err := e.open(begin); err != nil {
		return err
	}
	e.recover(begin, earlier)

	timer := time.NewTimer(async.Forever)
	done := e.advance()
	e.notify(wire.Notice{Started: true})
	for ; !done; done = e.advance() {
		timer.Reset(e.wake - journal.Now())
		select {
		case <-exits:
			e.reap()
		case o, ok := <-e.orders:
			e.handleOrder(o.Body, ok)
		case id := <-e.drained:
			e.closePipe(id)
		case <-timer.C:
		}
	}
	e.finish()
	return nil
}

func (e *engine) awaitBegin() (begin *wire.Begin, earlier []wire.Message[wire.Order], ok bool) {
	for o := range e.orders {
		if o.Body.Begin != nil {
			return o.Body.Begin, earlier, true
		}
		earlier = append(earlier, o)
	}
	return nil, nil, false
}

func (e *engine) open(begin *wire.Begin) (err error) {
	crash.Arm(begin.Predecessors)
	if e.spec = begin.Spec; e.spec.Group {
		e.members = make([]member, len(e.spec.Processes))
	}
	// A predecessor may have begun a restart.
	e.supervised = begin.Executor != 0 || slices.ContainsFunc(e.spec.Processes, func(p wire.Process) bool { return p.Service || p.Timeout > 0 })
	e.work = dirfd.FromFile(os.NewFile(wire.WorkDirFD, e.spec.Layout.WorkDir())).WithOwner(e.spec.User)
	e.sandbox = dirfd.FromFile(os.NewFile(wire.SandboxFD, "..")).WithOwner(e.spec.Owner)
	if e.launcher, err = child.NewLauncher(os.NewFile(wire.ReceiptFD, "receipt")); err != nil {
		return err
	}
	e.reopenWorkDir()
	layout := e.spec.Layout
	logsDir, err := filepath.Rel(layout.WorkDir(), layout.LogsDir(layout.Home()))
	if err != nil {
		return err
	}
	e.logs = logs.NewStore(e.work, logsDir, journal.RetainedRuns)
	e.oom = newOOMCounter(e.spec.OOMCounter)

	place := journal.Place{Sandbox: e.sandbox, Home: layout.Home(), TaskID: e.spec.TaskID}
	if e.journal, err = journal.Open(place, os.NewFile(wire.CheckpointFD, checkpoint.RunnerFile), e.spec.CheckpointBytes); err != nil {
		return fmt.Errorf("its checkpoint cannot be read: %w", err)
	}
	e.journal.OnNewFile = func(file *os.File) {
		_ = e.conn.Send(wire.Notice{NewCheckpoint: true}, file) // as in notify
	}
	e.journal.OnBacklog = func(err error) {
		if err != nil {
			e.notify(wire.Notice{Behind: err.Error()})
		} else {
			e.notify(wire.Notice{CaughtUp: true})
		}
	}
	if begin.Predecessors > 0 {
		e.restoreFiles() // it may have died with a new checkpoint, or a Restore, half done
	}
	return nil
}

func (e *engine) restoreFiles() {
	if err := e.journal.Restore(); err != nil {
		e.warn(fmt.Errorf("the checkpoint is missing from the sandbox: %w", err))
	}
	for _, p := range e.pumps {
		p.Reopen()
	}
}

func (e *engine) handleOrder(o wire.Order, executorAlive bool) {
	switch {
	case !executorAlive:
		e.orders = nil
		e.resumeRelay()
		if now := journal.Now(); e.stop == nil {
			died := wire.Outcome{State: checkpoint.TaskKilled, Cause: "The executor died.", Reason: checkpoint.ReasonLost}
			e.stop = &wire.Stop{Outcome: died, Asked: now, Deadline: now + e.spec.FinalizationWait}
		}
	case o.Stop != nil:
		e.stop = o.Stop
	case o.StopMember != nil:
		e.members[o.StopMember.Member].stop = &o.StopMember.Stop
	case o.Probed != nil:
		e.handleProbe(*o.Probed)
	case o.Restart != nil:
		e.restarts[o.Restart.Process], e.supervised = o.Restart.Asked, true
	case o.Health != nil && !e.stage().Terminal():
		e.journal.Health(*o.Health)
	case o.Restore:
		e.restoreFiles()
	case o.Exit != nil:
		if r := e.running[o.Exit.Stat.PID]; r != nil && r.adopted != nil {
			e.inheritFromExecutor() // the run's children
			e.recordExit(r, o.Exit.Code)
			e.removeRun(r)
		}
		e.notify(wire.Notice{ExitsRecorded: 1})
	}
}

// finish waits for the executor to take its last measurements and decide the
// outcome, so that the terminal record is the last thing written.
func (e *engine) finish() {
	e.awaitPumps()
	outcome := e.outcome()
	e.notify(wire.Notice{Ended: &outcome, Command: e.commandEnd()})
	for e.orders != nil {
		o, executorAlive := <-e.orders
		if o.Body.Finish != nil {
			outcome = *o.Body.Finish
			break
		}
		if !executorAlive {
			e.handleOrder(o.Body, false)
		}
	}
	e.awaitRelay()
	if err := e.journal.Finish(outcome); err != nil {
		e.warn(fmt.Errorf("the end of the task is not recorded: %w", err))
	}
	e.notify(wire.Notice{Finished: true})
}

// notify tells the executor. If that has died, e.orders is closed.
func (e *engine) notify(notice wire.Notice) { _ = e.conn.Send(notice, nil) }

// warn may be called from any goroutine.
func (e *engine) warn(err error) { e.notify(wire.Notice{Warning: err.Error()}) }

func (e *engine) wakeAt(at time.Duration) { e.wake = min(e.wake, at) }
