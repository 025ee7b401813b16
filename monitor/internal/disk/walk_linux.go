package disk

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

const (
	// maxOpenDirs bounds the descriptors of a walk. Below this depth it closes
	// each directory on the way down and comes back through "..".
	maxOpenDirs = 32
	// dirWeight is the cost of reading a directory, in stats.
	dirWeight = 5
)

// visit reads d if it is not clean, then the directories beneath it that this
// round wants. It may replace *fd, with -1 if d could not be opened again.
func (w *walker) visit(d *dir, fd *int, depth int) error {
	d.onPath, d.wanted, w.dirfd = true, 0, *fd
	defer func() { d.onPath = false }()
	if d.state == touched {
		if err := w.readHotFiles(d, *fd); err != nil {
			return err
		}
	}
	if d.state == dirty {
		if err := w.list(d, *fd); err != nil {
			return err
		}
	}
	for _, child := range d.children {
		if child.parent != d || child.wanted != w.round {
			continue
		}
		if err := w.pace.step(dirWeight); err != nil {
			return err
		}
		childFD, err := w.enter(*fd, child.name, child)
		if vanished(err) {
			w.tree.mark(d, dirty)
			continue
		} else if err != nil {
			w.markUnreadable(child, *fd)
			continue
		}
		if depth >= maxOpenDirs {
			_ = unix.Close(*fd)
			*fd = -1
		}
		err = w.visit(child, &childFD, depth+1)
		if childFD >= 0 {
			if *fd < 0 {
				*fd, _ = w.enter(childFD, "..", d) // on failure, the rest waits for the next round
			}
			_ = unix.Close(childFD)
		}
		if err != nil || *fd < 0 {
			return err
		}
	}
	return nil
}

// enter opens a directory, and makes sure that it is the one expected.
func (w *walker) enter(dirfd int, name string, want *dir) (int, error) {
	fd, err := openDir(dirfd, name)
	if err != nil {
		return -1, err
	}
	info, err := statFD(fd)
	if err == nil && (info.ino != want.ino || info.dev != w.tree.dev) {
		err = unix.ESTALE
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// markUnreadable counts a directory that cannot be opened as empty, as du does.
func (w *walker) markUnreadable(d *dir, parentFD int) {
	info, _ := statAt(parentFD, d.name, unix.AT_SYMLINK_NOFOLLOW) // zero is a lower bound too
	w.tree.releaseLinks(d)
	w.tree.setTotals(d, info.bytes, 0, 0)
	w.adopt(d, nil)
	d.state, d.hot = clean, nil
	w.tree.unreadable = append(w.tree.unreadable, d)
}

// subdir is a directory as its parent lists it.
type subdir struct {
	name string
	ino  uint64
}

// listing is what has been read of one directory.
type listing struct {
	files      int64
	entries    int
	subdirs    []subdir
	incomplete bool
}

// list reads all of one directory. If it fails, d stays dirty.
func (w *walker) list(d *dir, fd int) error {
	if d.parent == nil {
		if _, err := unix.Seek(fd, 0, io.SeekStart); err != nil {
			return fmt.Errorf("reading the task's directory: %w", err)
		}
	}
	w.listing++
	w.watches.arm(d, fd) // first, so that whatever the listing misses raises an event
	w.tree.releaseLinks(d)
	for name := range d.hot {
		d.hot[name] = hotFile{}
	}

	var found listing
	for {
		n, err := unix.Getdents(fd, w.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil && !vanished(err) {
			if d.parent == nil {
				return fmt.Errorf("reading the task's directory: %w", err)
			}
			found.incomplete = true
		}
		if n <= 0 {
			break
		}
		for entry := range dirents(w.buffer[:n]) {
			w.add(d, fd, entry, &found)
			if err := w.pace.step(1); err != nil {
				return err
			}
		}
		if w.watches.worthStarting(found.entries - d.entries) {
			return errWorthWatching
		}
	}

	w.tree.setTotals(d, w.ownBytes(d, fd), found.files, found.entries)
	d.state, d.read = clean, w.pass
	w.adopt(d, found.subdirs)
	w.watches.updateHotFiles(d, fd)
	if found.incomplete {
		w.tree.unreadable = append(w.tree.unreadable, d)
	}
	return nil
}

// add counts one entry of d.
func (w *walker) add(d *dir, fd int, entry dirent, found *listing) {
	found.entries++
	_, hot := d.hot[string(entry.name)]
	if hot {
		delete(d.hot, string(entry.name)) // unless it proves to be a plain file
	}
	if w.tree.isVolume(d, entry.name) {
		return
	}
	var info inode
	switch err := w.stat.entry(fd, entry.name, &info); {
	case vanished(err):
		// A known directory was probably just renamed. Keeping it saves reading it
		// all again, but its totals are no evidence until it has been seen.
		if known := w.tree.dirs[entry.ino]; entry.isDir && known != nil && known.parent == d {
			found.subdirs = append(found.subdirs, subdir{known.name, known.ino})
			w.tree.mark(known, dirty)
			known.wanted = w.round
		}
	case err != nil:
		found.incomplete = true
	case info.dev != w.tree.dev || info.mountPoint:
	case info.isDir():
		found.subdirs = append(found.subdirs, subdir{string(entry.name), info.ino})
	case w.tree.isLink(&info):
		w.addLink(d, entry.name, &info)
	default:
		found.files += info.bytes
		w.noteFile(d, entry.name, &info)
		if hot {
			d.hot[string(entry.name)] = hotFile{bytes: info.bytes}
		}
	}
}

// ownBytes measures the directory itself.
func (w *walker) ownBytes(d *dir, fd int) int64 {
	info, err := statFD(fd)
	if err != nil {
		w.tree.unreadable = append(w.tree.unreadable, d)
		return 0
	}
	w.sawChange = w.sawChange || info.changedSince(w.since)
	if info.names == 0 { // it has been removed
		return 0
	}
	// A second name for a file can be made, written through and removed without
	// one event in the directory that counts the file.
	w.watches.suspect = w.watches.suspect || !w.whole && info.changedSince(w.beganBefore)
	if w.confirmation != nil && info.changedSince(w.confirmation.began) {
		w.confirmation.uncertain += max(0, info.bytes-d.own)
	}
	return info.bytes
}

// adopt makes subdirs the children of d, wherever they were before.
func (w *walker) adopt(d *dir, subdirs []subdir) {
	w.listing++
	before := d.children
	d.children = make([]*dir, 0, len(subdirs))
	for _, sub := range subdirs {
		child := w.tree.dirs[sub.ino]
		switch {
		case child == nil:
			child = &dir{ino: sub.ino, wanted: w.round, found: w.pass}
			w.tree.dirs[sub.ino] = child
			w.tree.mark(child, dirty)
		case child.onPath: // an ancestor has been moved in here
			w.tree.mark(d, dirty)
			continue
		case child.listed == w.listing: // renamed during the listing
			child.name = sub.name
			continue
		}
		child.parent, child.name, child.listed = d, sub.name, w.listing
		d.children = append(d.children, child)
	}
	for _, child := range before {
		if child.parent == d && child.listed != w.listing {
			child.parent = nil
			w.orphans = append(w.orphans, child)
		}
	}
}

// readHotFiles measures the touched files of d. It leaves d dirty if one of
// them is no longer a plain file.
func (w *walker) readHotFiles(d *dir, fd int) error {
	w.listing++
	for name, file := range d.hot {
		if !file.touched {
			continue
		}
		if err := w.pace.step(1); err != nil {
			return err
		}
		var info inode
		entry := append([]byte(name), 0)[:len(name)]
		switch err := w.stat.entry(fd, entry, &info); {
		case vanished(err):
			info.bytes = 0
			delete(d.hot, name)
		case err != nil, info.isDir(), info.dev != w.tree.dev, info.mountPoint, w.tree.isLink(&info), w.tree.isVolume(d, entry):
			d.state = dirty
			return nil
		default:
			w.noteFile(d, entry, &info)
			d.hot[name] = hotFile{bytes: info.bytes}
		}
		w.tree.setTotals(d, d.own, d.files+info.bytes-file.bytes, d.entries)
	}
	if w.watches.inotify == nil { // the hot files were forgotten after d was marked
		d.state = dirty
		return nil
	}
	w.tree.setTotals(d, w.ownBytes(d, fd), d.files, d.entries)
	d.state = clean
	return nil
}

// noteFile is told of each file that a pass counts.
func (w *walker) noteFile(d *dir, name []byte, info *inode) {
	w.sawChange = w.sawChange || info.changedSince(w.since)
	if info.bytes == 0 {
		return
	}
	if w.confirmation != nil {
		w.confirmation.count(w, d, name, info)
	}
	if info.changedSince(w.began - int64(recently)) {
		w.changing.add(d, name, info)
	}
	w.large.add(w.tree, d, name, info)
	if w.watches.inotify != nil && mayResize(info, w.began) {
		w.watches.resizable.add(d, name, info)
	}
}
