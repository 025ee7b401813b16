package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sys/unix"
)

// maxWatches bounds the directories that are watched. Each keeps its inode in the
// kernel's memory, over 1 KB that counts against the task's limit.
const maxWatches = 4096

// changes are the events that can alter a directory's total. The last close of
// a file is the only sign of writes through a mapping that has since gone.
const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE

// summary is what a pass found in one directory.
type summary struct {
	bytes    int64 // its own and its files'
	weight   int   // the cost of reading it, in stats
	hasLinks bool  // one of its files has several names
	subdirs  []subdir
	largest  []Place // its notable files, by name
}

type subdir struct {
	name string
	id   fileID
}

// watchedDir is a directory whose summary holds until its watch fires.
type watchedDir struct {
	summary
	watch int32 // zero once it has fired
	met   bool  // by the pass in progress
}

// watches remembers the directories of a large tree, and marks those that change, so
// that a pass reads only those. Directories are known by inode, so renaming a tree
// costs a reading of its old and new parents.
type watches struct {
	fd, shareFD int
	limit       int
	dirs        map[fileID]*watchedDir
	byWatch     map[int32]*watchedDir
	marked      map[*watchedDir]bool
}

func newWatches(fsType uint32, limit int) (*watches, error) {
	switch fsType {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
	default:
		return nil, fmt.Errorf("a file system of type %#x may change without inotify events", fsType)
	}
	shareFD, err := claimShare()
	if err != nil {
		return nil, err
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		_ = unix.Close(shareFD)
		return nil, fmt.Errorf("no inotify instance (raise fs.inotify.max_user_instances): %w", err)
	}
	return &watches{
		fd: fd, shareFD: shareFD, limit: limit,
		dirs: map[fileID]*watchedDir{}, byWatch: map[int32]*watchedDir{}, marked: map[*watchedDir]bool{},
	}, nil
}

func (w *watches) close() {
	_ = unix.Close(w.fd)
	_ = unix.Close(w.shareFD)
}

// arm watches a directory that is about to be read, and leaves it marked. A watch
// fires once, so a flood of writes costs neither the task nor the queue any more
// than one write does.
func (w *watches) arm(id fileID, fd int) error {
	d := w.dirs[id]
	if d == nil {
		if len(w.dirs) >= w.limit {
			return fmt.Errorf("it has more than %d directories", w.limit)
		}
		d = &watchedDir{}
		w.dirs[id] = d
	}
	d.met, w.marked[d] = true, true
	if d.watch != 0 {
		return nil
	}
	watch, err := unix.InotifyAddWatch(w.fd, fdPath(fd), changes|unix.IN_ONLYDIR|unix.IN_ONESHOT)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("no inotify watches left (raise fs.inotify.max_user_watches)")
	} else if err != nil {
		return fmt.Errorf("adding an inotify watch: %w", err)
	}
	d.watch = int32(watch)
	w.byWatch[d.watch] = d
	return nil
}

// unchanged returns a directory whose summary still holds, or nil.
func (w *watches) unchanged(id fileID) *watchedDir {
	d := w.dirs[id]
	if w.marked[d] {
		return nil
	}
	return d
}

func (w *watches) mark(id fileID) {
	if d := w.dirs[id]; d != nil {
		w.marked[d] = true
	}
}

// pending returns the cost of reading the marked directories, and whether any had links.
func (w *watches) pending() (weight int, hasLinks bool) {
	for d := range w.marked {
		weight += d.weight
		hasLinks = hasLinks || d.hasLinks
	}
	return weight, hasLinks
}

// forgetUnmet ends a pass, and says whether a directory that has gone had links.
func (w *watches) forgetUnmet() (hadLinks bool) {
	for id, d := range w.dirs {
		if d.met {
			d.met = false
			continue
		}
		if w.byWatch[d.watch] == d {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(d.watch)) // it may have gone with the directory
			delete(w.byWatch, d.watch)
		}
		delete(w.dirs, id)
		delete(w.marked, d)
		hadLinks = hadLinks || d.hasLinks
	}
	return hadLinks
}

// readEvents marks the directories whose watches have fired. It returns false if
// events were lost.
func (w *watches) readEvents(buffer []byte) bool {
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		for watch := range firedWatches(buffer[:n]) {
			if watch < 0 { // the queue overflowed
				return false
			}
			if d := w.byWatch[watch]; d != nil {
				delete(w.byWatch, watch)
				d.watch, w.marked[d] = 0, true
			}
		}
	}
}

// firedWatches yields the watch of each struct inotify_event.
func firedWatches(buffer []byte) iter.Seq[int32] {
	const lengthAt = 12
	return func(yield func(int32) bool) {
		for rest := buffer; len(rest) >= unix.SizeofInotifyEvent; {
			length := unix.SizeofInotifyEvent + int64(binary.NativeEndian.Uint32(rest[lengthAt:]))
			if length > int64(len(rest)) || !yield(int32(binary.NativeEndian.Uint32(rest))) {
				return
			}
			rest = rest[length:]
		}
	}
}
