package engine

import (
	"fmt"
	"os"
	"syscall"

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
