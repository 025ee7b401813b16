package disk

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxLargest = 5
	// A directory is named if it holds one part in notable of the whole.
	notable = 20
)

// largest says where the space went. It names the deepest directories that hold
// a notable part, each without those named beneath it: one huge directory is
// not repeated as all of its ancestors, and a thousand small ones appear as
// their parent.
func (t *tree) largest(deletedBytes int64) []Directory {
	threshold := max(1, (t.bytes+deletedBytes)/notable)
	var found []Directory
	if deletedBytes >= threshold {
		found = append(found, Directory{DeletedFiles, deletedBytes})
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
		found = append(found, Directory{d.path("."), bytes})
		return 0
	}
	unnamed(t.root)
	slices.SortFunc(found, func(a, b Directory) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Path, b.Path))
	})
	return found[:min(len(found), maxLargest)]
}
