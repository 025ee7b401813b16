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
	id fileID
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

// rootIndex is -1 for a directory that is no root.
func (t *tree) rootIndex(id fileID) int {
	return slices.IndexFunc(t.roots, func(r root) bool { return r.id == id })
}

// updateRoots adds a directory that has taken the working directory's name, and
// drops those that no longer count. It says whether it did either.
func (t *tree) updateRoots() (changed bool) {
	named, _ := statAt(t.parentFD, t.name, 0) // nothing may have the name
	switch i := t.rootIndex(named.fileID); {
	case i < 0:
		changed = t.addRoot()
	case len(t.roots) == 1:
		return false
	default: // it may have been moved back
		r := t.roots[i]
		t.roots = append(slices.Delete(t.roots, i, i+1), r)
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
		changed = true
		return true
	})
	return changed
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
	if err != nil || !inside || info.dev != t.dev || t.rootIndex(info.fileID) >= 0 || isMountPoint(t.parentFD, name) {
		_ = unix.Close(fd)
		return false
	}
	t.roots = append(t.roots, root{info.fileID, fd})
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
