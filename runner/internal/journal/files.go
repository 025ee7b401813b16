package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/thermos"
)

// formatVersion is raised when a change to the records needs a migration.
const formatVersion = 1

// Place is where a task's checkpoint and task file belong. The task may remove both, so the
// checkpoint is handed from the executor to each runner as an open file, never by its name.
type Place struct {
	Sandbox      *dirfd.Dir
	Home, TaskID string
}

func (p Place) checkpointPath() string {
	return path.Join(p.Home, checkpoint.RecordDir(p.TaskID), checkpoint.RunnerFile)
}

// Create returns a new, empty checkpoint, for the caller to Begin and to close.
func (p Place) Create() (*os.File, error) {
	file := p.Sandbox.Keep(p.checkpointPath())
	file.OnOpen = lock
	if err := file.Restore(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file.File(), nil
}

// lock tells viewers, and Thermos's tools, that the checkpoint has a writer. The executor
// and each runner share the open file, so the lock holds between two runners too.
func lock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) // it is free, as the file is new
}

// Begin writes the first records of a new checkpoint.
func Begin(file io.Writer, header *thermos.RunnerHeader, runnerPID int) error {
	header.FormatVersion = new(int32(formatVersion))
	// Thermos writes ACTIVE before the header.
	records, err := checkpoint.AppendRecord(nil, taskRecord(checkpoint.TaskActive, runnerPID))
	if err != nil {
		return err
	}
	if records, err = checkpoint.AppendRecord(records, &thermos.RunnerCkpt{RunnerHeader: header}); err != nil {
		return err
	}
	_, err = file.Write(records)
	return err
}

// StoreTask files the task as active, unless it is. Viewers find a task by that file, so
// the checkpoint comes first.
func (p Place) StoreTask(encode func() ([]byte, error)) error {
	finished, err := p.Sandbox.MkdirAll(path.Join(p.Home, checkpoint.FinishedDir))
	if err != nil {
		return err
	}
	defer finished.Close()
	active, err := p.Sandbox.MkdirAll(path.Join(p.Home, checkpoint.ActiveDir))
	if err != nil {
		return err
	}
	defer active.Close()
	if active.Exists(p.TaskID) {
		return nil
	}
	content, err := encode()
	if err != nil {
		return err
	}
	file, err := active.Create(p.TaskID, os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (p Place) moveToFinished() error {
	active, err := p.Sandbox.MkdirAll(path.Join(p.Home, checkpoint.ActiveDir))
	if err != nil {
		return err
	}
	defer active.Close()
	// Thermos's observer takes the file's time for that of the task's end.
	if err := active.Touch(p.TaskID); errors.Is(err, fs.ErrNotExist) {
		return nil // an earlier runner got this far
	}
	finished, err := p.Sandbox.MkdirAll(path.Join(p.Home, checkpoint.FinishedDir))
	if err != nil {
		return err
	}
	defer finished.Close()
	return active.Rename(p.TaskID, finished, p.TaskID)
}
