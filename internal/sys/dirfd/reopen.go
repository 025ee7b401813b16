package dirfd

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Reopen makes d, with its views, the directory that now has that name in
// parent, and creates one if nothing has. It refuses a link, and a directory
// that is neither empty nor the owner's: a task can rename any directory
// to that name. It must not be called during a fork.
func (d *Dir) Reopen(parent *Dir, name string, perm uint32) error {
	var held, named unix.Stat_t
	if err := unix.Fstat(d.fd(), &held); err != nil {
		return d.fail("stat", ".", err)
	}
	err := unix.Fstatat(parent.fd(), name, &named, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && named.Dev == held.Dev && named.Ino == held.Ino {
		return nil
	}
	if errors.Is(err, unix.ENOENT) {
		err = unix.Mkdirat(parent.fd(), name, perm)
	}
	if err != nil {
		return parent.fail("mkdir", name, err)
	}
	next, err := parent.sub(name)
	if err != nil {
		return err
	}
	defer next.Close()
	if err := unix.Fstat(next.fd(), &named); err != nil {
		return parent.fail("stat", name, err)
	}
	if d.owner != nil && named.Uid != d.owner.Uid {
		if _, err := next.file.Readdirnames(1); !errors.Is(err, io.EOF) {
			return parent.fail("open", name, fs.ErrPermission)
		}
		if err := d.Chown(next.file); err != nil {
			return err
		}
	}
	// The number stays, so calls that are under way on d need no lock.
	err = unix.Dup2(next.fd(), d.fd())
	unix.CloseOnExec(d.fd())
	return parent.fail("open", name, err)
}
