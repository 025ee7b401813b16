package disk

import (
	"unsafe"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// quotaTolerance is how far a project's count may exceed a walk's before the
// project is taken to hold files elsewhere.
const quotaTolerance = 1 << 20

// quota reads the kernel's count for an XFS project that holds the task's
// directory and little else. Mesos gives one to each sandbox, which is the
// directory's parent.
type quota struct {
	fd      int
	project uint32
	// hasRest is set if the project also holds the rest of the sandbox.
	hasRest bool
}

// findQuota returns nil unless the project's count can stand for the task's. rest may be nil.
func findQuota(task *tree, rest *walker) *quota {
	project := projectOf(task.fd, ".")
	if project == 0 || projectOf(task.fd, "../..") == project {
		return nil
	}
	// With an image, Mesos puts the writable layer in the project too.
	var root unix.Statfs_t
	if unix.Statfs("/", &root) != nil || root.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return nil
	}
	for _, volume := range task.volumes {
		info, err := statAt(task.fd, volume, unix.AT_SYMLINK_NOFOLLOW)
		if err != nil || !info.isDir() || projectOf(task.fd, volume) == project {
			return nil
		}
	}
	q := &quota{fd: task.fd, project: project, hasRest: projectOf(task.fd, "..") == project}
	parent, _ := statFD(task.parentFD) // without it nothing is the parent
	if q.hasRest && (rest == nil || rest.tree.rootIndex(parent.fileID) < 0) {
		return nil
	}
	return q
}

// readQuota returns false when the kernel gives no count, or only a clipped one.
func (s *sampler) readQuota() (int64, bool) {
	if s.quota == nil {
		return 0, false
	}
	used, ok := s.quota.byQuotactl()
	if !ok {
		used, ok = s.quota.byStatfs()
	}
	if !ok || !s.quota.hasRest {
		return used, ok
	}
	if !s.measureRest() {
		return 0, false
	}
	// The rest may have grown, or hold files of no project.
	return used - *s.restBytes, used >= *s.restBytes
}

// confirmQuota follows a quota figure over the limit. That may include files
// elsewhere, and blocks that XFS only lends, so it takes a walk to stop the task.
func (s *sampler) confirmQuota() (Reading, error) {
	s.pace.hurry()
	reading, err := s.pass(true, nil)
	if err != nil {
		return Reading{}, err
	}
	if s.over(reading.UsedBytes) {
		return s.confirm(reading)
	}
	used, ok := s.readQuota()
	if ok && s.over(used) && used-reading.UsedBytes > quotaTolerance {
		s.config.Log.Info("the project quota counts more than the task's directory holds; walking it from now on",
			zap.Int64("quota_bytes", used), zap.Int64("directory_bytes", reading.UsedBytes))
		s.quota = nil
	}
	return reading, nil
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
	_       uint32
	extents uint32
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
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(q.fd), getProjectQuota,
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
	if unix.Fstatfs(q.fd, &fs) != nil ||
		ioctl(q.fd, iocXFSGeometry, unsafe.Pointer(&geometry)) != nil ||
		ioctl(q.fd, iocXFSCounts, unsafe.Pointer(&counts)) != nil {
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
