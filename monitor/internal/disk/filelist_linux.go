package disk

import (
	"cmp"
	"slices"
)

// maxListedFiles bounds a fileList.
const maxListedFiles = 256

// fileRef says where a file was seen, so that it can be measured again.
type fileRef struct {
	dir   *dir
	name  string
	ino   uint64
	bytes int64
}

// fileList is a list of bounded length that keeps the largest files.
type fileList struct {
	files []fileRef
	floor int64 // no file of this size or less is wanted any more
}

func (s *fileList) add(d *dir, name []byte, info *inode) {
	if info.bytes <= s.floor {
		return
	}
	s.files = append(s.files, fileRef{d, string(name), info.ino, info.bytes})
	if len(s.files) == maxListedFiles {
		slices.SortFunc(s.files, func(a, b fileRef) int { return cmp.Compare(b.bytes, a.bytes) })
		s.files, s.floor = s.files[:maxListedFiles/2], s.files[maxListedFiles/2].bytes
	}
}

// take empties the list.
func (s *fileList) take() []fileRef {
	files := s.files
	*s = fileList{}
	return files
}

// marked says whether the pass is going to measure the file anyway.
func (s fileRef) marked() bool { return s.dir.state == dirty || s.dir.hot[s.name].touched }
