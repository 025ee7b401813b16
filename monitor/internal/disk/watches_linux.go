package disk

import (
	"errors"
	"maps"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

const (
	// watchWeight is the size, in stats, from which a tree is watched. A walk
	// of a smaller one is cheap enough to repeat at every poll.
	watchWeight = 2500
	// watchRetry is the wait before asking again for watches that were refused.
	watchRetry = 30 * time.Minute

	// A directory with manyEntries is too costly to list for each change, so it
	// remembers the sizes of a few hot files, and events are followed by name.
	manyEntries = 1000
	maxHotFiles = 256
	// noisyEvents is how many events blame a directory for an overflow.
	noisyEvents = 2048
)

// errWorthWatching interrupts a walk, to be started again with watches.
var errWorthWatching = errors.New("the tree is large enough to watch")

// hotFile is a name whose part in its directory's total is known.
type hotFile struct {
	bytes   int64
	touched bool
}

// watches marks the directories of a large tree that change, so that a pass
// reads only those.
type watches struct {
	tree    *tree
	log     *zap.Logger
	inotify *inotify // nil while every pass is a walk

	allowed       bool      // watching may start
	spare         bool      // the watches came from startSpare, and stay however small the tree
	retryAt       time.Time // after a refusal, when to ask again
	spareRetryAt  time.Time // the same for startSpare
	minWeight     int       // the tree's weight from which watching pays
	minHotEntries int       // the entries from which a directory has hot files

	needWalk  bool     // the next pass must read everything
	suspect   bool     // something may have changed unseen since the last walk
	missed    []*dir   // changed while their watches were being replaced
	resizable fileList // may change size with no event
}

func newWatches(t *tree, log *zap.Logger) *watches {
	return &watches{tree: t, log: log, minWeight: watchWeight, minHotEntries: manyEntries, needWalk: true}
}

// worthStarting says whether the tree, with some entries not yet counted, needs watches.
func (w *watches) worthStarting(uncounted int) bool {
	return w.inotify == nil && w.allowed && w.tree.weight()+uncounted >= w.minWeight &&
		time.Now().After(w.retryAt)
}

// tooSmall says whether a tree is better walked, even if it has watches.
func (w *watches) tooSmall() bool { return w.tree.weight() < w.minWeight/4 }

func (w *watches) start() {
	w.needWalk = true
	var err error
	if w.inotify, err = newInotify(w.tree.fd, false); err != nil {
		w.refused(err)
	}
}

// startSpare starts watches that the tree can do without, if there are some to
// spare. The next pass arms them.
func (w *watches) startSpare() (started bool) {
	if w.inotify != nil || time.Now().Before(w.spareRetryAt) || time.Now().Before(w.retryAt) {
		return false
	}
	w.spareRetryAt = time.Now().Add(watchRetry)
	w.inotify, _ = newInotify(w.tree.fd, true) // a refusal is usual on a full host
	w.spare, w.needWalk = w.inotify != nil, true
	return w.spare
}

func (w *watches) stop() {
	if w.inotify == nil {
		return
	}
	w.inotify.close()
	w.inotify, w.spare = nil, false
	for _, d := range w.tree.dirs {
		d.watch, d.hot, d.noisy = 0, nil, false
	}
}

func (w *watches) refused(err error) {
	if w.retryAt.IsZero() {
		w.log.Info("cannot watch the task's directory, so each disk sample walks it", zap.Error(err))
	}
	w.retryAt = time.Now().Add(watchRetry)
	w.stop()
}

// arm adds d's watch, or renews one that has fired.
func (w *watches) arm(d *dir, fd int) {
	if w.inotify == nil {
		return
	}
	switch err := w.inotify.add(d, fd, d.hot != nil); {
	case errors.Is(err, unix.EACCES): // since it was opened
		w.tree.unreadable = append(w.tree.unreadable, d)
	case err != nil:
		w.refused(err)
	}
}

// updateHotFiles decides, as a listing of d ends, whether it has hot files.
func (w *watches) updateHotFiles(d *dir, fd int) {
	if w.inotify == nil {
		return
	}
	if follow := d.entries >= w.minHotEntries && !d.noisy; follow != (d.hot != nil) {
		d.hot = nil
		if follow {
			d.hot = map[string]hotFile{}
		}
		before := d.watch
		if w.arm(d, fd); d.watch != before { // the old watch fired during the listing
			w.missed = append(w.missed, d)
		}
	}
	if d.hot != nil {
		d.since = w.inotify.end()
	}
}

// readEvents marks what has changed since it was last called.
func (w *watches) readEvents() {
	var counts map[*dir]int
	complete := w.inotify.drain(func(d *dir, e event) {
		if d.hot == nil || len(e.name) == 0 || e.mask&unix.IN_ISDIR != 0 {
			w.tree.mark(d, dirty)
			return
		}
		if counts == nil {
			counts = map[*dir]int{}
		}
		counts[d]++
		if e.mask&unix.IN_CREATE != 0 && e.position >= d.since && len(d.hot) < maxHotFiles {
			d.hot[string(e.name)] = d.hot[string(e.name)] // a new name has no part in the total yet
		}
		w.tree.touch(d, e.name)
	})
	if !complete {
		w.needWalk = true
	}
	for d, count := range counts {
		d.noisy = d.noisy || !complete && count >= noisyEvents
		if len(d.hot) > maxHotFiles/2 {
			maps.DeleteFunc(d.hot, func(_ string, file hotFile) bool { return !file.touched })
		}
	}
}

// touchResized touches the resizable files whose size has changed.
func (w *watches) touchResized(now int64) {
	for _, file := range w.resizable.take() {
		if file.marked() {
			continue
		}
		if info, ok := w.tree.restat(file); !ok || info.bytes != file.bytes {
			w.tree.touch(file.dir, []byte(file.name))
		} else if mayResize(&info, now) {
			w.resizable.add(file.dir, []byte(file.name), &info)
		}
	}
}

// mayResize says whether a file's blocks can change with no event. XFS takes
// back what it allocated past the end. ext4 adds and frees index blocks as it
// writes out a file with more extents than the inode holds, which is four.
func mayResize(info *inode, now int64) bool {
	const (
		fourBlocks     = 16 << 10
		writebackDelay = 45 * time.Second
	)
	return info.bytes > info.size+info.size/1024+2*fourBlocks ||
		info.bytes > fourBlocks && info.changedSince(now-int64(writebackDelay))
}
