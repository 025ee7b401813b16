package engine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/crash"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// run is a process that the runner started, until its end is recorded.
type run struct {
	process int
	pid     int
	mark    lineage.Mark
	pumps   []*logs.Pump
	started time.Duration // zero if it was adopted
	// adopted is set if an earlier runner started it. It is then the executor's
	// child, so its pid can be reused before this runner hears of its exit.
	adopted *proctree.Stat
	// signalled is set once it has been asked to stop, and killed is when it got SIGKILL.
	signalled bool
	killed    time.Duration
}

// top returns the run's top process. An adopted one is not a child, so its pid may have been reused.
func (r *run) top() (proctree.Stat, bool) {
	if r.adopted != nil {
		return r.adopted.Refresh()
	}
	return proctree.Inspect(r.pid)
}

// Errors from kill mean that the process has gone, or has made itself another user's.

func (r *run) signal(sig syscall.Signal) {
	if r.adopted != nil {
		r.adopted.Signal(sig)
	} else {
		_ = syscall.Kill(r.pid, sig)
	}
}

func (r *run) signalGroup(sig syscall.Signal) {
	if r.adopted == nil || r.adopted.Exists() {
		_ = syscall.Kill(-r.pid, sig)
	}
}

// tryStart records that a run is about to start, and then that it has, if it has.
func (e *engine) tryStart(process int) error {
	name := e.spec.Processes[process].Name
	r, err := e.fork(process, e.journal.Waiting(name))
	if err != nil {
		return err
	}
	e.journal.Running(name, r.pid)
	e.running[r.pid] = r
	e.beginProbe(process)
	if e.supervised {
		e.wakeAt(0) // to set its deadlines
	}
	return nil
}

// receiptKey names a run in the launcher's receipt.
func receiptKey(process, number int) uint64 {
	return uint64(number)*lineage.MaxProcesses + uint64(process)
}

func (e *engine) fork(process, number int) (*run, error) {
	p := &e.spec.Processes[process]
	// An Owner can make the checkpoint forget the first run, but cannot reach the receipt.
	if _, forked := e.launcher.Forked(receiptKey(0, 0)); forked && e.spec.Owner != nil {
		return nil, errors.New("it has run already, though its checkpoint does not say so")
	}
	if p.Logs.Piped() {
		if err := e.checkDescriptorLimit(); err != nil {
			return nil, err
		}
	}
	e.reopenWorkDir()
	outputs, err := e.logs.Open(p.Name, number, p.Logs)
	if err != nil {
		return nil, err
	}
	r := &run{process: process, mark: lineage.New(process, number), started: journal.Now()}
	for _, out := range outputs {
		defer out.Release()
		if out.Discarded != nil {
			e.warn(fmt.Errorf("process %q: the output of run %d is dropped: %w", p.Name, number, out.Discarded))
		}
		if out.Pipe != nil {
			pipe := &wire.Pipe{ID: e.newPipeID(), Spec: out.Spec}
			_ = e.conn.Send(wire.Notice{Pipe: pipe}, out.Pipe) // as in notify
			r.pumps = append(r.pumps, e.startPump(pipe, out.Pipe))
		}
	}
	var ending []string
	if p.Final {
		status := e.cleaning()
		ending = []string{"DEWAR_TASK_STATE=" + status.Outcome.String(), "DEWAR_TASK_CAUSE=" + variableText(status.Cause)}
	}
	env := e.spec.Environ(process, e.work, ending...)

	_ = e.marks.Set(r.mark) // where marks do not work, the run is like one that has dropped its own
	crash.Point()
	r.pid, err = e.launcher.Start(receiptKey(process, number), child.Command{
		Path:  p.Path,
		Argv:  p.Argv,
		Env:   env,
		Root:  e.spec.Root,
		Dir:   e.spec.StartDir(process),
		User:  e.spec.User,
		Files: []*os.File{nil, outputs[0].File, outputs[1].File},

		ShellFallback: true,
	}, e.spec.OOMScoreAdj)
	crash.Point()
	_ = e.marks.Set(0)
	switch {
	case errors.Is(err, child.ErrDir):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w (in %s)", err, e.spec.StartDir(process))
	}
	return r, nil
}

// variableText makes any text fit an environment variable.
func variableText(text string) string {
	return fmt.Sprintf("%.8192s", strings.ReplaceAll(text, "\x00", ""))
}

// reopenWorkDir lets a task remove or replace its working directory, as Thermos
// does. In an image that is a mount point, and stays what it was.
func (e *engine) reopenWorkDir() {
	if e.spec.Root == "" && e.spec.Layout != checkpoint.LayoutMesos {
		// If this fails, so does the run's start, and says why.
		_ = e.work.Reopen(e.sandbox, checkpoint.WorkDir, 0o700)
	}
}

// reap handles every child that has ended. A run's exit is recorded while it
// is still a zombie, which would pass to the executor if the runner died.
func (e *engine) reap() {
	// A task that makes orphans faster than this reaps them must not keep the
	// loop from its orders. Each later exit raises SIGCHLD again.
	const perTurn = 4096
	var reaped []wire.Reaped
	for range perTurn {
		exit, ok := child.Peek()
		if !ok {
			break
		}
		if r := e.running[exit.PID]; r != nil && r.adopted == nil {
			e.recordExit(r, exit.Code)
			reaped = append(reaped, wire.Reaped{Process: r.process, CPU: child.Reap(exit.PID)})
			e.removeRun(r)
			continue
		}
		stat, _ := proctree.Inspect(exit.PID)
		if cpu := child.Reap(exit.PID); stat.Mark != 0 {
			reaped = append(reaped, wire.Reaped{Process: stat.Mark.Process(), CPU: cpu})
		}
	}
	if _, more := child.Peek(); more {
		_ = syscall.Kill(os.Getpid(), syscall.SIGCHLD)
	}
	if len(reaped) > 0 {
		e.notify(wire.Notice{Reaped: reaped})
	}
}

func (e *engine) recordExit(r *run, code child.Code) {
	e.flush(r)
	name, outOfMemory := e.spec.Processes[r.process].Name, e.oom.explains(code, r.started, journal.Now())
	if stop := e.memberStop(r.process); stop != nil {
		e.journal.Stopped(name, int(code), outOfMemory, stop.Outcome)
	} else {
		e.journal.Exited(name, int(code), outOfMemory)
	}
}

// removeRun is called once a run's end is recorded. The plan is told only when the
// run's group is gone, so that the next run never meets what this one left behind.
func (e *engine) removeRun(r *run) {
	delete(e.running, r.pid)
	switch {
	case e.stopsAsGroup(r.process):
		e.draining[r.process] = r
		e.wakeAt(0)
	case !e.keepsGroup(r.process) && groupExists(r.pid):
		e.leftovers = append(e.leftovers, &leftoverGroup{run: r, since: journal.Now()})
	default:
		e.updatePlan(r.process)
	}
}

// release is called when the last of what a run left behind has gone.
func (e *engine) release(r *run) {
	e.flush(r)
	e.updatePlan(r.process)
}

// updatePlan tells the plan if a process's run is wholly over.
func (e *engine) updatePlan(process int) {
	if h := e.history(process); !h.Running {
		e.plan.Ended(process, h)
	}
}
