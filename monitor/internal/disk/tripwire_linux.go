package disk

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tripwirePeriod leaves half a second, of the two that are promised, to confirm
// an overrun and stop the task. Any shorter only adds to an idle task's cost.
const tripwirePeriod = 1500 * time.Millisecond

// tripwire gathers cheap signs that the task may have grown since the last sample.
type tripwire struct {
	fd   int
	pids func() []int

	free        int64
	unexplained int64

	// cpu has the CPU time of each of the task's processes when they were last
	// listed, or unread for one that was new then.
	cpu map[int]time.Duration

	written   uint64
	writtenAt time.Time
}

const unread time.Duration = -1

// lost returns the free space that went and that no sample has accounted for.
// Space that comes back is not set against it, as it may be a neighbour's.
func (w *tripwire) lost() int64 {
	var fs unix.Statfs_t
	if unix.Fstatfs(w.fd, &fs) == nil { // otherwise taskRan is the only sign
		free := int64(fs.Bfree) * blockSize(&fs)
		w.unexplained += max(0, w.free-free)
		w.free = free
	}
	return w.unexplained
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

// processCPU is clock_getcpuclockid and clock_gettime: one system call, which
// needs no privilege.
func processCPU(pid int) time.Duration {
	const schedulerClock = 2
	var now unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &now) != nil {
		return unread
	}
	return time.Duration(now.Nano())
}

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
