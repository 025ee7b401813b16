package index

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/records"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner/task"
)

// Open opens a regular file of the sandbox, as records.Local does.
func (t *Task) Open(name string) (*records.LocalFile, error) {
	return records.Local(t.Sandbox).OpenFile(name)
}

// Samples calls each with the task's samples, oldest first, the summary's
// record among them. A task without a usage file has none. An error from each
// ends the reading and is returned.
func (t *Task) Samples(each func(*usage.Sample) error) error {
	file, err := t.Open(path.Join(checkpoint.RecordDir(t.ID), checkpoint.UsageFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, err = checkpoint.ReadUsage(io.LimitReader(file, maxUsageBytes), 0, func(sample *usage.Sample) error {
		if !isValid(sample) {
			return errInvalidSample
		}
		return each(sample)
	})
	return err
}

// History folds the whole checkpoint, with every run that it holds. Beside an
// error, the state holds the records before it, and is never nil.
func (t *Task) History() (*checkpoint.State, error) {
	state := new(checkpoint.State)
	file, err := t.Open(path.Join(checkpoint.RecordDir(t.ID), checkpoint.RunnerFile))
	if err != nil {
		return state, err
	}
	defer file.Close()
	_, err = state.Fold(io.LimitReader(file, maxCheckpointBytes), 0)
	return state, err
}

// Definition reads the bound task: its commands, and the processes that have
// not started yet.
func (t *Task) Definition() (*task.Task, error) {
	data, err := t.DefinitionJSON()
	if err != nil {
		return nil, err
	}
	definition := new(task.Task)
	if err := json.Unmarshal(data, definition); err != nil {
		return nil, fmt.Errorf("read the task's definition: %w", err)
	}
	return definition, nil
}

// DefinitionJSON reads the bound task as the runner stored it.
func (t *Task) DefinitionJSON() ([]byte, error) {
	// In this order a file that is being moved cannot be missed.
	file, err := t.Open(path.Join(checkpoint.ActiveDir, t.ID))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = t.Open(path.Join(checkpoint.FinishedDir, t.ID))
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if file.Info.Size() > maxDefinitionBytes {
		return nil, tooLarge("the task's definition", file.Info.Size(), maxDefinitionBytes)
	}
	return io.ReadAll(io.LimitReader(file, maxDefinitionBytes))
}

func tooLarge(what string, size, limit int64) error {
	return fmt.Errorf("%s has %d bytes, above the limit of %d", what, size, limit)
}

// taskIn returns the id of the task in a sandbox. An executor runs one.
func taskIn(sandbox string) (string, error) {
	for _, name := range [...]string{checkpoint.ActiveDir, checkpoint.FinishedDir} {
		dir, err := records.Local(sandbox).OpenDir(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", err
		}
		ids, err := dir.Readdirnames(1)
		dir.Close()
		if err == nil {
			return ids[0], nil
		} else if !errors.Is(err, io.EOF) {
			return "", err
		}
	}
	return "", fmt.Errorf("no task has started in %s: %w", sandbox, fs.ErrNotExist)
}
