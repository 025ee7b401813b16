package disk

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
)

// maxListedFiles bounds a fileList.
const maxListedFiles = 256

// fileRef says where a file was seen, so that it can be measured again.
type fileRef struct {
	dir   *dir // nil for a deleted file, whose name is then a link in /proc
	name  string
	ino   uint64
	bytes int64
}

func bySize(a, b fileRef) int { return cmp.Compare(b.bytes, a.bytes) }

// marked says whether the pass is going to measure the file anyway.
func (f fileRef) marked() bool { return f.dir.state == dirty || f.dir.hot[f.name].touched }

// restat measures a file again, if it is still where it was seen.
func (t *tree) restat(file fileRef) (inode, bool) {
	fd, path, flags := unix.AT_FDCWD, file.name, 0
	if file.dir != nil {
		fd, path, flags = t.rootFD(file.dir), file.dir.path(file.name), unix.AT_SYMLINK_NOFOLLOW
	} else if !isDeleted(path) { // the descriptor may now be of a file system that hangs
		return inode{}, false
	}
	info, err := statAt(fd, path, flags)
	return info, err == nil && info.ino == file.ino && info.dev == t.dev
}

// fileList keeps the largest of the files that it is given, or all of them.
type fileList struct {
	files   []fileRef
	keepAll bool
	floor   int64 // no file of this size or less is wanted any more
}

func (l *fileList) add(d *dir, name []byte, info *inode) {
	if info.bytes <= l.floor {
		return
	}
	l.files = append(l.files, fileRef{d, string(name), info.ino, info.bytes})
	if len(l.files) == maxListedFiles && !l.keepAll {
		slices.SortFunc(l.files, bySize)
		l.files, l.floor = l.files[:maxListedFiles/2], l.files[maxListedFiles/2].bytes
	}
}

// take empties the list.
func (l *fileList) take() []fileRef {
	files := l.files
	*l = fileList{}
	return files
}
