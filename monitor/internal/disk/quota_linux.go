package disk

import (
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// quotaTolerance is how far a project's count may exceed a walk's before the
// project is taken to hold files elsewhere.
const quotaTolerance = 1 << 20

// quota reads the kernel's count for an XFS project that holds the task's
// directory and little else. Mesos gives one to each sandbox, which is the
// directory's parent.
type quota struct {
	task    *walker
	project uint32
	// rest is the parent without the task's directory: the executor's logs,
	// checkpoints and fetched files. It is nil if the project begins at the
	// task's directory.
	rest *walker
}

// findQuota returns nil unless the project's count can stand for the task's.
func findQuota(task *walker, config Config) *quota {
	project := projectOf(task.tree.fd, ".")
	if project == 0 || projectOf(task.tree.fd, "../..") == project {
		return nil
	}
	// With an image, Mesos puts the writable layer in the project too.
	var root unix.Statfs_t
	if unix.Statfs("/", &root) != nil || root.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return nil
	}
	for _, volume := range task.tree.volumes {
		if projectOf(task.tree.fd, volume) == project {
			return nil
		}
	}
	q := &quota{task: task, project: project}
	if projectOf(task.tree.fd, "..") == project {
		dir, err := filepath.EvalSymlinks(fdPath(task.tree.fd))
		if err != nil {
			return nil
		}
		if q.rest, err = newWalker(filepath.Dir(dir), []string{dir}, task.pace, config.Log); err != nil {
			return nil
		}
	}
	return q
}

// taskBytes returns false when the kernel gives no count, or only a clipped one.
func (q *quota) taskBytes() (int64, bool) {
	used, ok := q.byQuotactl()
	if !ok {
		used, ok = q.byStatfs()
	}
	if !ok || q.rest == nil {
		return used, ok
	}
	q.rest.watches.allowed = q.task.watches.allowed
	if _, err := q.rest.update(nil, nil); err != nil || len(q.rest.tree.unreadable) > 0 {
		return 0, false
	}
	// The rest may have grown, or hold files of no project.
	return used - q.rest.tree.bytes, used >= q.rest.tree.bytes
}

// From linux/fs.h, linux/quota.h and xfs/xfs_fs.h.
const (
	iocGetXattr    = 0x801c581f // FS_IOC_FSGETXATTR
	iocXFSGeometry = 0x80705864 // XFS_IOC_FSGEOMETRY_V1
	iocXFSCounts   = 0x80205871 // XFS_IOC_FSCOUNTS

	projectInherit  = 0x200           // FS_XFLAG_PROJINHERIT
	getProjectQuota = 0x800007<<8 | 2 // QCMD(Q_GETQUOTA, PRJQUOTA)
)

type fsxattr struct {
	flags   uint32
	_       [2]uint32
	project uint32
	_       [3]uint32
}

type dqblk struct {
	hardLimit, softLimit uint64 // in KiB
	usedBytes            uint64
	_                    [5]uint64
	valid, _             uint32
}

type xfsGeometry struct {
	_          [4]uint32
	logBlocks  uint32
	_          [3]uint32
	dataBlocks uint64
	_          [9]uint64
}

type xfsCounts struct {
	freeBlocks uint64
	_          [3]uint64
}

// projectOf returns the XFS project that a directory passes on to new files, or zero.
func projectOf(dirfd int, path string) uint32 {
	fd, err := openDir(dirfd, path)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	var attr fsxattr
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.XFS_SUPER_MAGIC ||
		ioctl(fd, iocGetXattr, unsafe.Pointer(&attr)) != nil || attr.flags&projectInherit == 0 {
		return 0
	}
	return attr.project
}

// byQuotactl works with or without limits, but takes CAP_SYS_ADMIN and Linux 5.14.
func (q *quota) byQuotactl() (int64, bool) {
	var count dqblk
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(q.task.tree.fd), getProjectQuota,
		uintptr(q.project), uintptr(unsafe.Pointer(&count)), 0, 0)
	return int64(count.usedBytes), errno == 0
}

// byStatfs works for anyone, but only while the project has an enforced limit.
// XFS then gives that as the size, and what remains of it as the free space: no
// less than zero and, in newer kernels, no more than the file system has left.
func (q *quota) byStatfs() (int64, bool) {
	// The count of free blocks is approximate.
	const margin = 8192
	var (
		fs       unix.Statfs_t
		geometry xfsGeometry
		counts   xfsCounts
	)
	if unix.Fstatfs(q.task.tree.fd, &fs) != nil ||
		ioctl(q.task.tree.fd, iocXFSGeometry, unsafe.Pointer(&geometry)) != nil ||
		ioctl(q.task.tree.fd, iocXFSCounts, unsafe.Pointer(&counts)) != nil {
		return 0, false
	}
	limited := fs.Blocks < geometry.dataBlocks-uint64(geometry.logBlocks)
	clipped := fs.Bfree == 0 || fs.Bfree+margin > counts.freeBlocks
	return int64(fs.Blocks-fs.Bfree) * blockSize(&fs), limited && !clipped
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
