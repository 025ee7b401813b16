package disk

import (
	"cmp"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/monitor/internal/procs"
)

// activity gathers cheap signs that the task may have grown since the last sample.
type activity struct {
	rawStatfs bool // statfs only reads counters in memory, so it cannot hang
	fd        int
	pids      func() []int

	free, lost int64 // see spaceLost

	// cpu has the CPU time of each of the task's processes when they were last
	// listed, or unread for one that was new then.
	cpu map[int]time.Duration

	writes    writeCounter
	written   writeCount // when the processes were last listed
	accounted int64      // the writes that the last completed sample has seen
	askedAt   time.Time  // when taskWrote last read the counters
}

const unread time.Duration = -1

func newActivity(fd int, pids func() []int) *activity {
	var fs unix.Statfs_t
	var attr fsxattr
	// The call has another layout on 32-bit machines. In a project ext4 may read
	// its quota file. XFS, in some kernels, waits for deletions.
	raw := unix.Fstatfs(fd, &fs) == nil && strconv.IntSize == 64 && (fs.Type == unix.TMPFS_MAGIC ||
		fs.Type == unix.EXT4_SUPER_MAGIC && ioctl(fd, iocGetXattr, unsafe.Pointer(&attr)) == nil && attr.flags&projectInherit == 0)
	return &activity{fd: fd, pids: pids, rawStatfs: raw, writes: writeCounter{inMemory: fs.Type == unix.TMPFS_MAGIC}}
}

// statfs is raw where it can be. The plain call wakes the runtime's monitor
// thread, which makes an idle poll cost half as much again: see BenchmarkStatfs.
func (a *activity) statfs(into *unix.Statfs_t) bool {
	if !a.rawStatfs {
		return unix.Fstatfs(a.fd, into) == nil
	}
	_, _, errno := unix.RawSyscall(unix.SYS_FSTATFS, uintptr(a.fd), uintptr(unsafe.Pointer(into)), 0)
	return errno == 0
}

// spaceLost returns the free space that went and that no sample has accounted for.
// Space that comes back is not set against it, as it may be a neighbour's.
func (a *activity) spaceLost() int64 {
	var fs unix.Statfs_t
	if a.statfs(&fs) { // otherwise taskRan is the only sign
		free := int64(fs.Bfree) * blockSize(&fs)
		a.lost += max(0, a.free-free)
		a.free = free
	}
	return a.lost
}

// listTask returns the task's processes, and starts taskRan afresh. The clocks
// are read before the list, so a child that is missing from the list moves its
// parent's clock afterwards.
func (a *activity) listTask() []int {
	before := a.cpu
	for pid := range before {
		before[pid] = processCPU(pid)
	}
	pids, self := a.pids(), os.Getpid()
	a.cpu = make(map[int]time.Duration, len(pids))
	for _, pid := range pids {
		if cpu, known := before[pid]; known {
			a.cpu[pid] = cpu
		} else if pid != self { // this process runs whenever it looks
			a.cpu[pid] = unread
		}
	}
	a.written = a.writes.update(pids)
	return pids
}

// taskRan is false only if no process of the task has run since listTask.
func (a *activity) taskRan() bool {
	for pid, before := range a.cpu {
		if before == unread || processCPU(pid) != before {
			return true
		}
	}
	return len(a.cpu) == 0
}

// processCPU is unread for a process that has gone.
func processCPU(pid int) time.Duration { return cmp.Or(procs.CPUClock(pid), unread) }

// taskWrote says whether the task has written more than bytes that no completed
// sample accounts for. Its counts may be half a poll old.
func (a *activity) taskWrote(bytes int64) bool {
	if time.Since(a.askedAt) >= pollPeriod/2 {
		a.askedAt = time.Now()
		a.writes.update(a.pids())
	}
	return a.writes.bytes-a.accounted > bytes
}

// account follows a completed sample, given what spaceLost returned as it began.
func (a *activity) account(lost int64) {
	a.lost -= lost
	a.accounted = a.written.bytes
}
