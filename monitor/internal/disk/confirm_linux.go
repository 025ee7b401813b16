package disk

import (
	"slices"
	"time"
)

// recently is how long a file that changed is expected to change again.
const recently = 5 * time.Second

// confirmation turns a pass, which takes time, into a lower bound on what the
// task held at the instant when it began.
//
// A file whose ctime is older than that instant has not since been made,
// written, linked or renamed, so the pass meets it once and at its old size.
// Any other file counts only up to the size that it had at the instant. That is
// known for the files that the previous pass saw changing, which are measured
// again as this one begins.
type confirmation struct {
	instant   int64 // by fileClock
	known     map[uint64]knownSize
	uncertain int64 // counted by the pass, but perhaps not held at the instant
}

// knownSize is a changing file's size at the instant. It counts once.
type knownSize struct {
	bytes   int64
	usedIn  *dir
	listing uint64
}

func newConfirmation() *confirmation {
	return &confirmation{instant: fileClock(), known: map[uint64]knownSize{}}
}

// setKnownSizes notes the files that this pass will measure. The others are
// already counted, in totals that are up to date.
func (c *confirmation) setKnownSizes(files []fileRef) {
	for _, file := range files {
		if file.bytes > 0 && file.marked() {
			c.known[file.ino] = knownSize{bytes: file.bytes}
		}
	}
}

// count takes a file that a listing of d found.
func (c *confirmation) count(d *dir, listing uint64, info *inode) {
	size, known := c.known[info.ino]
	switch {
	case known && (size.usedIn == nil || size.usedIn == d && size.listing != listing): // a second listing replaces the first
		c.known[info.ino] = knownSize{size.bytes, d, listing}
		c.uncertain += max(0, info.bytes-size.bytes)
	case known || info.changedSince(c.instant):
		c.uncertain += info.bytes
	}
}

// excludeUnread leaves out the directories that the pass had to read and could not
// reach, with all that is beneath them: they may have left the tree.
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
