package disk

import (
	"errors"
	"io"
	"strings"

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
func (t *tree) visit(d *dir, fd *int, depth int) error {
	d.onPath, d.wanted = true, 0
	defer func() { d.onPath = false }()
	if d.state == touched {
		if err := t.readHotFiles(d, *fd); err != nil {
			return err
		}
	}
	if d.state == dirty {
		if err := t.list(d, *fd); err != nil {
			return err
		}
	}
	for _, child := range d.children {
		if child.parent != d || child.wanted != t.round {
			continue
		}
		if err := t.pace.step(dirWeight); err != nil {
			return err
		}
		childFD, err := t.enter(*fd, child.name, child)
		if vanished(err) {
			t.mark(d, dirty)
			continue
		} else if err != nil {
			t.giveUp(child, *fd)
			continue
		}
		if depth >= maxOpenDirs {
			_ = unix.Close(*fd)
			*fd = -1
		}
		err = t.visit(child, &childFD, depth+1)
		if childFD >= 0 {
			if *fd < 0 {
				*fd, _ = t.enter(childFD, "..", d) // on failure, the rest waits for the next round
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
func (t *tree) enter(dirfd int, name string, want *dir) (int, error) {
	fd, err := openDir(dirfd, name)
	if err != nil {
		return -1, err
	}
	info, err := statFD(fd)
	if err == nil && (info.ino != want.ino || info.dev != t.dev) {
		err = unix.ESTALE
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// giveUp counts a directory that cannot be opened as empty, as du does.
func (t *tree) giveUp(d *dir, parentFD int) {
	info, _ := statAt(parentFD, d.name, unix.AT_SYMLINK_NOFOLLOW) // zero is a lower bound too
	t.releaseLinks(d)
	t.setTotals(d, info.bytes, 0, 0)
	t.adopt(d, nil)
	d.state, d.hot = clean, nil
	t.unreadable = append(t.unreadable, d)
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
func (t *tree) list(d *dir, fd int) error {
	if d == t.root {
		if _, err := unix.Seek(fd, 0, io.SeekStart); err != nil {
			return rootError(err)
		}
	}
	t.listing++
	t.watch(d, fd) // first, so that whatever the listing misses raises an event
	t.releaseLinks(d)
	for name := range d.hot {
		d.hot[name] = hotFile{}
	}

	var found listing
	for {
		n, err := unix.Getdents(fd, t.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil && !vanished(err) {
			if d == t.root {
				return rootError(err)
			}
			found.incomplete = true
		}
		if n <= 0 {
			break
		}
		for entry := range dirents(t.buffer[:n]) {
			t.add(d, fd, entry, &found)
			if err := t.pace.step(1); err != nil {
				return err
			}
		}
		if t.worthWatching(found.entries - d.entries) {
			return errWorthWatching
		}
	}

	t.setTotals(d, t.ownBytes(d, fd), found.files, found.entries)
	d.state, d.read = clean, t.pass
	t.adopt(d, found.subdirs)
	t.followNames(d, fd)
	if found.incomplete {
		t.unreadable = append(t.unreadable, d)
	}
	return nil
}

// add counts one entry of d.
func (t *tree) add(d *dir, fd int, entry dirent, found *listing) {
	found.entries++
	_, hot := d.hot[string(entry.name)]
	if hot {
		delete(d.hot, string(entry.name)) // unless it proves to be a plain file
	}
	if t.isVolume(d, entry.name) {
		return
	}
	var info inode
	switch err := t.stat.entry(fd, entry.name, &info); {
	case vanished(err):
		// A known directory was probably just renamed. Keeping it saves reading it
		// all again, but its totals are no evidence until it has been seen.
		if known := t.dirs[entry.ino]; entry.isDir && known != nil && known.parent == d {
			found.subdirs = append(found.subdirs, subdir{known.name, known.ino})
			t.mark(known, dirty)
			known.wanted = t.round
		}
	case err != nil:
		found.incomplete = true
	case info.dev != t.dev || info.mountPoint:
	case info.isDir():
		found.subdirs = append(found.subdirs, subdir{string(entry.name), info.ino})
	case t.isLink(&info):
		t.addLink(d, entry.name, &info)
	default:
		found.files += info.bytes
		t.observe(d, entry.name, &info)
		if hot {
			d.hot[string(entry.name)] = hotFile{bytes: info.bytes}
		}
	}
}

func (t *tree) isVolume(d *dir, name []byte) bool {
	for _, volume := range t.volumes {
		if volume[strings.LastIndexByte(volume, '/')+1:] == string(name) && volume == d.path(string(name)) {
			return true
		}
	}
	return false
}

// ownBytes measures the directory itself.
func (t *tree) ownBytes(d *dir, fd int) int64 {
	info, err := statFD(fd)
	if err != nil {
		t.unreadable = append(t.unreadable, d)
		return 0
	}
	// A second name for a file can be made, written through and removed without
	// one event in the directory that counts the file.
	t.suspect = t.suspect || !t.whole && info.changedSince(t.beganBefore)
	if t.proof != nil && info.changedSince(t.proof.instant) {
		t.proof.doubt += max(0, info.bytes-d.own)
	}
	return info.bytes
}

// adopt makes subdirs the children of d, wherever they were before.
func (t *tree) adopt(d *dir, subdirs []subdir) {
	t.listing++
	before := d.children
	d.children = make([]*dir, 0, len(subdirs))
	for _, sub := range subdirs {
		child := t.dirs[sub.ino]
		switch {
		case child == nil:
			child = &dir{ino: sub.ino, wanted: t.round}
			t.dirs[sub.ino] = child
			t.mark(child, dirty)
		case child.onPath: // an ancestor has been moved in here
			t.mark(d, dirty)
			continue
		case child.listed == t.listing: // renamed during the listing
			child.name = sub.name
			continue
		}
		child.parent, child.name, child.listed = d, sub.name, t.listing
		d.children = append(d.children, child)
	}
	for _, child := range before {
		if child.parent == d && child.listed != t.listing {
			child.parent = nil
			t.orphans = append(t.orphans, child)
		}
	}
}
