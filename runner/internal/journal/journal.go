// Package journal writes a task's checkpoint, and keeps the state that its
// records describe. There is no fsync: no task outlives its machine.
package journal

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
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

	dirs     *Dirs
	file     *os.File
	backlog  []byte
	err      error          // why there is a backlog
	failedAt time.Duration  // when it last could not be written
	stale    int            // runs and verdicts in the file beyond each process's newest RetainedRuns
	verdicts map[string]int // how many the file holds of each health check
}

// Open folds a checkpoint, cuts off a torn tail, and gets ready to append.
func Open(dirs *Dirs) (*Journal, error) {
	file, err := dirs.record.OpenFile(checkpoint.RunnerFile, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	j := &Journal{State: checkpoint.State{KeepRuns: 1}, dirs: dirs, file: file, verdicts: map[string]int{}}
	if err := j.replay(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	lock(file)
	return j, nil
}

func (j *Journal) replay() error {
	end, err := checkpoint.ReadRecords(j.file, 0, j.apply)
	if err != nil {
		return err
	}
	if j.State.Header == nil {
		return errors.New("the header is missing")
	}
	if info, err := j.file.Stat(); err != nil || info.Size() == end {
		return err
	}
	return j.file.Truncate(end)
}

// lock tells viewers, and Thermos's tools, that the checkpoint has a writer.
// Anyone who can read the file can hold its lock, so this gives up after 20 ms.
func lock(file *os.File) {
	for range 20 {
		if !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (j *Journal) apply(record *thermos.RunnerCkpt) error {
	if u := record.ProcessStatus; u != nil && u.Run != nil && *u.Run >= RetainedRuns {
		j.stale++
	}
	if v := verdictOf(record); v != nil {
		if j.verdicts[v.GetProcess()]++; j.verdicts[v.GetProcess()] > RetainedRuns {
			j.stale++
		}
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
	n, err := j.file.Write(j.backlog)
	if n > 0 {
		j.backlog = j.backlog[:copy(j.backlog, j.backlog[n:])]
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
	return errors.Join(j.err, j.dirs.moveToFinished(), j.file.Close())
}
