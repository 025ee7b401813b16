package disk

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxLargest = 5
	// A directory is named if it holds one part in notable of the whole.
	notable = 20
	// A file is named if it holds one part in notableFile of the limit.
	notableFile = 100
)

// largest says where the space went. It names the deepest directories that hold
// a notable part, each without those named beneath it: one huge directory is
// not repeated as all of its ancestors, and a thousand small ones appear as
// their parent.
func (t *tree) largest(deletedBytes int64) []Place {
	threshold := max(1, (t.bytes+deletedBytes)/notable)
	var found []Place
	if deletedBytes >= threshold {
		found = append(found, Place{DeletedFiles, deletedBytes})
	}
	counted := map[*link]bool{}
	var unnamed func(*dir) int64
	unnamed = func(d *dir) int64 {
		bytes := d.own + d.files
		for _, l := range d.links {
			if !counted[l] {
				counted[l] = true
				bytes += l.bytes
			}
		}
		for _, child := range d.children {
			if child.parent == d {
				bytes += unnamed(child)
			}
		}
		if bytes < threshold {
			return bytes
		}
		found = append(found, Place{t.displayPath(d, "."), bytes})
		return 0
	}
	for _, r := range t.roots {
		unnamed(r.dir)
	}
	return topPlaces(found)
}

// displayPath is relative to the working directory, so it begins with ".." in one
// that was moved aside.
func (t *tree) displayPath(d *dir, name string) string {
	parent, _ := os.Readlink(fdPath(t.parentFD))
	top, _ := root{fd: t.rootFD(d)}.path()
	moved, _ := filepath.Rel(filepath.Join(parent, t.name), top) // empty if /proc gave no paths
	return filepath.Join(moved, d.path(name))
}

// largeFiles remembers where the large files are, as the tree has only totals.
type largeFiles struct {
	minBytes int64 // zero to remember none
	files    map[uint64]fileRef
}

func (l *largeFiles) add(t *tree, d *dir, name []byte, info *inode) {
	if l.minBytes == 0 || info.bytes < l.minBytes {
		return
	}
	l.files[info.ino] = fileRef{dir: d, name: string(name), ino: info.ino}
	if len(l.files) > maxListedFiles {
		files := l.remeasure(t)
		clear(l.files)
		for _, file := range files[:min(len(files), maxListedFiles/2)] {
			l.files[file.ino] = file
		}
	}
}

// remeasure returns the files that are still there and still large, largest first.
func (l *largeFiles) remeasure(t *tree) (files []fileRef) {
	for _, file := range l.files {
		if info, ok := t.restat(file); ok && info.bytes >= l.minBytes {
			file.bytes = info.bytes
			files = append(files, file)
		}
	}
	slices.SortFunc(files, bySize)
	return files
}

// largest names the largest files, deleted ones included.
func (l *largeFiles) largest(t *tree, deleted []deletedFile) []Place {
	var found []Place
	for _, file := range l.remeasure(t) {
		found = append(found, Place{t.displayPath(file.dir, file.name), file.bytes})
	}
	for _, file := range deleted {
		if file.bytes >= l.minBytes {
			found = append(found, Place{file.path + deletedSuffix, file.bytes})
		}
	}
	return topPlaces(found)
}

func topPlaces(found []Place) []Place {
	slices.SortFunc(found, func(a, b Place) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Path, b.Path))
	})
	return found[:min(len(found), maxLargest)]
}
