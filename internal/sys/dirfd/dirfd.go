// Package dirfd lets root write in a directory that a task controls.
//
// A task owns its sandbox and can swap any name in it for a symlink, a FIFO or
// a hard link at any moment. A Dir is an open descriptor, every method takes a
// single name within it, and none follows a link or blocks on a FIFO. (os.Root
// is not enough for writing: it follows links that stay inside the root, and
// cannot be handed to a child process.)
package dirfd

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrNotRegular is returned for a name that is not a plain file.
var ErrNotRegular = errors.New("not a regular file")

// Dir is an open directory. Its methods are safe for concurrent use.
type Dir struct {
	file  *os.File
	owner *syscall.Credential
}

// Open opens a directory whose path the caller trusts.
func Open(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return FromFile(os.NewFile(uintptr(fd), path)), nil
}

// FromFile takes over an open directory.
func FromFile(file *os.File) *Dir { return &Dir{file: file} }

// File returns the descriptor, which the Dir still owns.
func (d *Dir) File() *os.File { return d.file }

// Path returns the name that the directory was opened by, for messages.
func (d *Dir) Path() string { return d.file.Name() }

// Close closes the directory, and with it every view made by WithOwner.
func (d *Dir) Close() error { return d.file.Close() }

// WithOwner returns a view of d that gives whatever it creates, at any depth, to
// owner. A nil owner leaves it with the caller.
func (d *Dir) WithOwner(owner *syscall.Credential) *Dir { return &Dir{file: d.file, owner: owner} }

// Sub opens the directory that the names lead to.
func (d *Dir) Sub(names ...string) (*Dir, error) {
	return d.descend(names, (*Dir).sub)
}

// Mkdir opens the directory that the names lead to, creating each level that
// is missing and replacing any that is not a directory.
func (d *Dir) Mkdir(perm uint32, names ...string) (*Dir, error) {
	return d.descend(names, func(parent *Dir, name string) (*Dir, error) { return parent.mkdir(name, perm) })
}

// MkdirAll is Mkdir for a relative path, with mode 0755.
func (d *Dir) MkdirAll(path string) (*Dir, error) { return d.Mkdir(0o755, strings.Split(path, "/")...) }

func (d *Dir) descend(names []string, step func(*Dir, string) (*Dir, error)) (*Dir, error) {
	if len(names) == 0 {
		return d.sub(".")
	}
	at := d
	for _, name := range names {
		next, err := step(at, name)
		if at != d {
			at.Close()
		}
		if err != nil {
			return nil, err
		}
		at = next
	}
	return at, nil
}

func (d *Dir) sub(name string) (*Dir, error) {
	file, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{file: file, owner: d.owner}, nil
}

func (d *Dir) mkdir(name string, perm uint32) (*Dir, error) {
	err := unix.Mkdirat(d.fd(), name, perm)
	if errors.Is(err, unix.EEXIST) {
		sub, openErr := d.sub(name)
		if openErr == nil || d.Remove(name) != nil {
			return sub, openErr
		}
		err = unix.Mkdirat(d.fd(), name, perm)
	}
	if err != nil {
		return nil, d.fail("mkdir", name, err)
	}
	sub, err := d.sub(name)
	if err != nil {
		return nil, err
	}
	if err := d.Chown(sub.file); err != nil {
		return nil, err
	}
	return sub, nil
}

// Create makes a new, empty file, in place of any file or link of that name.
// The flag holds the access mode and, if wanted, os.O_APPEND.
func (d *Dir) Create(name string, flag int, perm uint32) (*os.File, error) {
	flag |= unix.O_CREAT | unix.O_EXCL
	file, err := d.open(name, flag, perm)
	if errors.Is(err, fs.ErrExist) && d.Remove(name) == nil {
		file, err = d.open(name, flag, perm)
	}
	if err != nil {
		return nil, err
	}
	if err := d.Chown(file); err != nil {
		return nil, err
	}
	return file, nil
}

// OpenFile opens an existing plain file. One with a second hard link is
// refused, since that link may be a file of someone else's.
func (d *Dir) OpenFile(name string, flag int) (*os.File, error) {
	file, err := d.open(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(int(file.Fd()), &stat)
	if err == nil && (stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink > 1) {
		err = ErrNotRegular
	}
	if err != nil {
		file.Close()
		return nil, d.fail("open", name, err)
	}
	return file, nil
}

// Exists reports whether anything has that name.
func (d *Dir) Exists(name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(d.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil
}

// Touch sets a file's times to the present.
func (d *Dir) Touch(name string) error {
	return d.fail("touch", name, unix.UtimesNanoAt(d.fd(), name, nil, unix.AT_SYMLINK_NOFOLLOW))
}

// Rename moves a name into the directory to, which may be d.
func (d *Dir) Rename(name string, to *Dir, newName string) error {
	return d.fail("rename", name, unix.Renameat(d.fd(), name, to.fd(), newName))
}

// Remove deletes anything but a directory.
func (d *Dir) Remove(name string) error {
	return d.fail("remove", name, unix.Unlinkat(d.fd(), name, 0))
}

// RemoveDir deletes a directory and the files directly in it.
func (d *Dir) RemoveDir(name string) error {
	sub, err := d.sub(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	// Whatever cannot be listed or removed makes the last step fail.
	names, _ := sub.file.Readdirnames(0)
	for _, entry := range names {
		_ = sub.Remove(entry)
	}
	return d.fail("remove", name, unix.Unlinkat(d.fd(), name, unix.AT_REMOVEDIR))
}

func (d *Dir) open(name string, flag int, perm uint32) (*os.File, error) {
	if name == ".." || filepath.Base(name) != name {
		return nil, d.fail("open", name, fs.ErrInvalid)
	}
	for {
		fd, err := unix.Openat(d.fd(), name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC, perm)
		if err == nil {
			return os.NewFile(uintptr(fd), filepath.Join(d.Path(), name)), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, d.fail("open", name, err)
		}
	}
}

// Chown gives a new file to the owner, and closes it if that fails.
func (d *Dir) Chown(file *os.File) error {
	if d.owner == nil {
		return nil
	}
	err := file.Chown(int(d.owner.Uid), int(d.owner.Gid))
	if err != nil {
		file.Close()
	}
	return err
}

func (d *Dir) fd() int { return int(d.file.Fd()) }

func (d *Dir) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: filepath.Join(d.Path(), name), Err: err}
}
