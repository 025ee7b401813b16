package dirfd

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Await reports whether the name appears in d before ctx ends. On Linux the wait
// takes no wake-ups, and none of the user's few inotify instances.
func (d *Dir) Await(ctx context.Context, name string) bool {
	created := make(chan os.Signal, 1)
	signal.Notify(created, syscall.SIGIO)
	defer signal.Stop(created)
	var poll <-chan time.Time
	if !d.signalOnCreate() {
		poll = time.Tick(time.Second)
	}
	for !d.Exists(name) {
		select {
		case <-created:
		case <-poll:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
