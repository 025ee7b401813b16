// Package journal writes a task's checkpoint, and keeps the state that its
// records describe. There is no fsync: no task outlives its machine.
package journal

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/internal/crash"
)

// maxBacklogBytes bounds the records that wait in memory for a full disk.
const maxBacklogBytes = 8 << 20

// Journal is an open checkpoint. A record that cannot be written waits in
// memory, for the next record or for CatchUp, so a full disk stops no task.
type Journal struct {
	// State includes the records that are still waiting.
	State checkpoint.State
	// OnBacklog, if set, is called with the error when records begin to wait,
	// before the caller acts on them, and with nil when all are written.
	OnBacklog func(error)
	// OnNewFile, if set, is given each file that is about to take the checkpoint's place.
	OnNewFile func(*os.File)

	place    Place
	file     *dirfd.KeptFile
	backlog  []byte
	err      error          // why there is a backlog
	failedAt time.Duration  // when it last could not be written
	verdicts map[string]int // how many the file holds of each health check
	compaction
}

// Open takes over an open checkpoint: it folds it, cuts off a torn tail, and gets ready to
// append. It drops old runs to stay within limitBytes, unless that is zero.
func Open(place Place, file *os.File, limitBytes int64) (*Journal, error) {
	kept, err := place.Sandbox.Adopt(place.checkpointPath(), file)
	if err != nil {
		return nil, err
	}
	j := &Journal{State: checkpoint.State{KeepRuns: 1}, place: place, file: kept, verdicts: map[string]int{}, compaction: newCompaction(limitBytes)}
	kept.OnOpen = func(file *os.File) {
		lock(file)
		if j.OnNewFile != nil {
			j.OnNewFile(file)
		}
		crash.Point()
	}
	if err := j.replay(); err != nil {
		return nil, fmt.Errorf("%s: %w", place.checkpointPath(), err)
	}
	return j, nil
}

func (j *Journal) replay() error {
	end, err := checkpoint.ReadRecords(j.file.Content(), 0, j.apply)
	switch {
	case err != nil:
		return err
	case j.State.Header == nil:
		return errors.New("the header is missing")
	case end < j.file.Size():
		return j.file.Truncate(end)
	}
	return nil
}

// Restore puts the checkpoint back, whole, if it has been removed or moved.
func (j *Journal) Restore() error { return j.file.Restore() }

func (j *Journal) apply(record *thermos.RunnerCkpt) error {
	if v := verdictOf(record); v != nil {
		j.verdicts[v.GetProcess()]++
	}
	return j.State.Apply(record)
}

func (j *Journal) append(record *thermos.RunnerCkpt) {
	err := j.apply(record)
	if err == nil {
		j.backlog, err = checkpoint.AppendRecord(j.backlog, record)
	}
	if err != nil {
		// Only a bug in the runner gets here. Its successor starts from the
		// last good record, which is better than storing a bad one.
		panic(fmt.Sprintf("checkpoint: %v", err))
	}
	crash.Point()
	j.flush()
	crash.Point()
}

func (j *Journal) flush() {
	err := j.file.Append(j.backlog)
	if err == nil {
		j.backlog = j.backlog[:0]
	}
	changed := (err == nil) != (j.err == nil)
	if j.err = err; err != nil {
		j.failedAt = Now()
	}
	if changed && j.OnBacklog != nil {
		j.OnBacklog(err)
	}
}

// CatchUp tries again, once a second, to write the records that are waiting.
// While there are any it says when to call it next.
func (j *Journal) CatchUp() (next time.Duration, behind bool) {
	if j.err != nil && Now() >= j.failedAt+time.Second {
		j.flush()
	}
	return j.failedAt + time.Second, j.err != nil
}

// Overflow returns the write error once the backlog is too large to keep growing.
func (j *Journal) Overflow() error {
	if len(j.backlog) > maxBacklogBytes {
		return j.err
	}
	return nil
}

// Finish records the terminal state, moves the task file to finished/, and closes j.
func (j *Journal) Finish(outcome Outcome) error {
	if !j.State.Current().State.Terminal() {
		j.append(outcomeRecord(outcome.State, outcome))
	}
	return errors.Join(j.err, j.Restore(), j.place.moveToFinished(), j.file.Close())
}
