package disk

import (
	"cmp"
	"os"
	"strconv"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/monitor/internal/procs"
)

// tripwirePeriod leaves time, of the two seconds that are promised, to confirm an
// overrun and stop the task. It divides the default intervals, so that the
// collectors share their wake-ups.
const tripwirePeriod = 1250 * time.Millisecond

// tripwire gathers cheap signs that the task may have grown since the last sample.
type tripwire struct {
	fd int
	// instant is set where statfs only reads counters in memory.
	instant bool
	pids    func() []int

	free        int64
	unexplained int64

	// cpu has the CPU time of each of the task's processes when they were last
	// listed, or unread for one that was new then.
	cpu map[int]time.Duration

	written   uint64
	writtenAt time.Time
}

const unread time.Duration = -1

func newTripwire(fd int, pids func() []int) *tripwire {
	w := &tripwire{fd: fd, pids: pids}
	var fs unix.Statfs_t
	var attr fsxattr
	// The plain call has another layout on 32-bit machines.
	if strconv.IntSize == 64 && unix.Fstatfs(fd, &fs) == nil {
		// In a project ext4 may read its quota file. XFS, in some kernels, waits for deletions.
		w.instant = fs.Type == unix.TMPFS_MAGIC || fs.Type == unix.EXT4_SUPER_MAGIC &&
			ioctl(fd, iocGetXattr, unsafe.Pointer(&attr)) == nil && attr.flags&projectInherit == 0
	}
	return w
}

// lost returns the free space that went and that no sample has accounted for.
// Space that comes back is not set against it, as it may be a neighbour's.
func (w *tripwire) lost() int64 {
	var fs unix.Statfs_t
	if w.statfs(&fs) { // otherwise taskRan is the only sign
		free := int64(fs.Bfree) * blockSize(&fs)
		w.unexplained += max(0, w.free-free)
		w.free = free
	}
	return w.unexplained
}

// statfs is raw where it cannot hang, so as not to wake the runtime's monitor
// thread, which costs more than the call.
func (w *tripwire) statfs(into *unix.Statfs_t) bool {
	if !w.instant {
		return unix.Fstatfs(w.fd, into) == nil
	}
	_, _, errno := unix.RawSyscall(unix.SYS_FSTATFS, uintptr(w.fd), uintptr(unsafe.Pointer(into)), 0)
	return errno == 0
}

// explain takes what lost returned as a sample began, once that has succeeded.
func (w *tripwire) explain(lost int64) { w.unexplained -= lost }

// listTask returns the task's processes, and starts taskRan afresh. The clocks
// are read before the list, so a child that is missing from the list moves its
// parent's clock afterwards.
func (w *tripwire) listTask() []int {
	before := w.cpu
	for pid := range before {
		before[pid] = processCPU(pid)
	}
	pids, self := w.pids(), os.Getpid()
	w.cpu = make(map[int]time.Duration, len(pids))
	for _, pid := range pids {
		if cpu, known := before[pid]; known {
			w.cpu[pid] = cpu
		} else if pid != self { // this process runs whenever it looks
			w.cpu[pid] = unread
		}
	}
	return pids
}

// taskRan is false only if no process of the task has run since listTask.
func (w *tripwire) taskRan() bool {
	for pid, before := range w.cpu {
		if before == unread || processCPU(pid) != before {
			return true
		}
	}
	return len(w.cpu) == 0
}

// processCPU is unread for a process that has gone.
func processCPU(pid int) time.Duration { return cmp.Or(procs.CPUClock(pid), unread) }

// taskWrote says whether the task's processes, and the children that they have
// reaped, wrote more than bytes since it last said so.
func (w *tripwire) taskWrote(bytes int64) bool {
	if time.Since(w.writtenAt) < tripwirePeriod/2 {
		return false
	}
	w.writtenAt = time.Now()
	var written uint64
	for _, pid := range w.pids() {
		// A process that has gone, or may not be read, adds no evidence.
		if process, err := procfs.NewProc(pid); err == nil {
			if io, err := process.IO(); err == nil {
				written += max(io.WriteBytes, io.WChar) // tmpfs shows only in the second, mmap only in the first
			}
		}
	}
	w.written = min(w.written, written)
	if written-w.written <= uint64(bytes) {
		return false
	}
	w.written = written
	return true
}
