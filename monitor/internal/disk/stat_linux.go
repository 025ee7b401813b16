package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fileID tells one file from another. The files of an overlay can have several devices.
type fileID struct{ dev, ino uint64 }

// inode is what the package needs of a stat.
type inode struct {
	fileID
	bytes, size int64 // allocated, and apparent
	changed     int64 // ctime, in nanoseconds
	names       uint32
	mode        uint32
	mountPoint  bool
}

func (i *inode) isDir() bool     { return i.mode&unix.S_IFMT == unix.S_IFDIR }
func (i *inode) isRegular() bool { return i.mode&unix.S_IFMT == unix.S_IFREG }

// changedSince says whether the file's name, size or contents changed between
// then and now. A time in the future is from before the clock was set back.
func (i *inode) changedSince(then int64) bool {
	const second = int64(time.Second)
	if i.changed%second == 0 { // some file systems keep whole seconds
		then -= then % second
	}
	return i.changed >= then && i.changed <= time.Now().UnixNano()+second
}

// fileClock reads the clock that stamps files, which lags the exact one.
func fileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel that Go runs on has this clock
	return now.Nano()
}

// statter stats without allocating, by statx where there is one.
type statter struct {
	noStatx bool
	buffer  unix.Statx_t
}

// entry describes a name in a directory, without following it. The name must be
// followed in memory by a NUL, as in a directory entry.
func (s *statter) entry(dirfd int, name []byte, into *inode) error {
	if !s.noStatx {
		const (
			flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
			mask  = unix.STATX_TYPE | unix.STATX_INO | unix.STATX_NLINK | unix.STATX_BLOCKS | unix.STATX_SIZE | unix.STATX_CTIME
		)
		x := &s.buffer
		_, _, errno := unix.Syscall6(unix.SYS_STATX, uintptr(dirfd), uintptr(unsafe.Pointer(&name[0])),
			flags, mask, uintptr(unsafe.Pointer(x)), 0)
		switch errno {
		case 0:
			*into = inode{
				fileID: fileID{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino},
				bytes:  int64(x.Blocks) * 512, size: int64(x.Size),
				changed: x.Ctime.Sec*int64(time.Second) + int64(x.Ctime.Nsec),
				names:   x.Nlink, mode: uint32(x.Mode),
				mountPoint: x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
			}
			if x.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 && into.isDir() { // before Linux 5.8
				into.mountPoint = isMountPoint(dirfd, string(name))
			}
			return nil
		case unix.ENOSYS, unix.EPERM: // before Linux 4.11, or a seccomp filter
			s.noStatx = true
		default:
			return errno
		}
	}
	var err error
	if *into, err = statAt(dirfd, string(name), unix.AT_SYMLINK_NOFOLLOW); err == nil && into.isDir() {
		into.mountPoint = isMountPoint(dirfd, string(name))
	}
	return err
}

// isMountPoint compares mount ids. Where the file system has no handles to get
// them by, only a different device gives a mount away.
func isMountPoint(dirfd int, name string) bool {
	_, inner, err := unix.NameToHandleAt(dirfd, name, 0)
	if err != nil {
		return false
	}
	_, outer, err := unix.NameToHandleAt(dirfd, "", unix.AT_EMPTY_PATH)
	return err == nil && inner != outer
}

func statAt(dirfd int, path string, flags int) (inode, error) {
	var st unix.Stat_t
	err := unix.Fstatat(dirfd, path, &st, flags)
	return fromStat(&st), err
}

func statFD(fd int) (inode, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return fromStat(&st), err
}

//nolint:unconvert // the fields' widths differ between architectures
func fromStat(st *unix.Stat_t) inode {
	return inode{
		fileID: fileID{uint64(st.Dev), st.Ino}, bytes: st.Blocks * 512, size: st.Size,
		changed: st.Ctim.Nano(), names: uint32(st.Nlink), mode: st.Mode,
	}
}

//nolint:unconvert // the field's width differs between architectures
func blockSize(fs *unix.Statfs_t) int64 { return int64(fs.Frsize) }

const dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW

func openDir(dirfd int, name string) (int, error) {
	return unix.Openat(dirfd, name, dirFlags|unix.O_CLOEXEC, 0)
}

// openKnown opens a path, and makes sure that it leads to the file expected.
func openKnown(dirfd int, path string, flags int, want fileID) (int, error) {
	fd, err := unix.Openat(dirfd, path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	info, err := statFD(fd)
	if err == nil && info.fileID != want {
		err = unix.ESTALE
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// vanished says whether an error only means that a name was removed or replaced.
func vanished(err error) bool {
	return err != nil && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ESRCH))
}

// dirent is a struct linux_dirent64. Its name lies in the buffer that was
// parsed, followed by a NUL.
type dirent struct {
	name []byte
	next int64 // the offset at which the listing goes on
}

// readDirents returns the next entries of a directory, or none at its end.
func readDirents(fd int, buffer []byte) ([]byte, error) {
	for {
		n, err := unix.Getdents(fd, buffer)
		if !errors.Is(err, unix.EINTR) {
			return buffer[:max(0, n)], err
		}
	}
}

// nextDirent takes an entry from what readDirents returned, skipping "." and "..".
func nextDirent(unread *[]byte) (dirent, bool) {
	const nextAt, lengthAt, nameAt = 8, 16, 19
	for len(*unread) > nameAt {
		record := *unread
		length := int(binary.NativeEndian.Uint16(record[lengthAt:]))
		if length <= nameAt || length > len(record) {
			break
		}
		*unread = record[length:]
		name, _, ended := bytes.Cut(record[nameAt:length], []byte{0})
		if ended && len(name) > 0 && string(name) != "." && string(name) != ".." {
			return dirent{name, int64(binary.NativeEndian.Uint64(record[nextAt:]))}, true
		}
	}
	return dirent{}, false
}
