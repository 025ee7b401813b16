package disk

import (
	"errors"
	"path"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// maxRounds bounds how often one pass goes back for directories that moved or
// changed while it ran.
const maxRounds = 3

// walker updates a tree in passes. A pass reads the directories that the watches
// have marked or, without watches, all of them.
type walker struct {
	tree    *tree
	watches *watches
	pace    *pacer
	stat    statter
	buffer  []byte

	// The pass in progress.
	pass, round, listing uint64
	whole                bool          // it reads every directory
	began, beganBefore   int64         // this pass and the one before, by fileClock
	orphans              []*dir        // missing from their parents, unless they turn up elsewhere
	changing             fileList      // the files that changed lately
	confirmation         *confirmation // nil unless the pass confirms an overrun
}

func newWalker(path string, volumes []string, pace *pacer, log *zap.Logger) (*walker, error) {
	t, err := openTree(path, volumes)
	if err != nil {
		return nil, err
	}
	return &walker{tree: t, watches: newWatches(t, log), pace: pace, buffer: make([]byte, 16<<10)}, nil
}

func (w *walker) close() {
	w.watches.stop()
	_ = unix.Close(w.tree.fd)
}

// update brings the tree up to date, and says whether it read everything.
// written names files that may have grown with no event. c may be nil. After an
// error the next update carries on.
func (w *walker) update(written []string, c *confirmation) (whole bool, err error) {
	for {
		whole, err = w.runPass(written, c)
		if errors.Is(err, errWorthWatching) {
			w.watches.start()
		} else if err != nil || whole || !w.watches.needWalk {
			return whole, err
		}
		// The next pass is a walk, and a confirmation covers one pass.
		if c != nil {
			*c = *newConfirmation()
		}
	}
}

func (w *walker) runPass(written []string, c *confirmation) (whole bool, err error) {
	w.pass++
	w.beganBefore, w.began, w.confirmation = w.began, fileClock(), c
	changing := w.changing.take()
	if c != nil {
		w.tree.remeasure(changing)
	}
	w.whole = w.markChanges()
	holders := w.touchPaths(written, nil)
	w.watches.touchResized(w.began)
	if c != nil {
		c.setKnownSizes(changing)
	}

	for round := 0; round < maxRounds && w.plan(); round++ {
		fd := w.tree.fd
		if err := w.visit(w.tree.root, &fd, 0); err != nil {
			w.watches.needWalk = w.watches.needWalk || w.whole
			return false, err
		}
		w.dropOrphans()
		w.recheckLinks()
		if round == 0 { // only now do renamed directories have their new names
			w.touchPaths(written, holders)
		}
	}
	w.resolveLinks()
	if c != nil && w.plan() {
		c.excludeUnread(w.tree, w.pass)
	}
	if w.watches.inotify != nil && w.tree.weight() < w.watches.minWeight/4 {
		w.watches.stop()
	}
	return w.whole, nil
}

// markChanges marks what the pass must read, and says whether that is everything.
func (w *walker) markChanges() (whole bool) {
	if w.watches.inotify != nil {
		w.watches.readEvents()
	}
	for _, d := range slices.Concat(w.tree.unreadable, w.watches.missed) {
		w.tree.mark(d, dirty)
	}
	w.tree.unreadable, w.watches.missed = nil, nil
	if w.watches.inotify != nil && !w.watches.needWalk {
		return false
	}
	w.watches.needWalk, w.watches.suspect = false, false
	for _, d := range w.tree.dirs {
		w.tree.mark(d, dirty)
	}
	return true
}

// plan starts a round by marking the way to every directory that is not clean.
// It says whether there are any.
func (w *walker) plan() bool {
	w.round++
	w.tree.queue = slices.DeleteFunc(w.tree.queue, func(d *dir) bool {
		d.queued = d.state != clean && w.tree.dirs[d.ino] == d
		return !d.queued
	})
	for _, d := range w.tree.queue {
		for ; d != nil && d.wanted != w.round; d = d.parent {
			d.wanted = w.round
		}
	}
	return len(w.tree.queue) > 0
}

// dropOrphans forgets the directories that were removed or moved out.
func (w *walker) dropOrphans() {
	gone := slices.DeleteFunc(w.orphans, func(d *dir) bool { return d.parent != nil })
	w.orphans = nil
	for len(gone) > 0 {
		d := gone[len(gone)-1]
		gone = gone[:len(gone)-1]
		if w.tree.dirs[d.ino] != d {
			continue
		}
		delete(w.tree.dirs, d.ino)
		w.tree.releaseLinks(d)
		w.tree.setTotals(d, 0, 0, 0)
		if w.watches.inotify != nil {
			w.watches.inotify.remove(d)
		}
		for _, child := range d.children {
			if child.parent == d {
				gone = append(gone, child)
			}
		}
	}
}

// touchPaths touches files, and returns the directory in which it placed each.
// Given the result of an earlier call, it repeats none of that call's work.
func (w *walker) touchPaths(paths []string, before []*dir) []*dir {
	if w.watches.inotify == nil {
		return nil
	}
	holders := make([]*dir, len(paths))
	for i, file := range paths {
		d := w.tree.find(path.Dir(file))
		if d != nil && d.read != w.pass && (before == nil || before[i] != d) {
			w.tree.touch(d, []byte(path.Base(file)))
		}
		holders[i] = d
	}
	return holders
}
