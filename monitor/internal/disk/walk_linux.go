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
	// maxDepth bounds its stack. What lies deeper is not counted.
	maxDepth = 4000
	// dirWeight is the cost of reading a directory, in stats.
	dirWeight = 5
	// largeDirBytes is the size from which a confirmation treats a directory's own
	// blocks as it does a file's.
	largeDirBytes = 64 << 10
)

// listing is a directory that is being read.
type listing struct {
	summary
	id      fileID
	fd      int // -1 if it could not be opened again
	depth   int
	unnamed int64 // bytes beneath it that the list of the largest directories lacks
	// arrived is set if it may have come from outside since the confirmation began.
	arrived    bool
	incomplete bool
}

// revisit counts the known directory at w.path, and all that is beneath it. It
// returns the bytes that the list of the largest directories lacks.
func (w *walker) revisit(id fileID, depth int) (unnamed int64, err error) {
	if met, _ := w.seen.has(id); met {
		return 0, nil
	}
	if w.willRead(id) {
		return w.reread(id, depth)
	}
	d := w.watches.dirs[id]
	d.met = true
	w.seen.add(id)
	w.bytes, w.weight, w.dirs = w.bytes+d.bytes, w.weight+d.weight, w.dirs+1
	for _, file := range d.largest {
		w.noteLargeFile(file)
	}
	unnamed = d.bytes
	for _, sub := range d.subdirs {
		length := w.push(sub.name)
		bytes, err := w.revisit(sub.id, depth+1)
		w.path = w.path[:length]
		if err != nil {
			return 0, err
		}
		unnamed += bytes
	}
	return w.noteDirectory(unnamed), nil
}

// reread reads a root, or a changed directory whose parent has not changed.
func (w *walker) reread(id fileID, depth int) (unnamed int64, err error) {
	l := &listing{id: id, fd: w.root.fd, depth: depth}
	if depth == 0 {
		if _, err := unix.Seek(l.fd, 0, io.SeekStart); err != nil {
			return 0, fmt.Errorf("reading the task's directory: %w", err)
		}
	} else {
		if l.fd, err = openKnown(w.root.fd, string(w.path), dirFlags, id); err != nil {
			return 0, errMustWalk
		}
		defer func() { _ = unix.Close(l.fd) }()
	}
	info, err := statFD(l.fd)
	if err != nil {
		return 0, fmt.Errorf("reading the task's directory: %w", err)
	}
	err = w.read(l, &info)
	return l.unnamed, err
}

// push extends w.path, unless that is too long to be of use, and returns the length
// to cut it back to.
func (w *walker) push(name string) (length int) {
	length = len(w.path)
	if length > unix.PathMax {
		return length
	}
	if length > 0 {
		w.path = append(w.path, '/')
	}
	w.path = append(w.path, name...)
	return length
}

// read counts an open directory, and all that is beneath it.
func (w *walker) read(l *listing, info *inode) error {
	if err := w.beginListing(l, info); err != nil {
		return err
	}
	var unread []byte
	for l.fd >= 0 {
		entry, ok := nextDirent(&unread)
		if !ok {
			var err error
			if unread, err = w.readMore(l); err != nil {
				return err
			}
			if len(unread) == 0 {
				break
			}
			continue
		}
		if err := w.pace.step(1); err != nil {
			return err
		}
		var info inode
		if !w.examine(l, entry.name, &info) {
			continue
		}
		if !info.isDir() {
			if err := w.addFile(l, entry.name, &info); err != nil {
				return err
			}
			continue
		}
		if err := w.addSubdir(l, string(entry.name), &info); err != nil {
			return err
		}
		if l.depth >= maxOpenDirs { // it has been opened anew, and its buffer used
			unread = nil
			if _, err := unix.Seek(l.fd, entry.next, io.SeekStart); err != nil {
				l.incomplete = true
				break
			}
		}
	}
	w.endListing(l)
	return nil
}

// beginListing arms the directory's watch first, so that whatever the listing misses
// raises an event.
func (w *walker) beginListing(l *listing, info *inode) error {
	if w.watches != nil {
		err := errors.New("its directories are nested too deeply")
		if l.depth < maxOpenDirs {
			err = w.watches.arm(l.id, l.fd)
		}
		if err != nil {
			w.giveUpWatching(err)
		}
	}
	if w.watches == nil && !w.whole {
		return errMustWalk
	}
	w.seen.add(l.id)
	l.weight = dirWeight
	w.weight, w.dirs = w.weight+dirWeight, w.dirs+1
	if info.names == 0 { // it has been removed
		return nil
	}
	l.bytes = info.bytes
	w.bytes += info.bytes
	if w.confirmation != nil && l.depth > 0 {
		l.arrived = l.arrived || w.confirmation.hasArrived(info)
	}
	if l.arrived || info.bytes >= largeDirBytes {
		w.noteChange(l, []byte("."), info)
	}
	return nil
}

func (w *walker) endListing(l *listing) {
	w.incomplete = w.incomplete || l.incomplete
	l.unnamed = w.noteDirectory(l.unnamed + l.bytes)
	if w.watches == nil {
		return
	}
	d := w.watches.dirs[l.id]
	d.summary = l.summary
	if !l.incomplete {
		delete(w.watches.marked, d)
	}
}

// readMore returns the next of a directory's entries, or none at its end.
func (w *walker) readMore(l *listing) ([]byte, error) {
	if w.startWatching() {
		return nil, errMustWalk
	}
	entries, err := readDirents(l.fd, w.buffer(l.depth))
	if err != nil && !vanished(err) {
		if l.depth == 0 {
			return nil, fmt.Errorf("reading the task's directory: %w", err)
		}
		l.incomplete = true
	}
	return entries, nil
}

// examine describes an entry, and says whether it counts.
func (w *walker) examine(l *listing, name []byte, info *inode) bool {
	l.weight++
	w.weight++
	if w.tree.isVolume(w.path, name) {
		return false
	}
	if err := w.stat.entry(l.fd, name, info); err != nil {
		l.incomplete = l.incomplete || !vanished(err)
		return false
	}
	return w.tree.holds(info)
}

func (w *walker) addFile(l *listing, name []byte, info *inode) error {
	if info.names > 1 {
		// Making a link raises no event where the first name is, so a summary may have the
		// file already. So may one of this pass, if the link is newer than that.
		if !w.whole {
			return errMustWalk
		}
		l.hasLinks = true
		w.needWalk = w.needWalk || info.changedSince(w.began)
		if met, certain := w.seen.has(info.fileID); met {
			l.incomplete = l.incomplete || !certain && info.bytes > 0
			return nil
		}
		w.seen.add(info.fileID)
	}
	if info.bytes == 0 {
		return nil
	}
	if w.tree.mayHaveBorrowed(info) { // asked here too, so that most files need no string
		w.tree.subtractLent(info, l.fd, string(name), unix.O_NOFOLLOW)
	}
	l.bytes += info.bytes
	w.bytes += info.bytes
	w.noteChange(l, name, info)
	if w.isLargeFile(info.bytes) {
		file := Place{string(name), info.bytes}
		l.largest = withPlace(l.largest, file)
		w.noteLargeFile(file)
	}
	return nil
}

// noteChange tells the confirmation, or the one that may follow, of a file.
func (w *walker) noteChange(l *listing, name []byte, info *inode) {
	if w.confirmation != nil {
		w.confirmation.count(l, name, info)
	}
	if w.limitBytes > 0 && info.bytes > w.changing.floor && info.changedSince(w.began-int64(recently)) {
		length := w.push(string(name))
		w.changing.add(fileRef{root: w.root.fd, path: string(w.path), dir: l.id, id: info.fileID, bytes: info.bytes})
		w.path = w.path[:length]
	}
}

func (w *walker) addSubdir(l *listing, name string, info *inode) (err error) {
	if w.watches != nil {
		l.subdirs = append(l.subdirs, subdir{name, info.fileID})
	}
	// A directory can be met again only if it has been moved, which sets its ctime.
	if met, certain := w.seen.has(info.fileID); met && (certain || info.changedSince(w.began)) {
		l.incomplete = l.incomplete || !certain
		return nil
	}
	var unnamed int64
	length := w.push(name)
	if w.willRead(info.fileID) {
		unnamed, err = w.descend(l, name, info)
	} else {
		unnamed, err = w.revisit(info.fileID, l.depth+1)
	}
	w.path = w.path[:length]
	l.unnamed += unnamed
	return err
}

// descend reads a subdirectory. One that cannot be opened counts as empty, as with du.
func (w *walker) descend(l *listing, name string, info *inode) (unnamed int64, err error) {
	if err := w.pace.step(dirWeight); err != nil {
		return 0, err
	}
	child := listing{id: info.fileID, depth: l.depth + 1, arrived: l.arrived}
	err = unix.ENAMETOOLONG
	if child.depth <= maxDepth {
		child.fd, err = openKnown(l.fd, name, dirFlags, child.id)
	}
	if vanished(err) {
		return 0, nil
	} else if err != nil {
		l.incomplete = true
		l.bytes += info.bytes
		w.bytes += info.bytes
		return 0, nil
	}
	if l.depth >= maxOpenDirs {
		_ = unix.Close(l.fd)
	}
	err = w.read(&child, info)
	if l.depth >= maxOpenDirs {
		w.reopen(l, child.fd)
	}
	_ = unix.Close(child.fd)
	return child.unnamed, err
}

// reopen comes back to a directory from its child. If it has changed, some file
// systems may now list an entry twice, so the age of its files proves nothing.
func (w *walker) reopen(l *listing, childFD int) {
	l.fd, _ = openKnown(childFD, "..", dirFlags, l.id)
	info, err := statFD(l.fd)
	l.incomplete = l.incomplete || err != nil
	l.arrived = l.arrived || w.confirmation != nil && info.changedSince(w.began)
}
