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

// largest says where the space went. Only the passes of a confirmation fill it.
type largest struct {
	dirs, files []Place
}

// noteDirectory takes the bytes beneath w.path that are not in a directory already
// named, and returns those that still are not. So one huge directory is not repeated
// as all of its ancestors, and a thousand small ones appear as their parent.
func (w *walker) noteDirectory(unnamed int64) int64 {
	if w.confirmation == nil || unnamed < w.confirmation.notableBytes {
		return unnamed
	}
	w.largest.dirs = withPlace(w.largest.dirs, Place{w.displayPath("."), unnamed})
	return 0
}

func (w *walker) isLargeFile(bytes int64) bool {
	return w.limitBytes > 0 && bytes >= w.limitBytes/notableFile
}

// noteLargeFile takes a file in the directory at w.path.
func (w *walker) noteLargeFile(file Place) {
	listed := w.largest.files
	if w.confirmation == nil || len(listed) == maxLargest && file.Bytes < listed[maxLargest-1].Bytes {
		return
	}
	w.largest.files = withPlace(listed, Place{w.displayPath(file.Path), file.Bytes})
}

// displayPath is relative to the working directory, so it begins with ".." in one
// that was moved aside.
func (w *walker) displayPath(name string) string {
	parent, _ := os.Readlink(fdPath(w.tree.parentFD))
	top, _ := w.root.path()
	moved, _ := filepath.Rel(filepath.Join(parent, w.tree.name), top) // empty if /proc gave no paths
	return filepath.Join(moved, string(w.path), name)
}

// withPlace adds to a list of the few largest places, largest first.
func withPlace(places []Place, more ...Place) []Place {
	places = append(places, more...)
	slices.SortFunc(places, func(a, b Place) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Path, b.Path))
	})
	return places[:min(len(places), maxLargest)]
}
