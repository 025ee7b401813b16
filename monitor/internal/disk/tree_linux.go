package disk

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// state is how much of a directory must be read again.
type state uint8

const (
	clean   state = iota
	touched       // only some of its hot files
	dirty         // all of it
)

// dir is the running total of one directory. It is known by its inode, so that
// a renamed tree is neither counted twice nor read again.
type dir struct {
	ino      uint64
	name     string
	parent   *dir    // nil for a root, and for one that has lost its place
	children []*dir  // may include some that have since moved: check their parent
	own      int64   // the directory's own blocks
	files    int64   // its files that have one name
	links    []*link // its files that have several
	entries  int

	hot   map[string]hotFile // non-nil while events are followed name by name
	since int64              // events from this position on came after the last listing
	watch int32              // zero without one
	noisy bool               // its events overflowed the queue

	state          state
	queued, onPath bool
	wanted         uint64 // the round that must visit it
	listed         uint64 // the latest listing that named it
	found          uint64 // the pass that added it to the tree
	read           uint64 // the pass that last listed it
}

// tree holds the totals of all the directories beneath its roots, and which of them
// are out of date. A walker updates it.
type tree struct {
	fd       int // of the first root, and open until the end
	parentFD int
	name     string // of the working directory, in its parent
	dev      uint64
	volumes  []string // relative to a root
	// volumeNames has the last part of each, so that most files need no path.
	volumeNames map[string]bool

	roots   []root // the last is the one that had the name most recently
	dirs    map[uint64]*dir
	links   map[uint64]*link
	bytes   int64
	entries int

	queue        []*dir  // every directory that is not clean
	changedLinks []*link // gained or lost a name in this pass
	unreadable   []*dir
}

func openTree(path string, volumes []string) (*tree, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	t := &tree{fd: fd, links: map[uint64]*link{}}
	info, err := statFD(fd)
	if err == nil {
		t.parentFD, err = unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	// A volume may be named through the same symlinks as the root, or without.
	given, _ := filepath.Abs(path)
	resolved, _ := os.Readlink(fdPath(fd))
	var inside []string
	for _, volume := range volumes {
		for _, root := range []string{given, resolved} {
			if rel, ok := beneath(root, filepath.Clean(volume)); ok {
				inside = append(inside, rel)
				break
			}
		}
	}
	t.setVolumes(inside)
	top := &dir{ino: info.ino}
	t.dev, t.name = info.dev, filepath.Base(cmp.Or(resolved, given))
	t.roots, t.dirs = []root{{top, fd}}, map[uint64]*dir{info.ino: top}
	return t, nil
}

func (t *tree) close() {
	t.removeRoots(func(root) bool { return true })
	_ = unix.Close(t.fd)
	_ = unix.Close(t.parentFD)
}

func (t *tree) mark(d *dir, s state) {
	d.state = max(d.state, s)
	if !d.queued {
		d.queued = true
		t.queue = append(t.queue, d)
	}
}

func (t *tree) setTotals(d *dir, own, files int64, entries int) {
	t.bytes += own - d.own + files - d.files
	t.entries += entries - d.entries
	d.own, d.files, d.entries = own, files, entries
}

// path is that of a name in d, relative to its root.
func (d *dir) path(name string) string {
	names := []string{name}
	for ; d.parent != nil; d = d.parent {
		names = append(names, d.name)
	}
	slices.Reverse(names)
	return filepath.Join(names...)
}

// find returns the directory at a relative path, or nil.
func (d *dir) find(path string) *dir {
	for name := range strings.SplitSeq(path, "/") {
		if name == "." {
			continue
		}
		i := slices.IndexFunc(d.children, func(c *dir) bool { return c.name == name && c.parent == d })
		if i < 0 {
			return nil
		}
		d = d.children[i]
	}
	return d
}

// beneath returns path relative to root, if it is inside. Both must be clean.
func beneath(root, path string) (string, bool) {
	if root == "" {
		return "", false
	}
	return strings.CutPrefix(path, strings.TrimSuffix(root, "/")+"/")
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (t *tree) setVolumes(volumes []string) {
	t.volumes, t.volumeNames = volumes, map[string]bool{}
	for _, volume := range volumes {
		t.volumeNames[filepath.Base(volume)] = true
	}
}

func (t *tree) isVolume(d *dir, name []byte) bool {
	return t.volumeNames[string(name)] && slices.Contains(t.volumes, d.path(string(name)))
}

// inVolume takes a path relative to a root.
func (t *tree) inVolume(path string) bool {
	return slices.ContainsFunc(t.volumes, func(volume string) bool {
		_, inside := beneath(volume, path)
		return inside || path == volume
	})
}

// touch has one file measured again: by itself if it is hot, or else with its
// whole directory, after which it is hot if there is room.
func (t *tree) touch(d *dir, name []byte) {
	file, hot := d.hot[string(name)]
	if hot {
		t.mark(d, touched)
	} else {
		t.mark(d, dirty)
	}
	if !file.touched && (hot || d.hot != nil && len(d.hot) < maxHotFiles) {
		d.hot[string(name)] = hotFile{file.bytes, true}
	}
}

func (t *tree) weight() int { return t.entries + dirWeight*len(t.dirs) }
