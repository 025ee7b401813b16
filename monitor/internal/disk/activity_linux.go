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

// signs are cheap hints of how much the task has grown since a sample began. Each can
// mislead. Free space moves with the neighbours. Writes may overwrite or go elsewhere,
// and leave out fallocate and, with a journal, new directories.
type signs struct {
	ran     bool  // a process of the task has had CPU time
	written int64 // by the task, to any file
	fall    int64 // of the free space; negative if it has risen
	lost    int64 // the same, from its highest: what came back may be a neighbour's
}

// agreed is the growth that both free space and writes show.
func (s signs) agreed() int64 { return min(s.fall, s.written) }

// either is the growth that one of them shows.
func (s signs) either() int64 { return max(s.lost, s.written) }

// activity gathers the signs.
type activity struct {
	signs
	ranAt time.Time // when the task was last seen to have run

	fd        int
	rawStatfs bool // statfs only reads counters in memory, so it cannot hang
	free      int64

	pids      func() []int
	processes map[int]counters // as of the last listing
	allWrites int64            // likewise; it never decreases
	// inMemory is set on tmpfs, whose writes are not storage I/O. There only the
	// count of all writes will do, with those to pipes and sockets.
	inMemory bool
}

// counters are a process's. Its writes include those of the children that it has reaped.
type counters struct {
	cpu     time.Duration // unread for a process that is new to the list, or has gone
	written int64
}

const unread time.Duration = -1

func newActivity(t *tree, pids func() []int) *activity {
	a := &activity{fd: t.fd, pids: pids, inMemory: t.fsType == unix.TMPFS_MAGIC}
	// The call has another layout on 32-bit machines. In a project ext4 may read
	// its quota file. XFS, in some kernels, waits for deletions.
	var attr fsxattr
	plainExt4 := t.fsType == unix.EXT4_SUPER_MAGIC &&
		ioctl(t.fd, iocGetXattr, unsafe.Pointer(&attr)) == nil && attr.flags&projectInherit == 0
	a.rawStatfs = strconv.IntSize == 64 && (a.inMemory || plainExt4)
	return a
}

// restart begins the signs afresh, and says whether the task had run.
func (a *activity) restart() (ran bool) {
	a.readFreeSpace()
	for range 2 { // a new process has its clock read by the second listing
		if a.clocksMoved() {
			a.listTask()
		}
	}
	ran, a.signs = a.ran, signs{}
	return ran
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

func (a *activity) readFreeSpace() {
	var fs unix.Statfs_t
	if a.statfs(&fs) { // otherwise writes are the only sign
		free := int64(fs.Bfree) * blockSize(&fs)
		a.fall += a.free - free
		a.lost = max(0, a.lost+a.free-free)
		a.free = free
	}
}

// clocksMoved is false only if no process of the task has run since listTask.
func (a *activity) clocksMoved() bool {
	moved := len(a.processes) == 0
	for pid, before := range a.processes {
		if before.cpu == unread || processCPU(pid) != before.cpu {
			moved = true
			break
		}
	}
	if moved {
		a.ran, a.ranAt = true, time.Now()
	}
	return moved
}

// listTask counts the task's writes. The clocks are read before the list, so a child
// that is missing from the list moves its parent's clock afterwards. Parents come first,
// so a child that is reaped meanwhile is not counted twice.
func (a *activity) listTask() {
	clocks := make(map[int]time.Duration, len(a.processes))
	for pid := range a.processes {
		clocks[pid] = processCPU(pid)
	}
	before, self := a.processes, os.Getpid()
	a.processes = make(map[int]counters, len(before))
	sum := a.readWrites(self) // the reaper of last resort
	for _, pid := range a.pids() {
		if pid == self { // it runs whenever it looks
			continue
		}
		process, cpu := before[pid], cmp.Or(clocks[pid], unread)
		if cpu != process.cpu || cpu == unread {
			process = counters{cpu, a.readWrites(pid)}
		}
		a.processes[pid] = process
		sum += process.written
	}
	a.written += max(0, sum-a.allWrites)
	a.allWrites = max(a.allWrites, sum)
}

// readWrites is zero for a process that has gone, whose reaper's count will rise.
func (a *activity) readWrites(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	io, _ := process.IO() // without it free space is the only sign
	if a.inMemory {
		return int64(io.WChar)
	}
	return int64(io.WriteBytes)
}

func processCPU(pid int) time.Duration { return cmp.Or(procs.CPUClock(pid), unread) }
