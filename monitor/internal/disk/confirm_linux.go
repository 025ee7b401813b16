package disk

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// recently is how long a file that changed is expected to change again.
	recently = 2 * time.Second

	// A sweep measures every changing file once. There are fewer sweeps of very
	// many files, to keep to about sweepStats calls.
	minSweeps, maxSweeps = 4, 16
	sweepStats           = 2 << 10

	// maxPins bounds the descriptors held for files that move.
	maxPins = 256

	// A call sets a file's ctime as it begins, so a file of longCallBytes or more
	// may still be growing longCall after its ctime.
	longCallBytes = 1 << 20
	longCall      = time.Second
)

// confirmation turns a pass into a lower bound on what the task held at one time.
// The pass's total is not one: it can meet a moving file twice, or add up files
// that never existed together.
//
// Each attempt sweeps the files that were seen changing, several times in quick
// succession, and then makes a pass. The bound is what was there throughout:
//
//   - a file whose ctime is older than the first sweep counts in full, as does
//     a directory with no event;
//   - a swept file counts once, at the smallest size that it was seen to have, even
//     if it is gone before the pass comes;
//   - any other file does not count, and is swept in the next attempt. If it had
//     moved from where the sweeps looked, it is pinned, and swept by descriptor.
//
// Files that take turns to be large would have to be large at every one of their
// own measurements to pass for files that are large together.
type confirmation struct {
	files map[uint64]*changingFile
	pins  int

	// The attempt in progress.
	began     int64 // by fileClock
	uncertain int64 // counted by the pass, but not part of the bound
	complete  bool  // each file's ref is the last place where a pass counted it
}

type changingFile struct {
	fileRef // where the latest pass found it

	pin int // an O_PATH descriptor, or -1

	// Of the attempt in progress:
	swept     int64 // its smallest size in the sweeps
	moved     bool  // a sweep did not find it
	aliased   bool  // it may have a name that the sweeps did not look at
	expected  bool  // the pass is going to measure it
	countedIn *dir
	listing   uint64 // the one that counted it, or zero
}

// begin starts an attempt, given the changing files that the last pass found.
func (c *confirmation) begin(w *walker, list *fileList) error {
	c.complete = list.floor == 0
	before, found := c.files, list.take()
	c.files = make(map[uint64]*changingFile, len(found))
	for ino, file := range before {
		if file.pin >= 0 { // the pass may have missed it
			c.files[ino] = file
		}
	}
	for _, ref := range found {
		if file := c.files[ref.ino]; file != nil {
			file.fileRef = ref
		} else {
			c.files[ref.ino] = &changingFile{fileRef: ref, pin: -1}
		}
	}
	c.began = fileClock()
	return c.sweep(w)
}

func (c *confirmation) close() {
	for _, file := range c.files {
		c.unpin(file)
	}
}

// pin opens a file that a listing has just found.
func (c *confirmation) pin(file *changingFile, dirfd int, name []byte) {
	if file.pin >= 0 || c.pins >= maxPins {
		return
	}
	fd, err := unix.Openat(dirfd, string(name), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	file.pin = fd
	c.pins++
	if info, err := statFD(fd); err != nil || info.ino != file.ino {
		c.unpin(file)
	}
}

func (c *confirmation) unpin(file *changingFile) {
	if file.pin >= 0 {
		_ = unix.Close(file.pin)
		file.pin = -1
		c.pins--
	}
}

// sweep measures the files in order of size, so that the largest are measured
// within microseconds of one another.
func (c *confirmation) sweep(w *walker) error {
	files := slices.SortedFunc(maps.Values(c.files), func(a, b *changingFile) int { return bySize(a.fileRef, b.fileRef) })
	for _, file := range files {
		file.swept, file.moved, file.aliased = file.bytes, false, false
	}
	roots := w.tree.rootPaths()
	for range max(minSweeps, min(maxSweeps, sweepStats/(len(files)+1))) {
		for _, file := range files {
			if file.moved {
				continue
			}
			if info, ok := file.measure(w.tree, roots); ok {
				file.swept, file.aliased = min(file.swept, info.bytes), file.aliased || info.names > 1
			} else {
				file.swept, file.moved = 0, true
				c.unpin(file)
			}
		}
		if err := w.pace.step(len(files)); err != nil {
			return err
		}
	}
	return nil
}

// measure fails if the file is not where it was seen or, if it is pinned, has left the tree.
func (f *changingFile) measure(t *tree, roots []string) (inode, bool) {
	if f.pin < 0 {
		return t.restat(f.fileRef)
	}
	info, err := statFD(f.pin)
	path, _ := os.Readlink(fdPath(f.pin))
	path, removed := strings.CutSuffix(path, deletedSuffix)
	f.aliased = f.aliased || removed
	return info, err == nil && info.names > 0 && slices.ContainsFunc(roots, func(root string) bool {
		rel, inside := beneath(root, path)
		return inside && !t.inVolume(rel)
	})
}

// missedBytes is what the sweeps found in files that then eluded the pass. Of that,
// certain was inside the tree, and is in none of its totals.
func (c *confirmation) missedBytes() (missed, certain int64) {
	for _, file := range c.files {
		if file.expected && file.listing == 0 {
			missed += file.swept
			if c.complete && !file.aliased {
				certain += file.swept
			}
		}
	}
	return missed, certain
}

// beginPass is called once the pass has marked what it will read. A file that
// it will not read is in a total already, and must not count again elsewhere.
func (c *confirmation) beginPass(t *tree) {
	c.uncertain = 0
	for _, file := range c.files {
		file.expected = file.dir == nil || file.marked() || t.dirs[file.dir.ino] != file.dir
		file.listing = 0
	}
}

// count takes a file that a listing of d found. d is nil for a deleted file.
func (c *confirmation) count(w *walker, d *dir, name []byte, info *inode) {
	since := c.began
	if info.bytes >= longCallBytes {
		since -= int64(longCall)
	}
	file := c.files[info.ino]
	if file != nil && file.moved && d != nil {
		c.pin(file, w.dirfd, name)
	}
	// A directory that is new to the tree may have just come in from outside.
	unchanged := !info.changedSince(since) && (d == nil || d.found != w.pass)
	switch {
	case unchanged && (d != nil || file == nil || file.listing == 0): // a file can be given its first name mid-pass
	// A second listing of a directory replaces the first.
	case file != nil && file.expected && (file.listing == 0 || d != nil && file.countedIn == d && file.listing != w.listing):
		c.uncertain += max(0, info.bytes-file.swept)
	default:
		c.uncertain += info.bytes
		return
	}
	if file != nil {
		file.countedIn, file.listing = d, w.listing
	}
}

// excludeUnread leaves out the directories that the pass had to read and could
// not reach, with all that is beneath them: they may have left the tree.
func (c *confirmation) excludeUnread(t *tree, pass uint64) {
	stale := slices.DeleteFunc(slices.Clone(t.queue), func(d *dir) bool { return d.read == pass })
	seen := map[*dir]bool{}
	for len(stale) > 0 {
		d := stale[len(stale)-1]
		stale = stale[:len(stale)-1]
		if seen[d] {
			continue
		}
		seen[d] = true
		c.uncertain += d.own + d.files
		for _, l := range d.links {
			c.uncertain += l.bytes
		}
		stale = append(stale, d.children...)
	}
}
