package journal

import (
	"errors"
	"io/fs"
	"os"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/thermos"
)

// formatVersion is raised when a change to the records needs a migration.
const formatVersion = 1

// Dirs are the directories that hold a task's files. They are opened before
// the task starts and handed down as descriptors, because the task's user owns
// the sandbox and could rename them.
type Dirs struct {
	taskID                   string
	record, active, finished *dirfd.Dir
}

// MakeDirs creates the directories in a Mesos sandbox.
func MakeDirs(sandbox *dirfd.Dir, taskID string) (*Dirs, error) {
	var files []*os.File
	for _, path := range []string{checkpoint.RecordDir(taskID), checkpoint.ActiveDir, checkpoint.FinishedDir} {
		dir, err := sandbox.MkdirAll(path)
		if err != nil {
			for _, file := range files {
				file.Close()
			}
			return nil, err
		}
		files = append(files, dir.File())
	}
	// The executor and each runner share this descriptor, so its lock tells
	// viewers that the task is alive even between two runners.
	lock(files[0])
	return DirsFromFiles(taskID, [3]*os.File(files)), nil
}

// DirsFromFiles is the reverse of Files.
func DirsFromFiles(taskID string, files [3]*os.File) *Dirs {
	return &Dirs{taskID, dirfd.FromFile(files[0]), dirfd.FromFile(files[1]), dirfd.FromFile(files[2])}
}

// Files returns the descriptors, for another process.
func (d *Dirs) Files() [3]*os.File {
	return [3]*os.File{d.record.File(), d.active.File(), d.finished.File()}
}

// Close closes the directories.
func (d *Dirs) Close() {
	for _, file := range d.Files() {
		file.Close()
	}
}

// Begin stores a new task and the first records of its checkpoint.
func (d *Dirs) Begin(header *thermos.RunnerHeader, taskJSON []byte, runnerPID int) error {
	header.FormatVersion = new(int32(formatVersion))
	// Thermos writes ACTIVE before the header.
	records, err := checkpoint.AppendRecord(nil, taskRecord(checkpoint.TaskActive, runnerPID))
	if err != nil {
		return err
	}
	if records, err = checkpoint.AppendRecord(records, &thermos.RunnerCkpt{RunnerHeader: header}); err != nil {
		return err
	}
	// Viewers find a task by its file, so the checkpoint comes first.
	if err := create(d.record, checkpoint.RunnerFile, records); err != nil {
		return err
	}
	return create(d.active, d.taskID, taskJSON)
}

func create(dir *dirfd.Dir, name string, content []byte) error {
	file, err := dir.Create(name, os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (d *Dirs) moveToFinished() error {
	// Thermos's observer takes the file's time for that of the task's end.
	if err := d.active.Touch(d.taskID); errors.Is(err, fs.ErrNotExist) {
		return nil // an earlier runner got this far
	}
	return d.active.Rename(d.taskID, d.finished, d.taskID)
}
