package engine

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// spareDescriptors are never used for pumps. Without them the runner could not
// rotate a log, nor read /proc to find what it must stop.
const spareDescriptors = 32

// checkDescriptorLimit fails unless another run can have its two pumps, each of
// which holds a pipe and a file.
func (e *engine) checkDescriptorLimit() error {
	// A turn can start many runs, and the executor holds each pipe until told.
	for len(e.drained) > 0 {
		e.closePipe(<-e.drained)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	if uint64(2*(len(e.pumps)+2)+spareDescriptors) > limit.Cur {
		return fmt.Errorf("the limit of %d open files leaves no room for another process whose output is rotated or copied: raise it, or set max_concurrency", limit.Cur)
	}
	return nil
}

func (e *engine) closePipe(id int64) {
	delete(e.pumps, id)
	e.notify(wire.Notice{PipeClosed: id})
}

// newPipeID returns a number that no earlier runner has used.
func (e *engine) newPipeID() int64 {
	id := int64(journal.Now())
	for e.pumps[id] != nil {
		id++
	}
	return id
}

func (e *engine) startPump(pipe *wire.Pipe, file *os.File) *logs.Pump {
	p := e.logs.NewPump(pipe.Spec, file, e.warn)
	e.pumps[pipe.ID] = p
	go func() {
		p.Run()
		e.drained <- pipe.ID
	}()
	return p
}

// resumeRelay takes over the console from an executor that has died, so that the
// processes can still write while they stop, and the final ones too.
func (e *engine) resumeRelay() {
	if !e.spec.Relayed() {
		return
	}
	var files [4]*os.File
	for i := range files {
		files[i] = os.NewFile(uintptr(wire.RelayFD+i), "console")
	}
	e.relay = logs.ResumeRelay(files, e.warn)
}

// consolePoll is how often output that waits for the console is looked at.
const consolePoll = 10 * time.Millisecond

// flush moves a run's output on. If the console cannot take it all, the run is not over until
// it has: what follows must come after that output, and a cause may quote it. A final
// process does not wait, since that would use up the time of those that follow it.
func (e *engine) flush(r *run) {
	for _, pump := range r.pumps {
		pump.Flush()
	}
	if !e.spec.Processes[r.process].Final && slices.ContainsFunc(r.pumps, (*logs.Pump).Behind) {
		e.unflushed[r.process] = r
		e.wakeAt(journal.Now() + consolePoll)
	}
}

// releaseFlushed tells the plan of the runs whose output the console has taken.
func (e *engine) releaseFlushed() {
	for process, r := range e.unflushed {
		if slices.ContainsFunc(r.pumps, (*logs.Pump).Behind) {
			e.wakeAt(journal.Now() + consolePoll)
			continue
		}
		delete(e.unflushed, process)
		e.updatePlan(process)
	}
}

// awaitPumps waits, once no process is left, until the pumps have passed on all output.
func (e *engine) awaitPumps() {
	pumps := slices.Collect(maps.Values(e.pumps))
	for _, pump := range pumps {
		pump.Flush()
	}
	for slices.ContainsFunc(pumps, (*logs.Pump).Behind) {
		if journal.Now() >= e.stop.OutputDeadline() {
			e.warn(logs.ErrStalled)
			return
		}
		select {
		case o, executorAlive := <-e.orders:
			e.handleOrder(o.Body, executorAlive)
		case <-time.After(consolePoll):
		}
	}
}

// awaitRelay waits for the console in the place of a dead executor.
func (e *engine) awaitRelay() {
	if e.relay == nil {
		return
	}
	select {
	case <-e.relay.Flush():
	case <-time.After(e.stop.OutputDeadline() - journal.Now()):
	}
}
