package disk

import (
	"errors"
	"path"
	"slices"

	"go.uber.org/zap"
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
	large   largeFiles

	// sawChange is set by a file or directory that changed at since or later.
	since     int64
	sawChange bool

	// The pass in progress.
	pass, round, listing uint64
	dirfd                int           // of the directory being read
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
	w.tree.close()
}

// update brings the tree up to date, and says whether it read everything.
// written names files that may have grown with no event. c may be nil. After an
// error the next update carries on.
func (w *walker) update(written []location, c *confirmation) (whole bool, err error) {
	w.confirmation = c
	defer func() { w.confirmation = nil }()
	for {
		if err := w.runPass(written); errors.Is(err, errWorthWatching) {
			w.watches.start()
		} else if err != nil || w.whole || !w.watches.needWalk {
			return w.whole, err
		}
	}
}

func (w *walker) runPass(written []location) error {
	w.pass++
	w.beganBefore, w.began = w.began, fileClock()
	w.changing = fileList{keepAll: w.changing.keepAll}
	w.whole = w.markChanges()
	holders := w.touchPaths(written, nil)
	w.watches.touchResized(w.began)
	if w.confirmation != nil {
		w.confirmation.beginPass(w.tree)
	}

	for round := 0; round < maxRounds && w.plan(); round++ {
		if err := w.visitRoots(); err != nil {
			w.watches.needWalk = w.watches.needWalk || w.whole
			return err
		}
		w.dropOrphans()
		w.recheckLinks()
		if round == 0 { // only now do renamed directories have their new names
			w.touchPaths(written, holders)
		}
	}
	w.resolveLinks()
	if w.confirmation != nil && w.plan() {
		w.confirmation.excludeUnread(w.tree, w.pass)
	}
	if w.watches.inotify != nil && w.watches.tooSmall() && !w.watches.spare {
		w.watches.stop()
	}
	return nil
}

func (w *walker) visitRoots() error {
	// A root that is found inside another becomes an ordinary directory.
	defer w.tree.removeRoots(func(r root) bool { return r.parent != nil })
	for _, r := range w.tree.roots {
		if r.parent == nil && r.wanted == w.round {
			if err := w.visit(r.dir, &r.fd, 0); err != nil {
				return err
			}
		}
	}
	return nil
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
	if w.watches.inotify != nil && !w.watches.needWalk && !w.watches.tooSmall() {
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
	gone := slices.DeleteFunc(w.orphans, func(d *dir) bool { return d.parent != nil || w.tree.rootFD(d) >= 0 })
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
func (w *walker) touchPaths(paths []location, before []*dir) []*dir {
	if w.watches.inotify == nil {
		return nil
	}
	holders := make([]*dir, len(paths))
	for i, file := range paths {
		d := file.root.find(path.Dir(file.path))
		if d != nil && d.read != w.pass && (before == nil || before[i] != d) {
			w.tree.touch(d, []byte(path.Base(file.path)))
		}
		holders[i] = d
	}
	return holders
}
