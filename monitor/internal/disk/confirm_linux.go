package disk

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// recently is how long a file that changed is expected to change again.
	recently = 2 * time.Second

	// A sweep measures every changing file once. There are fewer sweeps of very
	// many files, to keep to about sweepStats calls.
	minSweeps, maxSweeps = 4, 16
	sweepStats           = 64 << 10

	// A file that moves too often for the sweeps counts once minPasses have found
	// it, and is forgotten once maxMisses in a row have not.
	minPasses, maxMisses = 16, 4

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
//   - a swept file counts once, at the smallest size that it was seen to have;
//   - any other file does not count, and is swept in the next attempt.
//
// Files that take turns to be large would have to be large at every one of their
// own measurements to pass for files that are large together.
type confirmation struct {
	files map[uint64]*changingFile

	// The attempt in progress.
	began     int64 // by fileClock
	uncertain int64 // counted by the pass, but not part of the bound
	chasing   bool  // a moving file would count after more passes
}

type changingFile struct {
	fileRef // where the latest pass found it

	// Of all the passes:
	passes, misses int
	smallest       int64

	// Of the attempt in progress:
	swept     int64 // its smallest size in the sweeps
	moved     bool  // a sweep did not find it
	expected  bool  // the pass is going to measure it
	countedIn *dir
	listing   uint64 // the one that counted it, or zero
}

// begin starts an attempt, given the changing files that the last pass found.
func (c *confirmation) begin(w *walker, found []fileRef) error {
	for _, file := range c.files {
		file.misses++
	}
	for _, ref := range found {
		file := c.files[ref.ino]
		if file == nil || file.born != ref.born {
			file = &changingFile{smallest: ref.bytes, misses: 1}
			c.files[ref.ino] = file
		}
		if file.misses > 0 { // a pass can find a file twice
			file.passes++
		}
		file.fileRef, file.smallest, file.misses = ref, min(file.smallest, ref.bytes), 0
	}
	maps.DeleteFunc(c.files, func(_ uint64, file *changingFile) bool { return file.misses >= maxMisses })
	c.began = fileClock()
	return c.sweep(w)
}

// sweep measures the files in order of size, so that the largest are measured
// within microseconds of one another.
func (c *confirmation) sweep(w *walker) error {
	files := slices.SortedFunc(maps.Values(c.files), func(a, b *changingFile) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, file := range files {
		file.swept, file.moved = file.bytes, false
	}
	for range max(minSweeps, min(maxSweeps, sweepStats/(len(files)+1))) {
		for _, file := range files {
			if file.moved {
				continue
			}
			if info, ok := w.tree.restat(file.fileRef); ok {
				file.swept, file.smallest, file.misses = min(file.swept, info.bytes), min(file.smallest, info.bytes), 0
			} else {
				file.moved = true
			}
		}
		if err := w.pace.step(len(files)); err != nil {
			return err
		}
	}
	return nil
}

// beginPass is called once the pass has marked what it will read. A file that
// it will not read is in a total already, and must not count again elsewhere.
func (c *confirmation) beginPass(t *tree) {
	c.uncertain, c.chasing = 0, false
	for _, file := range c.files {
		file.expected = file.dir == nil || file.marked() || t.dirs[file.dir.ino] != file.dir
		file.listing = 0
	}
}

// count takes a file that a listing of d found. d is nil for a deleted file.
func (c *confirmation) count(w *walker, d *dir, info *inode) {
	since := c.began
	if info.bytes >= longCallBytes {
		since -= int64(longCall)
	}
	file := c.files[info.ino]
	if file != nil {
		file.smallest = min(file.smallest, info.bytes)
	}
	// A directory that is new to the tree may have just come in from outside.
	unchanged := !info.changedSince(since) && (d == nil || d.found != w.pass)
	switch {
	case unchanged && (d != nil || file == nil || file.listing == 0): // a file can be given its first name mid-pass
	// A second listing of a directory replaces the first.
	case file != nil && file.expected && (file.listing == 0 || d != nil && file.countedIn == d && file.listing != w.listing):
		c.uncertain += max(0, info.bytes-c.heldBytes(file, info))
	default:
		c.uncertain += info.bytes
		return
	}
	if file != nil {
		file.countedIn, file.listing = d, w.listing
	}
}

// heldBytes is the least that the file held during the sweeps, given that the
// pass has found its inode number again.
func (c *confirmation) heldBytes(f *changingFile, info *inode) int64 {
	switch {
	case !f.moved:
		return f.swept
	case f.born == 0 || f.born != info.born:
		return 0
	case f.passes < minPasses:
		c.chasing = c.chasing || f.smallest > 0
		return 0
	}
	return f.smallest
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
