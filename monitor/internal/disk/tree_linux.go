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

// tree says which files count: those beneath its roots, less volumes and mounts.
type tree struct {
	fd       int // of the first root, and open until the end
	parentFD int
	name     string // of the working directory, in its parent
	roots    []root // the last is the one that had the name most recently

	dev        uint64
	fsType     uint32
	blockBytes int64

	volumes []string // relative to a root
	// volumeNames has the last part of each, so that most files need no path.
	volumeNames map[string]bool
}

func openTree(path string, volumes []string) (*tree, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	t := &tree{fd: fd}
	info, err := statFD(fd)
	if err == nil {
		t.parentFD, err = unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	var fs unix.Statfs_t
	_ = unix.Fstatfs(fd, &fs) // one of no known type is simply walked
	t.dev, t.fsType, t.blockBytes = info.dev, uint32(fs.Type), max(512, blockSize(&fs))
	t.roots = []root{{info.fileID, fd}}

	// A volume may be named through the same symlinks as the root, or without.
	given, _ := filepath.Abs(path)
	resolved, _ := os.Readlink(fdPath(fd))
	t.name = filepath.Base(cmp.Or(resolved, given))
	t.setVolumes(append(allBeneath(given, volumes), allBeneath(resolved, volumes)...))
	return t, nil
}

func (t *tree) close() {
	t.removeRoots(func(root) bool { return true })
	_ = unix.Close(t.fd)
	_ = unix.Close(t.parentFD)
}

func (t *tree) isOverlay() bool { return t.fsType == unix.OVERLAYFS_SUPER_MAGIC }

// holds says whether an entry of one of the tree's directories is on its file
// system. An overlay can give files the device of their layer.
func (t *tree) holds(info *inode) bool {
	if info.mountPoint {
		return false
	}
	return info.dev == t.dev || t.isOverlay() && !info.isDir()
}

// holdsOpen is holds for a file that was reached by a link in /proc, and so may
// be inside a mount.
func (t *tree) holdsOpen(link string, info *inode) bool {
	if info.dev == t.dev {
		return true
	}
	var fs unix.Statfs_t
	return t.isOverlay() && unix.Statfs(link, &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC
}

func (t *tree) setVolumes(volumes []string) {
	t.volumes, t.volumeNames = volumes, map[string]bool{}
	for _, volume := range volumes {
		t.volumeNames[filepath.Base(volume)] = true
	}
}

// isVolume takes an entry of the directory at a path relative to a root.
func (t *tree) isVolume(dir, name []byte) bool {
	return t.volumeNames[string(name)] && slices.Contains(t.volumes, filepath.Join(string(dir), string(name)))
}

// inVolume takes a path relative to a root.
func (t *tree) inVolume(path string) bool {
	return slices.ContainsFunc(t.volumes, func(volume string) bool {
		_, inside := beneath(volume, path)
		return inside || path == volume
	})
}

// beneath returns path relative to root, if it is inside. Both must be clean.
func beneath(root, path string) (string, bool) {
	if root == "" {
		return "", false
	}
	return strings.CutPrefix(path, strings.TrimSuffix(root, "/")+"/")
}

// allBeneath returns the paths that are inside root, relative to it.
func allBeneath(root string, paths []string) (inside []string) {
	for _, path := range paths {
		if rel, ok := beneath(root, filepath.Clean(path)); ok {
			inside = append(inside, rel)
		}
	}
	return inside
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
