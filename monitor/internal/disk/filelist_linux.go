package disk

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
)

// A fileList may take maxListBytes of memory, which is about 4,000 files. Each takes
// refBytes beside its path, in the list and in a confirmation.
const (
	maxListBytes = 1 << 20
	refBytes     = 220
)

// fileRef says where a file was seen, so that it can be measured again.
type fileRef struct {
	root    int    // a descriptor, or AT_FDCWD for a deleted file
	path    string // from root, or a link in /proc
	dir, id fileID
	bytes   int64
}

func (f fileRef) deleted() bool { return f.root == unix.AT_FDCWD }

func bySize(a, b fileRef) int { return cmp.Compare(b.bytes, a.bytes) }

// restat measures a file again, if it is still where it was seen.
func (t *tree) restat(file fileRef) (inode, bool) {
	statFlags, openFlags := unix.AT_SYMLINK_NOFOLLOW, unix.O_NOFOLLOW
	if file.deleted() {
		if !isDeleted(file.path) { // the descriptor may now be of a file system that hangs
			return inode{}, false
		}
		statFlags, openFlags = 0, 0
	}
	info, err := statAt(file.root, file.path, statFlags)
	if err != nil || info.fileID != file.id {
		return inode{}, false
	}
	t.subtractLent(&info, file.root, file.path, openFlags)
	return info, true
}

// fileList keeps the files that it is given or, of very many, the largest.
type fileList struct {
	files  []fileRef
	memory int
	floor  int64 // no file of this size or less is wanted any more
}

func (l *fileList) add(file fileRef) {
	if file.bytes <= l.floor {
		return
	}
	l.files = append(l.files, file)
	l.memory += refBytes + len(file.path)
	if l.memory <= maxListBytes {
		return
	}
	slices.SortFunc(l.files, bySize)
	for l.memory > maxListBytes*3/4 {
		last := len(l.files) - 1
		l.floor = l.files[last].bytes
		l.memory -= refBytes + len(l.files[last].path)
		l.files = slices.Delete(l.files, last, last+1)
	}
}
