package dirfd

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The events of dnotify: DN_CREATE, DN_DELETE and DN_MULTISHOT. A rename is both a
// removal and a creation.
const onCreate, onRemove, everyTime = 0x4, 0x8, 0x80000000

// Await reports whether one of the names appears in d before ctx ends. On Linux the wait
// takes no wake-ups, and none of the user's few inotify instances.
func (d *Dir) Await(ctx context.Context, names ...string) bool {
	created := make(chan os.Signal, 1)
	signal.Notify(created, syscall.SIGIO)
	defer signal.Stop(created)
	var poll <-chan time.Time
	if !d.signalOn(onCreate | everyTime) {
		poll = time.Tick(time.Second)
	}
	for !slices.ContainsFunc(names, d.Exists) {
		select {
		case <-created:
		case <-poll:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// RemovalWatch tells of the next removal of a name from some directories. It costs nothing
// until then. On a system that cannot tell, it is silent.
type RemovalWatch struct {
	// Removed may also be ready for an event that concerns another watch, or Await.
	Removed chan os.Signal
	dirs    []*Dir
}

// WatchRemovals watches those directories beneath d that exist. The caller closes the watch.
func (d *Dir) WatchRemovals(paths ...string) *RemovalWatch {
	w := &RemovalWatch{Removed: make(chan os.Signal, 1)}
	signal.Notify(w.Removed, syscall.SIGIO)
	for _, path := range paths {
		if dir, err := d.Sub(strings.Split(path, "/")...); err == nil {
			dir.signalOn(onRemove)
			w.dirs = append(w.dirs, dir)
		}
	}
	return w
}

// Close ends the watch.
func (w *RemovalWatch) Close() {
	signal.Stop(w.Removed)
	for _, dir := range w.dirs {
		dir.Close()
	}
}
