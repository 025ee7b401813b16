package dirfd

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// KeptFile is a file that its writer keeps at a path beneath a Dir. The writer holds it
// open, so a task that removes or moves it destroys nothing: Restore puts it back.
// It is not safe for concurrent use.
type KeptFile struct {
	// OnOpen, if set, is given each new file before that takes the path.
	OnOpen func(*os.File)

	top  *Dir
	path string
	file *os.File // nil until it has been created
	size int64
	torn bool // a failed write may have left bytes beyond size
}

// Keep returns a KeptFile at a relative path. The first write or Restore creates it, in
// place of whatever has that path. The caller closes the file before d.
func (d *Dir) Keep(path string) *KeptFile { return &KeptFile{top: d, path: path} }

// Adopt is Keep for the File of another process's KeptFile.
func (d *Dir) Adopt(path string, file *os.File) (*KeptFile, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &KeptFile{top: d, path: path, file: file, size: info.Size()}, nil
}

// File returns the open file, or nil if there is none yet.
func (k *KeptFile) File() *os.File { return k.file }

// Size returns how many bytes the file holds.
func (k *KeptFile) Size() int64 { return k.size }

// Content returns a reader of all that the file holds now.
func (k *KeptFile) Content() *io.SectionReader { return io.NewSectionReader(k.file, 0, k.size) }

// Append adds all of data, or after an error none of it.
func (k *KeptFile) Append(data []byte) error {
	if k.file == nil {
		if err := k.Restore(); err != nil {
			return err
		}
	}
	if k.torn {
		if err := k.Truncate(k.size); err != nil {
			return err
		}
	}
	n, err := k.file.Write(data)
	if err == nil {
		k.size += int64(n)
	} else if n > 0 {
		_ = k.Truncate(k.size) // or else before the next write
	}
	return err
}

// Truncate cuts off the file's end.
func (k *KeptFile) Truncate(size int64) error {
	err := k.file.Truncate(size)
	k.size, k.torn = size, err != nil
	return err
}

// Replace puts a new file in this one's place, in one step. write fills it, and may read
// Content meanwhile. After an error the old file stays.
func (k *KeptFile) Replace(write func(io.Writer) error) error {
	dir, err := k.top.Mkdir(0o755, k.parents()...)
	if err != nil {
		return err
	}
	defer dir.Close()
	name := path.Base(k.path)
	temporary := name + ".new"
	file, err := dir.Create(temporary, os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	var size int64
	if err = write(file); err == nil {
		size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		return errors.Join(err, file.Close(), dir.Remove(temporary))
	}
	if k.OnOpen != nil {
		k.OnOpen(file)
	}
	// Even if the task thwarts the rename, this is now the file that Restore puts back.
	k.Close()
	k.file, k.size, k.torn = file, size, false
	return dir.Rename(temporary, dir, name)
}

// Restore copies the file to its path, unless it is still there.
func (k *KeptFile) Restore() error {
	if k.isInPlace() {
		return nil
	}
	return k.Replace(func(to io.Writer) error {
		_, err := io.Copy(to, k.Content())
		return err
	})
}

func (k *KeptFile) isInPlace() bool {
	if k.file == nil {
		return false
	}
	dir, err := k.top.Sub(k.parents()...)
	if err != nil {
		return false
	}
	defer dir.Close()
	return dir.Holds(path.Base(k.path), k.file)
}

func (k *KeptFile) parents() []string {
	names := strings.Split(k.path, "/")
	return names[:len(names)-1]
}

// Close closes the file.
func (k *KeptFile) Close() error {
	if k.file == nil {
		return nil
	}
	return k.file.Close()
}

// Holds reports whether the name is that of an open file.
func (d *Dir) Holds(name string, file *os.File) bool {
	var named unix.Stat_t
	if unix.Fstatat(d.fd(), name, &named, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	held := info.Sys().(*syscall.Stat_t)
	return named.Dev == held.Dev && named.Ino == held.Ino
}
