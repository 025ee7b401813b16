package disk

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// proof turns a pass, which takes time, into a lower bound on what the task held
// at the instant when it began.
//
// A file whose ctime is older than that instant has not since been made,
// written, linked or renamed, so the pass meets it once and at its old size.
// Any other file is in doubt, except up to the size that it had at the instant.
// That is known for the files that the previous pass saw changing, which are
// measured again as this one begins.
type proof struct {
	instant int64 // by fileClock
	vouched map[uint64]voucher
	doubt   int64 // counted by the pass, but perhaps not held at the instant
}

// voucher is a changing file's size at the instant. It is good for one sighting.
type voucher struct {
	bytes   int64
	usedIn  *dir
	listing uint64
}

func newProof() *proof { return &proof{instant: fileClock(), vouched: map[uint64]voucher{}} }

// sighting is a file worth coming back to.
type sighting struct {
	dir   *dir
	name  string
	ino   uint64
	bytes int64
}

const (
	maxSightings = 512
	recently     = 5 * time.Second
	// writebackDelay is how long the kernel may take to give data its blocks.
	writebackDelay = 45 * time.Second
)

// observe is told of each file that a pass counts.
func (t *tree) observe(d *dir, name []byte, info *inode) {
	if info.bytes == 0 {
		return
	}
	if info.changedSince(t.began - int64(recently)) {
		t.recent.add(d, name, info)
	}
	if t.watcher != nil && t.maySettle(info) {
		t.unsettled.add(d, name, info)
	}
	if t.proof == nil {
		return
	}
	v, vouched := t.proof.vouched[info.ino]
	switch {
	case vouched && (v.usedIn == nil || v.usedIn == d && v.listing != t.listing): // a second listing replaces the first
		t.proof.vouched[info.ino] = voucher{v.bytes, d, t.listing}
		t.proof.doubt += max(0, info.bytes-v.bytes)
	case vouched || info.changedSince(t.proof.instant):
		t.proof.doubt += info.bytes
	}
}

// maySettle says whether a file's blocks can change with no event. XFS takes
// back what it allocated past the end; ext4 adds index blocks to a large or
// sparse file as it writes that out.
func (t *tree) maySettle(info *inode) bool {
	const slack, large = 32 << 10, 64 << 20
	if info.bytes > info.size+slack+info.size/1024 {
		return true
	}
	return (info.bytes >= large || info.bytes < info.size-slack) && info.changedSince(t.began-int64(writebackDelay))
}

// sightings is a list of bounded length that keeps the largest files.
type sightings struct {
	files []sighting
	floor int64 // no file of this size or less is wanted any more
}

func (s *sightings) add(d *dir, name []byte, info *inode) {
	if info.bytes <= s.floor {
		return
	}
	s.files = append(s.files, sighting{d, string(name), info.ino, info.bytes})
	if len(s.files) == maxSightings {
		slices.SortFunc(s.files, func(a, b sighting) int { return cmp.Compare(b.bytes, a.bytes) })
		s.files, s.floor = s.files[:maxSightings/2], s.files[maxSightings/2].bytes
	}
}

// take empties the list.
func (s *sightings) take() []sighting {
	files := s.files
	*s = sightings{}
	return files
}

// restat measures files again in one quick run. One that is not found is left
// with no size.
func (t *tree) restat(files []sighting) {
	for i := range files {
		file := &files[i]
		file.bytes = 0
		info, err := statAt(t.fd, file.dir.path(file.name), unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && info.ino == file.ino && info.dev == t.dev {
			file.bytes = info.bytes
		}
	}
}

// vouch issues vouchers for the files that this pass will measure. The others
// are already counted, in totals that stand.
func (t *tree) vouch(files []sighting) {
	for _, file := range files {
		if file.bytes > 0 && (file.dir.state == dirty || file.dir.hot[file.name].touched) {
			t.proof.vouched[file.ino] = voucher{bytes: file.bytes}
		}
	}
}

// doubtStale doubts the directories that the pass had to read and could not
// reach, with all that is beneath them: they may have left the tree.
func (t *tree) doubtStale() {
	stale := slices.DeleteFunc(slices.Clone(t.queue), func(d *dir) bool { return d.read == t.pass })
	seen := map[*dir]bool{}
	for len(stale) > 0 {
		d := stale[len(stale)-1]
		stale = stale[:len(stale)-1]
		if seen[d] {
			continue
		}
		seen[d] = true
		t.proof.doubt += d.own + d.files
		for _, l := range d.links {
			t.proof.doubt += l.bytes
		}
		stale = append(stale, d.children...)
	}
}
