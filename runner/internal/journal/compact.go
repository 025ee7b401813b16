package journal

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"math"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
)

const (
	// RetainedRuns is how many of a process's newest runs keep their records and their logs,
	// if there is room. As many of a health check's verdicts are kept.
	RetainedRuns = 1000
	// minRetainedRuns are kept whatever the room.
	minRetainedRuns = 8
	// smallFileBytes is the size below which only a lack of room is a reason to compact.
	smallFileBytes = 512 << 10
)

// compaction is the state of compactIfDue.
type compaction struct {
	// maxBytes leaves a third of the limit for the compacted copy.
	maxBytes int64
	dueAt    int64 // the file's size at which to compact
	retained int
}

func newCompaction(limitBytes int64) compaction {
	maxBytes := cmp.Or(limitBytes*2/3, math.MaxInt64)
	return compaction{maxBytes: maxBytes, dueAt: min(maxBytes, smallFileBytes), retained: RetainedRuns}
}

// compactIfDue drops the records of old runs each time that the file has doubled, which
// keeps both its size and the cost of each run bounded. Thermos reads the result: it
// accepts any first sequence number.
func (j *Journal) compactIfDue() {
	if j.file.Size() < j.dueAt || j.err != nil {
		return
	}
	if j.longestHistory() > minRetainedRuns {
		j.compact()
	}
	j.dueAt = max(2*j.file.Size(), min(j.maxBytes, smallFileBytes))
}

// longestHistory returns the most runs that one process has had, or verdicts one check.
func (j *Journal) longestHistory() (longest int) {
	for _, p := range j.State.Processes {
		longest = max(longest, p.Last().Number+1)
	}
	for _, count := range j.verdicts {
		longest = max(longest, count)
	}
	return longest
}

func (j *Journal) compact() {
	size := j.retainedBytes()
	for size > j.maxBytes/2 && j.retained > minRetainedRuns {
		j.retained = max(j.retained/2, minRetainedRuns)
		size = j.retainedBytes()
	}
	if size == j.file.Size() {
		return
	}
	old := j.file.File()
	_ = j.file.Replace(j.copyRetained) // the long file is as good
	if j.file.File() != old {
		for process, count := range j.verdicts {
			j.verdicts[process] = min(count, j.retained)
		}
	}
}

// retainedBytes returns the size that the file would have after compaction.
func (j *Journal) retainedBytes() int64 {
	var size byteCounter
	if j.copyRetained(&size) != nil {
		return j.file.Size()
	}
	return int64(size)
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

func (j *Journal) copyRetained(to io.Writer) error {
	out := bufio.NewWriter(to)
	reached := map[string]bool{} // the processes whose oldest retained run has come
	toCome := maps.Clone(j.verdicts)
	_, err := checkpoint.ReadRecords(j.file.Content(), 0, func(record *thermos.RunnerCkpt) error {
		if v := verdictOf(record); v != nil {
			if toCome[v.GetProcess()]--; toCome[v.GetProcess()] >= j.retained {
				return nil
			}
		}
		if t := record.TaskStatus; t != nil && t.RunEvent != nil && !reached[t.RunEvent.GetProcess()] {
			return nil
		}
		if u := record.ProcessStatus; u != nil && !reached[u.GetProcess()] {
			p := j.State.Process(u.GetProcess())
			if p == nil || u.Run == nil || int(*u.Run) <= p.Last().Number-j.retained {
				return nil
			}
			reached[p.Name] = true
		}
		frame, err := checkpoint.AppendRecord(out.AvailableBuffer(), record)
		if err == nil {
			_, err = out.Write(frame)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func verdictOf(record *thermos.RunnerCkpt) *thermos.HealthVerdict {
	if record.TaskStatus == nil {
		return nil
	}
	return record.TaskStatus.Health
}
