package dirfd

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Unlike the rest of the package, these take whole paths, and follow links.

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// PartLacking returns the topmost part of a path that exists and lacks one of those permissions, or "".
func PartLacking(path string, permissions fs.FileMode) (part string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.Mode()&permissions != permissions {
			part = path
		}
	}
	return part
}
