package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// deletedSuffix is what /proc adds to the path of a name that was removed.
	deletedSuffix = " (deleted)"
	// maxOpenFiles bounds the deleted files that are counted, and the sizes that are remembered.
	maxOpenFiles = 4096
	// processWeight is the cost of opening a process's files in /proc, in stats.
	processWeight = 30
)

// openFiles is what a task's descriptors and mappings show of its directory,
// and that neither a walk nor inotify would.
type openFiles struct {
	deleted      []deletedFile
	deletedBytes int64
	largest      []Place // of the deleted files
	// written has the sizes of the files that can grow with no event, as through a mapping.
	written    map[fileID]int64
	incomplete bool // something could not be examined
	weight     int  // the cost of the search, in stats
}

// location is a path beneath one of the tree's roots.
type location struct {
	root int // its descriptor
	path string
}

// deletedFile has no name, but a process has it open or mapped.
type deletedFile struct {
	inode
	link string // in /proc
}

func (f *deletedFile) ref() fileRef {
	return fileRef{root: unix.AT_FDCWD, path: f.link, id: f.fileID, bytes: f.bytes}
}

// search is one look through the task's processes.
type search struct {
	openFiles
	walker *walker
	tree   *tree
	roots  map[string]int // by their paths in this mount namespace
	seen   inodeSet       // the deleted files
	before map[fileID]int64
}

// findOpenFiles marks the directories of written files whose size is not what it was before.
func findOpenFiles(w *walker, pids []int, before map[fileID]int64) (openFiles, error) {
	if len(pids) == 0 {
		return openFiles{}, nil
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return openFiles{incomplete: true}, nil
	}
	s := search{walker: w, tree: w.tree, roots: map[string]int{}, before: before}
	s.written = map[fileID]int64{}
	for _, r := range w.tree.roots {
		if path, err := r.path(); !s.failed(err) {
			s.roots[path] = r.fd
		}
	}
	for _, pid := range pids {
		if err := s.process(proc, pid); err != nil {
			return openFiles{}, err
		}
	}
	s.dropClosed()
	return s.openFiles, nil
}

// dropClosed keeps processes that take turns from being added up. It leaves the
// deleted files that are still open, or the largest alone if that is more.
func (s *search) dropClosed() {
	if len(s.deleted) < 2 {
		return
	}
	largest := slices.MaxFunc(s.deleted, func(a, b deletedFile) int { return cmp.Compare(a.bytes, b.bytes) })
	s.deleted = slices.DeleteFunc(s.deleted, func(file deletedFile) bool {
		_, open := s.tree.restat(file.ref())
		if !open {
			s.deletedBytes -= file.bytes
		}
		return !open
	})
	if largest.bytes > s.deletedBytes {
		s.deleted, s.deletedBytes = []deletedFile{largest}, largest.bytes
	}
}

// isDeleted says whether a link in /proc is to a name that was removed.
func isDeleted(link string) bool {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlink(link, buffer[:])
	return err == nil && bytes.HasSuffix(buffer[:n], []byte(deletedSuffix))
}

// failed notes an error, unless it only means that something has gone.
func (s *search) failed(err error) bool {
	s.incomplete = s.incomplete || err != nil && !vanished(err)
	return err != nil
}

func (s *search) step(work int) error {
	s.weight += work
	return s.walker.pace.step(work)
}

func (s *search) process(proc procfs.FS, pid int) error {
	p, err := openProcess(proc, pid)
	if s.failed(err) {
		return nil
	}
	incomplete := s.incomplete
	found, err := s.descriptors(p)
	if err == nil && !found && p.exited() {
		s.incomplete = incomplete
		if p = liveThread(proc, pid); p == nil {
			return nil
		}
		_, err = s.descriptors(p)
	}
	if err == nil {
		err = s.mappings(p)
	}
	s.incomplete = incomplete || s.incomplete && !p.exited()
	return cmp.Or(err, s.step(processWeight))
}

// descriptors says whether the process has any.
func (s *search) descriptors(p *process) (found bool, err error) {
	dirfd, err := openDir(unix.AT_FDCWD, p.dir+"/fd")
	if s.failed(err) {
		return false, nil
	}
	defer unix.Close(dirfd)
	for {
		unread, err := readDirents(dirfd, s.walker.buffer(0))
		if s.failed(err) || len(unread) == 0 {
			return found, nil
		}
		for entry, ok := nextDirent(&unread); ok; entry, ok = nextDirent(&unread) {
			found = true
			s.descriptor(p, dirfd, string(entry.name))
			if err := s.step(2); err != nil {
				return found, err
			}
		}
	}
}

// descriptor reads the link before it follows it, so that it never waits for
// some other file system.
func (s *search) descriptor(p *process, dirfd int, number string) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(dirfd, number, buffer[:])
	if s.failed(err) || buffer[0] != '/' {
		return
	}
	name, removed := strings.CutSuffix(string(buffer[:n]), deletedSuffix)
	at, inside := s.locate(p, name)
	if !inside {
		return
	}
	info, err := statAt(dirfd, number, 0)
	link := p.dir + "/fd/" + number
	if s.failed(err) || !info.isRegular() || !s.tree.holdsOpen(link, &info) {
		return
	}
	if info.names == 0 {
		// The descriptor may have been closed, and its number reused, since the link was read.
		if n, err = unix.Readlinkat(dirfd, number, buffer[:]); err == nil && string(buffer[:n]) == name+deletedSuffix {
			s.addDeleted(deletedFile{info, link}, at)
		}
		return
	}
	if s.walker.watches == nil {
		return
	}
	// The link's own permissions are the descriptor's access mode.
	if own, err := statAt(dirfd, number, unix.AT_SYMLINK_NOFOLLOW); err == nil && own.mode&unix.S_IWUSR != 0 {
		s.addWritten(&info, at, removed)
	}
}

func (s *search) mappings(p *process) error {
	fd, err := unix.Open(p.dir+"/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if s.failed(err) {
		return nil
	}
	file := os.NewFile(uintptr(fd), "maps")
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(s.walker.buffer(0), 1<<20)
	for lines.Scan() {
		if m, ok := parseMapping(lines.Bytes()); ok {
			s.mapping(p, m)
		}
		if err := s.step(1); err != nil {
			return err
		}
	}
	s.failed(lines.Err())
	return nil
}

func (s *search) mapping(p *process, m mapping) {
	at, inside := s.locate(p, m.path)
	if !inside {
		return
	}
	if !m.removed {
		if s.walker.watches == nil {
			return
		}
		if info, err := statAt(at.root, at.path, unix.AT_SYMLINK_NOFOLLOW); err == nil {
			s.addWritten(&info, at, false)
		}
		return
	}
	// Following this link takes CAP_SYS_ADMIN.
	link := p.dir + "/map_files/" + m.addresses
	info, err := statAt(unix.AT_FDCWD, link, 0)
	if err != nil {
		if counted, _ := s.seen.has(fileID{ino: m.ino}); !counted {
			s.failed(err)
		}
		return
	}
	switch {
	case info.ino != m.ino || !s.tree.holdsOpen(link, &info): // something else has been mapped there
	case info.names == 0:
		s.addDeleted(deletedFile{info, link}, at)
	case m.writesThrough:
		s.addWritten(&info, at, true)
	}
}

func (s *search) addDeleted(file deletedFile, at location) {
	id := fileID{ino: file.ino} // a mapping may name another device than stat does
	if counted, _ := s.seen.has(id); counted {
		return
	}
	if len(s.deleted) == maxOpenFiles {
		s.incomplete = true
		return
	}
	s.seen.add(id)
	s.tree.subtractLent(&file.inode, unix.AT_FDCWD, file.link, 0)
	s.deleted = append(s.deleted, file)
	s.deletedBytes += file.bytes
	if s.walker.isLargeFile(file.bytes) {
		s.largest = withPlace(s.largest, Place{at.path + deletedSuffix, file.bytes})
	}
}

// addWritten takes a file that still has a name. If /proc called it deleted, either
// its name really ends that way, or only a walk can find the name that it has.
func (s *search) addWritten(info *inode, at location, removed bool) {
	if len(s.written) < maxOpenFiles {
		s.written[info.fileID] = info.bytes
	}
	if before, known := s.before[info.fileID]; known && before == info.bytes {
		return
	}
	dir, err := statAt(at.root, path.Dir(at.path), 0)
	if removed || err != nil {
		s.walker.needWalk = true
		return
	}
	s.walker.mark(dir.fileID)
}

// locate returns the place in the tree of a file that a process has open.
func (s *search) locate(p *process, name string) (at location, inside bool) {
	for path, root := range s.roots {
		if rel, ok := beneath(path, name); ok {
			at, inside = location{root, rel}, true
		}
	}
	if !inside {
		at, inside = p.locate(s.tree, name)
	}
	return at, inside && !s.tree.inVolume(at.path)
}
