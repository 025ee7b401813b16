package disk

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// maxSightings bounds the files that a pass comes back to, for each purpose.
const maxSightings = 256

// sighting is a file worth coming back to.
type sighting struct {
	dir   *dir
	name  string
	ino   uint64
	bytes int64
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

// revisit measures a file again, if it is still where it was seen.
func (t *tree) revisit(file sighting) (inode, bool) {
	info, err := statAt(t.fd, file.dir.path(file.name), unix.AT_SYMLINK_NOFOLLOW)
	return info, err == nil && info.ino == file.ino && info.dev == t.dev
}

// marked says whether the pass is going to measure the file anyway.
func (s sighting) marked() bool { return s.dir.state == dirty || s.dir.hot[s.name].touched }

// maySettle says whether a file's blocks can change with no event. XFS takes
// back what it allocated past the end. ext4 adds and frees index blocks as it
// writes out a file with more extents than the inode holds, which is four.
func (t *tree) maySettle(info *inode) bool {
	const (
		fourBlocks     = 16 << 10
		writebackDelay = 45 * time.Second
	)
	return info.bytes > info.size+info.size/1024+2*fourBlocks ||
		info.bytes > fourBlocks && info.changedSince(t.began-int64(writebackDelay))
}

// touchSettled touches the unsettled files whose size has changed.
func (t *tree) touchSettled() {
	for _, file := range t.unsettled.take() {
		if file.marked() {
			continue
		}
		if info, ok := t.revisit(file); !ok || info.bytes != file.bytes {
			t.touch(file.dir, []byte(file.name))
		} else if t.maySettle(&info) {
			t.unsettled.add(file.dir, []byte(file.name), &info)
		}
	}
}
