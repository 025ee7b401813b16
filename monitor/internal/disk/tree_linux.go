package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// maxRounds bounds how often one update goes back for directories that moved
// while it ran, or that it found reason to read again.
const maxRounds = 3

// state is how much of a directory must be read again.
type state uint8

const (
	clean   state = iota
	touched       // only some of its hot files
	dirty         // all of it
)

// dir is the running total of one directory. It is known by its inode, so that
// a renamed tree is neither counted twice nor read again.
type dir struct {
	ino      uint64
	name     string
	parent   *dir    // nil for the root, and for one that has lost its place
	children []*dir  // may include some that have since moved: check their parent
	own      int64   // the directory's own blocks
	files    int64   // its files that have one name
	links    []*link // its files that have several
	entries  int

	hot   map[string]hotFile // non-nil while events are followed name by name
	since int64              // events from this position on came after the last listing
	watch int32              // zero without one
	noisy bool               // its events overflowed the queue

	state          state
	queued, onPath bool
	wanted         uint64 // the round that must visit it
	listed         uint64 // the latest listing that named it
	read           uint64 // the pass that last listed it
}

// tree is the totals of all the directories beneath a root.
type tree struct {
	fd      int
	dev     uint64
	volumes []string // relative to the root
	pace    *pacer
	log     *zap.Logger

	root    *dir
	dirs    map[uint64]*dir
	links   map[uint64]*link
	bytes   int64 // of all of them
	entries int

	queue      []*dir  // every directory that is not clean
	orphans    []*dir  // missing from their parents, unless they turn up elsewhere
	stirred    []*link // gained or lost a name in this pass
	unreadable []*dir
	missed     []*dir    // changed while their watches were being replaced
	recent     sightings // changed around the last pass
	unsettled  sightings // may change size with no event

	watcher     *watcher // nil while every pass is a walk
	mayWatch    bool
	watchAbove  int       // the weight from which watching pays
	followAbove int       // the entries from which a directory has hot files
	watchAfter  time.Time // not before, following a refusal
	distrusted  bool      // the next pass must be a walk
	suspect     bool      // something may have changed unseen since the last walk

	// The pass in progress.
	pass, round, listing uint64
	whole                bool  // it reads every directory
	began, beganBefore   int64 // it and the one before, by fileClock
	proof                *proof
	stat                 statter
	buffer               []byte
}

func openTree(path string, volumes []string, pace *pacer, log *zap.Logger) (*tree, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	info, err := statFD(fd)
	if err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	t := &tree{
		fd: fd, dev: info.dev, pace: pace, log: log, distrusted: true,
		watchAbove: watchWeight, followAbove: manyEntries,
		root: &dir{ino: info.ino}, links: map[uint64]*link{}, buffer: make([]byte, 16<<10),
	}
	t.dirs = map[uint64]*dir{info.ino: t.root}
	// A volume may be named through the same symlinks as the root, or without.
	given, _ := filepath.Abs(path)
	resolved, _ := os.Readlink(fdPath(fd))
	for _, volume := range volumes {
		for _, root := range []string{given, resolved} {
			if rel, ok := beneath(root, filepath.Clean(volume)); ok {
				t.volumes = append(t.volumes, rel)
				break
			}
		}
	}
	return t, nil
}

func (t *tree) close() {
	t.stopWatching()
	_ = unix.Close(t.fd)
}

// distrust makes the next update a walk.
func (t *tree) distrust() { t.distrusted = true }

// update brings t.bytes up to date, and says whether it read everything.
// written names files that may have grown with no event. If there is a proof,
// update fills it in. After an error the next update carries on.
func (t *tree) update(written []string, proof *proof) (whole bool, err error) {
	for {
		whole, err = t.runPass(written, proof)
		if errors.Is(err, errWorthWatching) {
			t.startWatching()
		} else if err != nil || whole || !t.distrusted {
			return whole, err
		}
		// The next pass is a walk, and a proof must begin with its pass.
		if proof != nil {
			*proof = *newProof()
		}
	}
}

func (t *tree) runPass(written []string, proof *proof) (whole bool, err error) {
	t.pass++
	t.beganBefore, t.began, t.proof = t.began, fileClock(), proof
	witnesses := t.recent.take()
	if proof != nil {
		t.restat(witnesses)
	}
	whole = t.markChanges()
	t.whole = whole
	holders := t.touchPaths(written, nil)
	t.touchSettled()
	if proof != nil {
		t.vouch(witnesses)
	}

	for round := 0; round < maxRounds && t.plan(); round++ {
		fd := t.fd
		if err := t.visit(t.root, &fd, 0); err != nil {
			t.distrusted = t.distrusted || whole
			return false, err
		}
		t.dropOrphans()
		t.recheckLinks()
		if round == 0 { // only now do renamed directories have their new names
			t.touchPaths(written, holders)
		}
	}
	t.settleLinks(whole)
	if proof != nil && t.plan() {
		t.doubtStale()
	}
	if t.watcher != nil && t.weight() < t.watchAbove/4 {
		t.stopWatching()
	}
	return whole, nil
}

// markChanges marks what the pass must read, and says whether that is everything.
func (t *tree) markChanges() (whole bool) {
	if t.watcher != nil {
		t.readEvents()
	}
	for _, d := range slices.Concat(t.unreadable, t.missed) {
		t.mark(d, dirty)
	}
	t.unreadable, t.missed = nil, nil
	if t.watcher != nil && !t.distrusted {
		return false
	}
	t.distrusted, t.suspect = false, false
	for _, d := range t.dirs {
		t.mark(d, dirty)
	}
	return true
}

func (t *tree) mark(d *dir, s state) {
	d.state = max(d.state, s)
	if !d.queued {
		d.queued = true
		t.queue = append(t.queue, d)
	}
}

// plan starts a round by marking the way to every directory that is not clean.
// It says whether there are any.
func (t *tree) plan() bool {
	t.round++
	t.queue = slices.DeleteFunc(t.queue, func(d *dir) bool {
		d.queued = d.state != clean && t.dirs[d.ino] == d
		return !d.queued
	})
	for _, d := range t.queue {
		for ; d != nil && d.wanted != t.round; d = d.parent {
			d.wanted = t.round
		}
	}
	return len(t.queue) > 0
}

// dropOrphans forgets the directories that were removed or moved out.
func (t *tree) dropOrphans() {
	gone := slices.DeleteFunc(t.orphans, func(d *dir) bool { return d.parent != nil })
	t.orphans = nil
	for len(gone) > 0 {
		d := gone[len(gone)-1]
		gone = gone[:len(gone)-1]
		if t.dirs[d.ino] != d {
			continue
		}
		delete(t.dirs, d.ino)
		t.releaseLinks(d)
		t.setTotals(d, 0, 0, 0)
		if t.watcher != nil {
			t.watcher.remove(d)
		}
		for _, child := range d.children {
			if child.parent == d {
				gone = append(gone, child)
			}
		}
	}
}

func (t *tree) setTotals(d *dir, own, files int64, entries int) {
	t.bytes += own - d.own + files - d.files
	t.entries += entries - d.entries
	d.own, d.files, d.entries = own, files, entries
}

// path is that of a name in d, relative to the root.
func (d *dir) path(name string) string {
	names := []string{name}
	for ; d.parent != nil; d = d.parent {
		names = append(names, d.name)
	}
	slices.Reverse(names)
	return filepath.Join(names...)
}

// find returns the directory at a relative path, or nil.
func (t *tree) find(path string) *dir {
	d := t.root
	for name := range strings.SplitSeq(path, "/") {
		if name == "." {
			continue
		}
		i := slices.IndexFunc(d.children, func(c *dir) bool { return c.name == name && c.parent == d })
		if i < 0 {
			return nil
		}
		d = d.children[i]
	}
	return d
}

// beneath returns path relative to root, if it is inside. Both must be clean.
func beneath(root, path string) (string, bool) {
	if root == "" {
		return "", false
	}
	return strings.CutPrefix(path, strings.TrimSuffix(root, "/")+"/")
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func rootError(err error) error { return fmt.Errorf("reading the task's directory: %w", err) }
