package disk

import (
	"slices"
	"time"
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

// recently is how long a file that changed is expected to change again.
const recently = 5 * time.Second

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

// restat measures files again in one quick run. One that is not found is left
// with no size.
func (t *tree) restat(files []sighting) {
	for i := range files {
		file := &files[i]
		file.bytes = 0
		if info, ok := t.revisit(*file); ok {
			file.bytes = info.bytes
		}
	}
}

// vouch issues vouchers for the files that this pass will measure. The others
// are already counted, in totals that stand.
func (t *tree) vouch(files []sighting) {
	for _, file := range files {
		if file.bytes > 0 && file.marked() {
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
