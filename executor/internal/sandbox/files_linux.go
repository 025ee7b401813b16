package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

const (
	maxLinks    = 40 // the kernel's own limit
	maxFileSize = 16 << 20
)

// image is a task's root file system, whose contents are not trusted. Only
// resolve reads links, and as text; the kernel is never asked to follow one.
type image struct{ root *dirfd.Dir }

// resolve returns the link-free path that a process inside the image would
// reach by name. The path need not exist.
func (img image) resolve(name string) (string, error) {
	at, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(fdPath(img.root.File()) + next)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			at = next
			continue
		}
		if err == nil && links == maxLinks {
			err = &fs.PathError{Err: unix.ELOOP}
		}
		if err != nil {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: errors.Unwrap(err)}
		}
		links++
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// dir opens a directory by a link-free path. Unlike dirfd's Mkdir it replaces
// nothing, as the path may lead through a volume.
func (img image) dir(path string, create bool) (*dirfd.Dir, error) {
	if path == "/" {
		return img.root.Sub()
	}
	parent, err := img.dir(filepath.Dir(path), create)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	name := filepath.Base(path)
	if create && !parent.Exists(name) {
		return parent.Mkdir(0o755, name)
	}
	return parent.Sub(name)
}

// mountPoint opens a directory or a file to mount on, by a link-free path.
func (img image) mountPoint(path string, isDir, create bool) (*os.File, error) {
	if path == "/" {
		return nil, errors.New("it is the image's root")
	}
	if isDir {
		dir, err := img.dir(path, create)
		if err != nil {
			return nil, err
		}
		return dir.File(), nil
	}
	parent, err := img.dir(filepath.Dir(path), create)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	name := filepath.Base(path)
	if create && !parent.Exists(name) {
		return parent.Create(name, os.O_RDONLY, 0o644)
	}
	return openPath(parent, name)
}

// openPath returns an O_PATH descriptor, and does not open the file: it may be a device or a FIFO.
func openPath(dir *dirfd.Dir, name string) (*os.File, error) {
	fd, err := unix.Openat(int(dir.File().Fd()), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: filepath.Join(dir.Path(), name), Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// read returns the text of a plain file, or "" if there is none.
func (img image) read(name string) (string, error) {
	path, err := img.resolve(name)
	if err != nil {
		return "", err
	}
	handle, err := img.mountPoint(path, false, false)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return "", fmt.Errorf("%s in the image must be a plain file of at most %d MiB", name, maxFileSize>>20)
	}
	text, err := os.ReadFile(fdPath(handle))
	return string(text), err
}

// replace puts a new file in the place of a name, even of a link. The old file
// is left unwritten, since a hard link may share it with a cached layer.
func (img image) replace(name, text string) error {
	path, err := img.resolve(filepath.Dir(name))
	if err != nil {
		return err
	}
	dir, err := img.dir(path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	base := filepath.Base(name)
	file, err := dir.Create(base+"+", os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return dir.Rename(base+"+", dir, base)
}

// copyNetworkFiles copies rather than mounts, so that a task which edits its
// /etc/hosts may, and leaves the host's alone.
func (img image) copyNetworkFiles() error {
	for _, name := range []string{"/etc/resolv.conf", "/etc/hosts", "/etc/hostname"} {
		text, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = img.replace(name, string(text))
		}
		if err != nil {
			return fmt.Errorf("cannot copy %s into the image: %w", name, err)
		}
	}
	return nil
}

// addUser gives the image the host's name and numbers for a user and its group.
func (img image) addUser(user *User) error {
	for _, file := range []struct {
		name string
		edit func(string, *User) (string, error)
	}{{"/etc/group", withGroup}, {"/etc/passwd", withUser}} {
		before, err := img.read(file.name)
		if err != nil {
			return fmt.Errorf("cannot add user %s to the image: %w", user.Name, err)
		}
		after, err := file.edit(before, user)
		if err != nil {
			return fmt.Errorf("%w; make the image agree with the host, or pass --no-create-user", err)
		}
		if after == before {
			continue
		}
		if err := img.replace(file.name, after); err != nil {
			return fmt.Errorf("cannot add user %s to the image: %w", user.Name, err)
		}
	}
	return nil
}
