package disk

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxRoots bounds the descriptors held for directories that were moved aside.
const maxRoots = 64

// root is a directory that a sample has found under the name of the working directory.
// A task may remove its directory, or move it aside and make another. Processes
// can still write to the old one, so it counts until it leaves the parent.
type root struct {
	*dir
	fd int
}

// path returns where the root is now, or where it was removed from.
func (r root) path() (string, error) {
	path, err := os.Readlink(fdPath(r.fd))
	return strings.TrimSuffix(path, deletedSuffix), err
}

func (t *tree) rootPaths() (paths []string) {
	for _, r := range t.roots {
		if path, err := r.path(); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// rootFD returns the descriptor of d's root, or -1 if d has left the tree.
func (t *tree) rootFD(d *dir) int {
	for d.parent != nil {
		d = d.parent
	}
	for _, r := range t.roots {
		if r.dir == d {
			return r.fd
		}
	}
	return -1
}

func (t *tree) rootWith(ino uint64) *dir {
	for _, r := range t.roots {
		if r.ino == ino {
			return r.dir
		}
	}
	return nil
}

// current returns the root to which the working directory's name leads, or nil.
func (t *tree) current() *dir {
	info, err := statAt(t.parentFD, t.name, 0)
	if err != nil || info.dev != t.dev {
		return nil
	}
	return t.rootWith(info.ino)
}

// updateRoots adds a directory that has taken the working directory's name, and
// says whether there was one.
func (w *walker) updateRoots() (replaced bool) {
	t := w.tree
	current := t.current()
	if current != nil && len(t.roots) == 1 {
		return false
	}
	if i := slices.IndexFunc(t.roots, func(r root) bool { return r.dir == current }); i >= 0 {
		r := t.roots[i] // it may have been moved back
		t.roots = append(slices.Delete(t.roots, i, i+1), r)
	} else {
		replaced = t.addRoot()
	}
	for _, r := range t.roots {
		if info, _ := statFD(r.fd); info.names == 0 && r.own > 0 { // its removal raises no event
			t.mark(r.dir, dirty)
		}
	}
	parent, _ := os.Readlink(fdPath(t.parentFD)) // without it, only the newest root is kept
	excess, newest := len(t.roots)-maxRoots, t.roots[len(t.roots)-1]
	newestPath, _ := newest.path()
	t.removeRoots(func(r root) bool {
		path, _ := r.path()
		_, inside := beneath(parent, path)
		// The deleted files of a removed root are found by its path, which the newest may share.
		if r == newest || inside && excess <= 0 && path != newestPath {
			return false
		}
		excess--
		w.orphans = append(w.orphans, r.dir)
		return true
	})
	w.dropOrphans()
	return replaced
}

// addRoot follows a symlink, but not out of the parent or into a mount: what is
// there may not be the task's.
func (t *tree) addRoot() bool {
	fd, err := unix.Openat(t.parentFD, t.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	parent, _ := os.Readlink(fdPath(t.parentFD))
	path, _ := root{fd: fd}.path()
	name, inside := beneath(parent, path)
	info, err := statFD(fd)
	if err != nil || !inside || info.dev != t.dev || t.rootWith(info.ino) != nil || isMountPoint(t.parentFD, name) {
		_ = unix.Close(fd)
		return false
	}
	d := t.dirs[info.ino]
	if d == nil {
		d = &dir{ino: info.ino}
		t.dirs[info.ino] = d
	}
	d.parent = nil
	t.mark(d, dirty)
	t.roots = append(t.roots, root{d, fd})
	return true
}

func (t *tree) removeRoots(remove func(root) bool) {
	t.roots = slices.DeleteFunc(t.roots, func(r root) bool {
		gone := remove(r)
		if gone && r.fd != t.fd {
			_ = unix.Close(r.fd)
		}
		return gone
	})
}
