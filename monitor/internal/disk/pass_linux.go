package disk

import (
	"errors"
	"time"

	"go.uber.org/zap"
)

const (
	// watchWeight is the size, in stats, from which a tree is watched.
	watchWeight = 2500
	// watchRetry is the wait before trying again watches that were refused, or useless.
	watchRetry = 10 * time.Minute
)

// errMustWalk ends a pass that has to begin again and read everything.
var errMustWalk = errors.New("the pass must read everything")

// walker measures a tree in passes. A pass reads every directory, which makes it a
// walk, or with watches only those that have changed.
type walker struct {
	tree       *tree
	pace       *pacer
	log        *zap.Logger
	limitBytes int64 // without one, a pass lists no files
	stat       statter
	buffers    [maxOpenDirs + 1][]byte // for each depth

	watches    *watches  // nil while every pass is a walk
	watchFrom  int       // the tree's weight from which watching pays
	watchLimit int       // of directories
	retryAt    time.Time // when to try watching again
	refused    bool      // that has been logged
	needWalk   bool

	last totals // of the latest complete pass
	pass        // the one in progress, or the latest of this sample
}

// totals is the result of a pass.
type totals struct {
	bytes        int64
	weight, dirs int
	whole        bool // it read every directory
	incomplete   bool // something could not be read
}

// pass is all that a walker needs only while it measures. None of it grows past a
// fixed size, whatever the tree.
type pass struct {
	totals
	began        int64         // by fileClock
	confirmation *confirmation // nil unless the pass confirms an overrun
	root         root
	path         []byte   // of the directory in hand, relative to root
	seen         inodeSet // the directories, and the files with several names
	changing     fileList // the files that changed lately
	largest      largest
}

func newWalker(path string, volumes []string, pace *pacer, log *zap.Logger) (*walker, error) {
	t, err := openTree(path, volumes)
	if err != nil {
		return nil, err
	}
	return &walker{tree: t, pace: pace, log: log, watchFrom: watchWeight, watchLimit: maxWatches}, nil
}

func (w *walker) close() {
	w.stopWatching()
	w.tree.close()
}

// measure makes a pass. c may be nil.
func (w *walker) measure(c *confirmation) (totals, error) {
	for _, r := range w.tree.roots {
		if info, _ := statFD(r.fd); info.names == 0 { // its removal raises no event
			w.mark(r.id)
		}
	}
	if w.pendingWeight() == 0 && !w.mustWalk() && c == nil {
		w.last.whole = false
		return w.last, nil
	}
	err := w.runPass(c)
	for errors.Is(err, errMustWalk) {
		w.needWalk = true
		err = w.runPass(c)
	}
	if err != nil {
		w.needWalk = w.needWalk || w.whole
		return totals{}, err
	}
	w.last = w.totals
	if w.weight < w.watchFrom/4 {
		w.stopWatching()
	}
	return w.last, nil
}

func (w *walker) runPass(c *confirmation) error {
	w.pass = pass{began: fileClock(), confirmation: c}
	w.whole, w.needWalk = w.mustWalk(), false
	if c != nil {
		c.beginPass(w)
	}
	for _, w.root = range w.tree.roots {
		if _, err := w.revisit(w.root.id, 0); err != nil {
			return err
		}
	}
	if w.watches != nil && w.watches.forgetUnmet() && !w.whole {
		return errMustWalk
	}
	return nil
}

func (w *walker) mustWalk() bool { return w.watches == nil || w.needWalk }

// isCostly says whether each pass has to walk a large tree.
func (w *walker) isCostly() bool { return w.watches == nil && w.last.weight >= watchWeight }

// willRead says whether the pass that is beginning reads a directory, if it meets it.
func (w *walker) willRead(id fileID) bool { return w.whole || w.watches.unchanged(id) == nil }

// pendingWeight takes in the events so far, and returns what a pass would now cost,
// apart from the files that are new.
func (w *walker) pendingWeight() int {
	w.readEvents()
	if w.mustWalk() {
		return w.last.weight
	}
	// Only a walk can tell which of a file's names it should be counted under.
	weight, hasLinks := w.watches.pending()
	if hasLinks {
		w.needWalk = true
		return w.last.weight
	}
	return weight
}

func (w *walker) readEvents() {
	if w.watches != nil && !w.watches.readEvents(w.buffer(0)) {
		w.stopWatching() // the next pass starts afresh
	}
}

// mark has the next pass read a directory that may have changed with no event.
func (w *walker) mark(id fileID) {
	if w.watches != nil {
		w.watches.mark(id)
	}
}

// startWatching starts watches if the pass has found the tree large enough.
func (w *walker) startWatching() (started bool) {
	if w.watches != nil || max(w.weight, w.last.weight) < w.watchFrom {
		return false
	}
	if max(w.dirs, w.last.dirs) > w.watchLimit || time.Now().Before(w.retryAt) {
		return false
	}
	var err error
	if w.watches, err = newWatches(w.tree.fsType, w.watchLimit); err != nil {
		w.giveUpWatching(err)
	}
	return w.watches != nil
}

func (w *walker) giveUpWatching(err error) {
	if !w.refused {
		w.refused = true
		w.log.Info("cannot watch the task's directory, so each disk sample walks it", zap.Error(err))
	}
	w.retryAt = time.Now().Add(watchRetry)
	w.stopWatching()
}

// dropUselessWatches stops watching a tree that has changed nearly everywhere, since
// arming a watch again costs the kernel a visit to each of the directory's entries.
func (w *walker) dropUselessWatches() {
	w.readEvents()
	if w.watches == nil {
		return
	}
	if changed, _ := w.watches.pending(); changed > max(watchWeight, w.last.weight*3/4) {
		w.retryAt = time.Now().Add(watchRetry)
		w.stopWatching()
	}
}

func (w *walker) stopWatching() {
	if w.watches != nil {
		w.watches.close()
		w.watches = nil
	}
}

func (w *walker) buffer(depth int) []byte {
	depth = min(depth, maxOpenDirs)
	if w.buffers[depth] == nil {
		w.buffers[depth] = make([]byte, 8<<10)
	}
	return w.buffers[depth]
}
