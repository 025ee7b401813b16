// Package taskfile reads a task in any of its forms: JSON, YAML, or the payload
// of Aurora's scheduler.
package taskfile

import (
	"fmt"
	"io"
	"os"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/runner/task"
)

// File is a valid task.
type File struct {
	// Data is for TaskInfo.data: a payload as it is, or else the task as JSON.
	Data []byte
	// Task still has the templates that are bound at launch.
	Task *task.Task
	// Job is nil unless the task came in a payload.
	Job      *aurora.Job
	Warnings []task.Warning
}

// Load reads the task at path, or on standard input if path is "-". Errors name the path.
func Load(path string) (*File, error) {
	in, name := os.Stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in, name = file, path
	}
	// One byte over the limit is enough for Decode to refuse it.
	data, err := io.ReadAll(io.LimitReader(in, document.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	file, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// Decode reads a task from the contents of a file or of TaskInfo.data.
func Decode(data []byte) (*File, error) {
	if aurora.IsPayload(data) {
		job, err := aurora.Decode(data)
		if err != nil {
			return nil, err
		}
		return &File{Data: data, Task: job.Task, Job: job, Warnings: job.Warnings}, nil
	}
	t, warnings, err := task.Parse(data)
	if err != nil {
		return nil, err
	}
	if data, err = t.MarshalJSON(); err != nil {
		return nil, err
	}
	if len(data) > document.MaxBytes {
		return nil, fmt.Errorf("with its defaults the task is larger than the limit of %d MiB; move scripts and data into files", document.MaxBytes>>20)
	}
	return &File{Data: data, Task: t, Warnings: warnings}, nil
}
