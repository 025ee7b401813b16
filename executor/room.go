package executor

import (
	"os"

	"github.com/dewar/dewar/runner/task"
)

const (
	// Without a disk reservation of its own, the executor takes this fraction of the task's.
	taskDiskFraction = 20
	// minRoomBytes is taken whatever the reservations, and fixedBytes of it go to the
	// directories, the task file and the ends of blocks.
	minRoomBytes = 256 << 10
	fixedBytes   = 64 << 10
)

// room is how many bytes each kind of Dewar's files may take in the sandbox. The agent's disk
// isolators count them, and so they must not be what kills a task. With no reservation to
// keep within, all are zero, and each kind has only its own usual limit.
type room struct{ usage, checkpoint, log, copies int64 }

func (e *executor) roomFor(j *job) room {
	total := j.reserved.DiskBytes / taskDiskFraction
	if own := reservation(j.executor.Resources, task.Resources{}).DiskBytes; own > 0 {
		total = own
		for _, path := range e.fetchedDewar(j) {
			if info, err := os.Stat(path); err == nil {
				total -= info.Size()
			}
		}
	} else if j.reserved.DiskBytes == 0 {
		return room{}
	}
	total = max(total, minRoomBytes) - fixedBytes
	return room{usage: total / 4, checkpoint: total * 3 / 16, log: total / 16, copies: total / 2}
}
