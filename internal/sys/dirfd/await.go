package dirfd

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// Await reports whether one of the names appears in d before ctx ends. On Linux the wait
// takes no wake-ups, and none of the user's few inotify instances.
func (d *Dir) Await(ctx context.Context, names ...string) bool {
	created := make(chan os.Signal, 1)
	signal.Notify(created, syscall.SIGIO)
	defer signal.Stop(created)
	var poll <-chan time.Time
	if !d.signalOnCreate() {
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
