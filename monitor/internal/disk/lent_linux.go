package disk

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// XFS lends a growing file blocks past its end, up to as many again as it has, and
// takes them back when the file is closed or has been left alone for lendingTime.
// It also lends blocks around each write to a file that cp has made by sharing another's.
// stat counts them, but the task did not ask for them.
const lendingTime = 10 * time.Minute

// From linux/fs.h and linux/fiemap.h.
const (
	iocFiemap     = 0xc020660b // FS_IOC_FIEMAP
	extentDelayed = 0x4        // FIEMAP_EXTENT_DELALLOC
	preallocated  = 0x2        // FS_XFLAG_PREALLOC, which fallocate sets
)

type fiemap struct {
	start, length          uint64
	_, mapped, capacity, _ uint32
	extents                [32]struct {
		start, _, length uint64
		_                [2]uint64
		flags            uint32
		_                [3]uint32
	}
}

// end is a file's size in whole blocks.
func (t *tree) end(info *inode) int64 {
	return (info.size + t.blockBytes - 1) / t.blockBytes * t.blockBytes
}

// mayHaveBorrowed picks the few files that are worth opening. An overlay may lie on XFS.
func (t *tree) mayHaveBorrowed(info *inode) bool {
	if t.fsType != unix.XFS_SUPER_MAGIC && !t.isOverlay() || !info.isRegular() || info.bytes == 0 {
		return false
	}
	if info.bytes < t.end(info) { // its holes may hide the loan
		return info.changedSince(fileClock() - int64(lendingTime))
	}
	return info.bytes > t.end(info)+t.blockBytes
}

// subtractLent corrects a stat of the file at a path. flags is for opening that. If
// the file cannot be examined, nothing past its end counts.
func (t *tree) subtractLent(info *inode, dirfd int, path string, flags int) {
	if !t.mayHaveBorrowed(info) {
		return
	}
	stated := info.bytes
	info.bytes = min(stated, t.end(info))
	fd, err := openExactly(dirfd, path, flags, info.fileID)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	lent := lentBytes(fd, t.end(info), stated)
	after, err := statFD(fd)
	if err == nil && after.bytes == stated {
		info.bytes = max(0, stated-lent)
	}
}

// openExactly opens a file for reading only once it is known to be the one expected,
// and not a device or FIFO that has taken its name.
func openExactly(dirfd int, path string, flags int, want fileID) (int, error) {
	handle, err := openKnown(dirfd, path, flags|unix.O_PATH, want)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	return unix.Open(fdPath(handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// lentBytes returns how much of a file's stated bytes XFS will take back: what is in none
// of its extents, and the extents past its end. In a file that has seen fallocate, only
// those of the latter that have no place on the disk yet.
func lentBytes(fd int, end, stated int64) (lent int64) {
	var attr fsxattr
	err := ioctl(fd, iocGetXattr, unsafe.Pointer(&attr))
	onXFS := err == nil && attr.extents > 0 // no other file system gives that count
	allLent := onXFS && attr.flags&preallocated == 0
	var mapped int64
	for from := uint64(0); ; {
		found := fiemap{start: from, length: math.MaxInt64}
		found.capacity = uint32(len(found.extents))
		if ioctl(fd, iocFiemap, unsafe.Pointer(&found)) != nil {
			return lent
		}
		for _, extent := range found.extents[:found.mapped] {
			from = extent.start + extent.length
			mapped += int64(extent.length)
			if allLent || extent.flags&extentDelayed != 0 {
				lent += max(0, int64(from)-max(int64(extent.start), end))
			}
		}
		if found.mapped < found.capacity {
			break
		}
	}
	if onXFS {
		lent += max(0, stated-mapped)
	}
	return lent
}
