package disk

import (
	"bufio"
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
	deletedBytes int64
	// written names the files that may have been filled through a mapping.
	written []string
	// sizes has the deleted files, and those open for writing, by inode.
	sizes      map[uint64]int64
	misplaced  bool // a file is open for writing by a name that has gone, and has another
	incomplete bool // something could not be examined
}

// search is one look through the task's processes.
type search struct {
	openFiles
	walker *walker
	tree   *tree
	root   string // the tree's path in this mount namespace
	before map[uint64]int64
}

func findOpenFiles(w *walker, pids []int, before openFiles) (openFiles, error) {
	if len(pids) == 0 {
		return openFiles{}, nil
	}
	root, err := os.Readlink(fdPath(w.tree.fd))
	if err != nil {
		return openFiles{incomplete: true}, nil
	}
	s := search{walker: w, tree: w.tree, root: strings.TrimSuffix(root, deletedSuffix), before: before.sizes}
	s.sizes = map[uint64]int64{}
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if s.failed(err) {
			continue
		}
		p := &process{Proc: proc, dir: "/proc/" + strconv.Itoa(pid)}
		incomplete := s.incomplete
		if err := s.descriptors(p); err != nil {
			return openFiles{}, err
		}
		if err := s.mappings(p); err != nil {
			return openFiles{}, err
		}
		s.incomplete = incomplete || s.incomplete && !p.exited()
	}
	slices.Sort(s.written)
	s.written = slices.Compact(s.written)
	return s.openFiles, nil
}

// failed notes an error, unless it only means that something has gone.
func (s *search) failed(err error) bool {
	s.incomplete = s.incomplete || err != nil && !vanished(err)
	return err != nil
}

func (s *search) descriptors(p *process) error {
	numbers, err := p.FileDescriptors()
	s.failed(err)
	for _, number := range numbers {
		s.descriptor(p, p.dir+"/fd/"+strconv.Itoa(int(number)))
		if err := s.walker.pace.step(2); err != nil {
			return err
		}
	}
	return nil
}

// descriptor reads the link before it follows it, so that it never waits for
// some other file system.
func (s *search) descriptor(p *process, path string) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlink(path, buffer[:])
	if s.failed(err) || buffer[0] != '/' {
		return
	}
	name, removed := strings.CutSuffix(string(buffer[:n]), deletedSuffix)
	rel, inside := s.locate(p, name)
	if !inside {
		return
	}
	info, err := statAt(unix.AT_FDCWD, path, 0)
	if s.failed(err) || info.dev != s.tree.dev || !info.isRegular() {
		return
	}
	if info.names == 0 {
		// The descriptor may have been closed, and its number reused, since the link was read.
		if n, err = unix.Readlink(path, buffer[:]); err == nil && string(buffer[:n]) == name+deletedSuffix {
			s.addDeleted(&info)
		}
		return
	}
	if s.walker.watches.inotify == nil {
		return
	}
	// The link's own permissions are the descriptor's access mode.
	if link, err := statAt(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW); err != nil || link.mode&unix.S_IWUSR == 0 {
		return
	}
	s.sizes[info.ino] = info.bytes
	if before, known := s.before[info.ino]; !known || before != info.bytes || removed {
		s.addWritten(rel, removed)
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
	rel, inside := s.locate(p, m.path)
	if !inside {
		return
	}
	if m.removed {
		if _, seen := s.sizes[m.ino]; seen {
			return
		}
		// Following this link takes CAP_SYS_ADMIN.
		info, err := statAt(unix.AT_FDCWD, p.dir+"/map_files/"+m.addresses, 0)
		if s.failed(err) || info.dev != s.tree.dev || info.ino != m.ino {
			return
		}
		if info.names == 0 {
			s.addDeleted(&info)
			return
		}
	}
	if m.writesThrough {
		s.addWritten(rel, m.removed)
	}
}

func (s *search) addDeleted(info *inode) {
	if _, seen := s.sizes[info.ino]; !seen {
		s.sizes[info.ino] = info.bytes
		s.deletedBytes += info.bytes
	}
}

// addWritten takes a file that still has a name. If /proc called it deleted,
// either its name really ends that way, or the name that it has is unknown.
func (s *search) addWritten(rel string, removed bool) {
	if removed {
		rel += deletedSuffix
		s.misplaced = true
	}
	s.written = append(s.written, rel)
}

// locate returns the path in the tree of a file that a process has open.
func (s *search) locate(p *process, name string) (string, bool) {
	rel, inside := beneath(s.root, name)
	if !inside {
		rel, inside = p.locate(s.tree, name)
	}
	return rel, inside && !slices.ContainsFunc(s.tree.volumes, func(volume string) bool {
		_, inVolume := beneath(volume, rel)
		return inVolume || rel == volume
	})
}
