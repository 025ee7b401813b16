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

// Place is the directories that hold a task's files. They are opened before
// the task starts and handed down as descriptors, because the task's user owns
// the sandbox and could rename them.
type Place struct {
	taskID                   string
	record, active, finished *dirfd.Dir
}

// NewPlace creates the directories in a Mesos sandbox.
func NewPlace(sandbox *dirfd.Dir, taskID string) (*Place, error) {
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
	return PlaceOf(taskID, [3]*os.File(files)), nil
}

// PlaceOf is the reverse of Files.
func PlaceOf(taskID string, files [3]*os.File) *Place {
	return &Place{taskID, dirfd.FromFile(files[0]), dirfd.FromFile(files[1]), dirfd.FromFile(files[2])}
}

// Files returns the descriptors, for another process.
func (p *Place) Files() [3]*os.File {
	return [3]*os.File{p.record.File(), p.active.File(), p.finished.File()}
}

// Close closes the directories.
func (p *Place) Close() {
	for _, file := range p.Files() {
		file.Close()
	}
}

// Begin stores a new task and the first records of its checkpoint.
func (p *Place) Begin(header *thermos.RunnerHeader, taskJSON []byte, runnerPID int) error {
	header.FormatVersion = new(int32(formatVersion))
	// Thermos writes ACTIVE before the header.
	records, err := checkpoint.AppendRecord(nil, taskRecord(checkpoint.TaskActive, runnerPID, ""))
	if err != nil {
		return err
	}
	if records, err = checkpoint.AppendRecord(records, &thermos.RunnerCkpt{RunnerHeader: header}); err != nil {
		return err
	}
	// Viewers find a task by its file, so the checkpoint comes first.
	if err := create(p.record, checkpoint.RunnerFile, records); err != nil {
		return err
	}
	return create(p.active, p.taskID, taskJSON)
}

func create(dir *dirfd.Dir, name string, content []byte) error {
	file, err := dir.Create(name, os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (p *Place) fileAsFinished() error {
	// Thermos's observer takes the file's time for that of the task's end.
	if err := p.active.Touch(p.taskID); errors.Is(err, fs.ErrNotExist) {
		return nil // an earlier runner got this far
	}
	return p.active.Rename(p.taskID, p.finished, p.taskID)
}
