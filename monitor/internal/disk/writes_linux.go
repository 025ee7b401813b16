package disk

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// writeCount is what a task has written, to any file. It never decreases.
type writeCount struct {
	bytes int64
	known bool // the kernel keeps such counts
}

// writeCounter adds up the counts of a task's processes, each of which includes
// the children that it has reaped.
type writeCounter struct {
	writeCount
	// inMemory is set on tmpfs, whose writes are not storage I/O. There only the
	// count of all writes will do, with those to pipes and sockets.
	inMemory  bool
	processes map[int]processWrites
}

type processWrites struct {
	cpu   time.Duration // when bytes was read
	bytes int64
}

// update takes parents before their children, so that a child that is reaped
// meanwhile is not counted twice.
func (c *writeCounter) update(pids []int) writeCount {
	self := os.Getpid() // the reaper of last resort
	var sum int64
	sum, c.known = c.read(self)
	before := c.processes
	c.processes = make(map[int]processWrites, len(pids))
	for _, pid := range pids {
		if pid == self {
			continue
		}
		process := before[pid]
		if cpu := processCPU(pid); cpu != process.cpu || cpu == unread {
			process.cpu = cpu
			process.bytes, _ = c.read(pid) // if it has gone, its reaper's count will rise
		}
		c.processes[pid] = process
		sum += process.bytes
	}
	c.bytes = max(c.bytes, sum)
	return c.writeCount
}

func (c *writeCounter) read(pid int) (bytes int64, ok bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	io, err := process.IO()
	if c.inMemory {
		return int64(io.WChar), err == nil
	}
	return int64(io.WriteBytes), err == nil
}
