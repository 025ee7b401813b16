package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// deletedSuffix is what /proc adds to the path of a name that was removed.
const deletedSuffix = " (deleted)"

// openFiles is what a task's descriptors and mappings show of its directory,
// and that neither a walk nor inotify would.
type openFiles struct {
	deleted      []deletedFile
	deletedBytes int64
	// written names the files that may have been filled through a mapping.
	written []location
	// sizes has the deleted files, and those open for writing, by inode.
	sizes      map[uint64]int64
	misplaced  bool // a file is open for writing by a name that has gone, and has another
	incomplete bool // something could not be examined
}

// location is a path beneath one of the tree's roots.
type location struct {
	root *dir
	path string
}

// deletedFile has no name, but a process has it open or mapped.
type deletedFile struct {
	inode
	link string // in /proc
	path string // the one that it had
}

// search is one look through the task's processes.
type search struct {
	openFiles
	walker *walker
	tree   *tree
	roots  map[string]*dir // by their paths in this mount namespace
	before map[uint64]int64
}

func findOpenFiles(w *walker, pids []int, before openFiles) (openFiles, error) {
	if len(pids) == 0 {
		return openFiles{}, nil
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return openFiles{incomplete: true}, nil
	}
	s := search{walker: w, tree: w.tree, roots: map[string]*dir{}, before: before.sizes}
	s.sizes = map[uint64]int64{}
	for _, r := range w.tree.roots {
		if path, err := r.path(); !s.failed(err) {
			s.roots[path] = r.dir
		}
	}
	for _, pid := range pids {
		if err := s.process(proc, pid); err != nil {
			return openFiles{}, err
		}
	}
	s.dropClosed()
	slices.SortFunc(s.written, func(a, b location) int { return strings.Compare(a.path, b.path) })
	s.written = slices.Compact(s.written)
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
		_, open := s.tree.restat(fileRef{name: file.link, ino: file.ino})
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

func (s *search) process(proc procfs.FS, pid int) error {
	p, err := openProcess(proc, pid)
	if s.failed(err) {
		return nil
	}
	numbers, err := p.FileDescriptors()
	if len(numbers) == 0 && p.exited() {
		if p = liveThread(proc, pid); p == nil {
			return nil
		}
		numbers, err = p.FileDescriptors()
	}
	incomplete := s.incomplete
	s.failed(err)
	if err = s.descriptors(p, numbers); err == nil {
		err = s.mappings(p)
	}
	s.incomplete = incomplete || s.incomplete && !p.exited()
	return err
}

func (s *search) descriptors(p *process, numbers []uintptr) error {
	dirfd, err := openDir(unix.AT_FDCWD, p.dir+"/fd")
	if s.failed(err) {
		return nil
	}
	defer unix.Close(dirfd)
	for _, number := range numbers {
		s.descriptor(p, dirfd, strconv.Itoa(int(number)))
		if err := s.walker.pace.step(2); err != nil {
			return err
		}
	}
	return nil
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
	if s.failed(err) || info.dev != s.tree.dev || !info.isRegular() {
		return
	}
	if info.names == 0 {
		// The descriptor may have been closed, and its number reused, since the link was read.
		if n, err = unix.Readlinkat(dirfd, number, buffer[:]); err == nil && string(buffer[:n]) == name+deletedSuffix {
			s.addDeleted(deletedFile{info, p.dir + "/fd/" + number, at.path})
		}
		return
	}
	if s.walker.watches.inotify == nil {
		return
	}
	// The link's own permissions are the descriptor's access mode.
	if link, err := statAt(dirfd, number, unix.AT_SYMLINK_NOFOLLOW); err != nil || link.mode&unix.S_IWUSR == 0 {
		return
	}
	s.sizes[info.ino] = info.bytes
	if before, known := s.before[info.ino]; !known || before != info.bytes || removed {
		s.addWritten(at, removed)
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
	lines.Buffer(s.walker.buffer, 1<<20)
	for lines.Scan() {
		if m, ok := parseMapping(lines.Bytes()); ok {
			s.mapping(p, m)
		}
		if err := s.walker.pace.step(1); err != nil {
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
	if m.removed {
		if _, seen := s.sizes[m.ino]; seen {
			return
		}
		// Following this link takes CAP_SYS_ADMIN.
		link := p.dir + "/map_files/" + m.addresses
		info, err := statAt(unix.AT_FDCWD, link, 0)
		if s.failed(err) || info.dev != s.tree.dev || info.ino != m.ino {
			return
		}
		if info.names == 0 {
			s.addDeleted(deletedFile{info, link, at.path})
			return
		}
	}
	if m.writesThrough {
		s.addWritten(at, m.removed)
	}
}

func (s *search) addDeleted(file deletedFile) {
	if _, seen := s.sizes[file.ino]; !seen {
		s.sizes[file.ino] = file.bytes
		s.deleted = append(s.deleted, file)
		s.deletedBytes += file.bytes
	}
}

// addWritten takes a file that still has a name. If /proc called it deleted,
// either its name really ends that way, or the name that it has is unknown.
func (s *search) addWritten(at location, removed bool) {
	if removed {
		at.path += deletedSuffix
		s.misplaced = true
	}
	s.written = append(s.written, at)
}

// locate returns the place in the tree of a file that a process has open.
func (s *search) locate(p *process, name string) (at location, inside bool) {
	for path, root := range s.roots {
		if rel, ok := beneath(path, name); ok {
			at = location{root, rel}
		}
	}
	if at.root == nil {
		at = p.locate(s.tree, name)
	}
	return at, at.root != nil && !s.tree.inVolume(at.path)
}
