package executor

import (
	"context"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// Dewar's files come back after restoreDelay without a removal that it sees, since a file that
// appeared in the middle of a task's rm would fail it. Some tasks never pause, so there is a longest wait.
const restoreDelay, longestRestoreDelay = 500 * time.Millisecond, 2 * time.Second

// home is the directory of Dewar's own files. In the mesos layout it is within the task's
// working directory, and the task may remove it along with everything else.
type home struct {
	sandbox *dirfd.Dir
	dirs    []string // the record directory first
	hidden  bool     // it is checkpoint.HiddenHome
	control *control
	owner   *syscall.Credential // see taskEnv
	// watch is nil in the thermos layout. Once keep has been called, it is that goroutine's.
	watch *dirfd.RemovalWatch

	cancel context.CancelFunc
	keeper sync.WaitGroup
	close  func()
}

// openHome comes before the task's user owns the sandbox.
func openHome(sandbox string, j *job, te *taskEnv) (*home, error) {
	top, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	h := &home{sandbox: top, hidden: j.layout == checkpoint.LayoutMesos, control: newControl(j.layout), owner: te.owner, cancel: func() {}}
	h.close = sync.OnceFunc(h.release)
	for _, dir := range []string{checkpoint.RecordDir(j.id), checkpoint.ActiveDir, checkpoint.FinishedDir} {
		h.dirs = append(h.dirs, path.Join(j.layout.Home(), dir))
	}
	if h.hidden {
		h.sandbox = top.WithOwner(te.user.credential()) // or else the task could not empty its sandbox
	}
	if err := h.makeDirs(); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// makeDirs creates what is missing of the directories and the control.
func (h *home) makeDirs() error {
	for i, name := range h.dirs {
		dir, err := h.sandbox.MkdirAll(name)
		if err != nil {
			return err
		}
		if i == 0 {
			err = h.control.listen(dir.WithOwner(h.owner))
		}
		if dir.Close(); err != nil {
			return err
		}
	}
	if h.hidden {
		h.hideFromGit()
	}
	return nil
}

// hideFromGit does what it can: no task is worth failing for it.
func (h *home) hideFromGit() {
	dir, err := h.sandbox.Sub(checkpoint.HiddenHome)
	if err != nil {
		return
	}
	defer dir.Close()
	if dir.Exists(checkpoint.IgnoreFile) {
		return
	}
	if file, err := dir.Create(checkpoint.IgnoreFile, os.O_WRONLY, 0o644); err == nil {
		_, _ = file.WriteString("*\n")
		file.Close()
	}
}

// watchRemovals is called before any process starts, and keep after that.
func (h *home) watchRemovals() {
	h.watch = h.sandbox.WatchRemovals(append([]string{".", checkpoint.HiddenHome}, h.dirs...)...)
}

// keep makes the directories again soon after anything is removed there, or at the top of the
// sandbox, and then calls restoreFiles.
func (h *home) keep(restoreFiles func(), warn func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	h.cancel = cancel
	h.keeper.Go(func() {
		for awaitLull(ctx, h.watch.Removed, h.watchAgain) {
			if err := h.makeDirs(); err != nil {
				warn(err)
			}
			// Before the files are looked at, so that no removal goes unseen.
			h.watchAgain()
			restoreFiles()
		}
	})
}

// watchAgain returns the channel that tells of the next removal.
func (h *home) watchAgain() <-chan os.Signal {
	h.watch.Close()
	h.watchRemovals()
	return h.watch.Removed
}

// awaitLull waits for a removal, and then for the removals to pause. It returns false if ctx ends.
func awaitLull(ctx context.Context, removed <-chan os.Signal, watchAgain func() <-chan os.Signal) bool {
	select {
	case <-removed:
	case <-ctx.Done():
		return false
	}
	for range longestRestoreDelay / restoreDelay {
		removed = watchAgain()
		select {
		case <-time.After(restoreDelay):
		case <-ctx.Done():
			return false
		}
		if len(removed) == 0 {
			break
		}
	}
	return true
}

func (h *home) release() {
	h.cancel()
	h.keeper.Wait()
	if h.watch != nil {
		h.watch.Close()
	}
	h.control.close()
	h.sandbox.Close()
}
