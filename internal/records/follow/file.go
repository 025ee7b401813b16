package follow

import (
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

// A file is an open regular file, and how far it has been read.
type file struct {
	*os.File
	identity fs.FileInfo
	offset   int64
}

// open opens a regular file by its path beneath dir, and follows no link.
func open(dir *dirfd.Dir, name string) (*file, error) {
	parent, base := path.Split(name)
	if parent != "" {
		var err error
		if dir, err = dir.Sub(strings.Split(path.Clean(parent), "/")...); err != nil {
			return nil, err
		}
		defer dir.Close()
	}
	f, err := dir.OpenFile(base, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, err
	}
	return &file{File: f, identity: info}, nil
}

func (f *file) is(other *file) bool {
	return f != nil && other != nil && os.SameFile(f.identity, other.identity)
}

// unread returns the bytes from the offset on, and leaves the offset alone.
func (f *file) unread() io.Reader { return io.NewSectionReader(f, f.offset, math.MaxInt64-f.offset) }

func closeAll(files []*file) {
	for _, f := range files {
		f.Close()
	}
}

// reopen returns the file that now has the name: current itself if it still
// does, or if nothing readable does.
func reopen(dir *dirfd.Dir, name string, current *file) (*file, error) {
	f, err := open(dir, name)
	switch {
	case err != nil && current == nil:
		return nil, err
	case err != nil:
		return current, nil
	case f.is(current):
		f.Close()
		return current, nil
	case current != nil:
		current.Close()
	}
	return f, nil
}
