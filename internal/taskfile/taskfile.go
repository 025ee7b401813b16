// Package taskfile reads a task in any of its forms: a task or an Aurora job in
// JSON or YAML, or the payload of Aurora's scheduler.
package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/runner/task"
)

// File is a valid task.
type File struct {
	// Data is for TaskInfo.data: a payload as it is, or else the task or job as JSON.
	Data []byte
	// Task still has the templates that are bound at launch.
	Task *task.Task
	// Job is nil unless the task is an Aurora job's.
	Job *aurora.Job
	// Config is set for a job that is not in a payload. Job then has a made-up
	// id, host and port numbers.
	Config   *aurora.Config
	Warnings []task.Warning
}

// IsPayload reports whether the task came with its id and ports.
func (f *File) IsPayload() bool { return f.Job != nil && f.Config == nil }

// NeededPorts returns the sorted names of the ports that the launch must provide.
func (f *File) NeededPorts() []string {
	if f.Job != nil {
		return slices.Clone(f.Job.NeededPorts)
	}
	return f.Task.Ports()
}

// Load reads the task at path, or on standard input if path is "-". Errors name the path.
func Load(path string, choice aurora.Choice) (*File, error) {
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
	file, err := decode(data, choice)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// Decode reads a task from the contents of a file or of TaskInfo.data.
func Decode(data []byte) (*File, error) { return decode(data, aurora.Choice{}) }

func decode(data []byte, choice aurora.Choice) (*File, error) {
	if aurora.IsPayload(data) {
		return decodePayload(data, choice)
	}
	file, err := decodeText(data, choice)
	if err == nil {
		return file, nil
	}
	// YAML takes a no-break space for a letter, and the error is then about anything
	// else. It is the cause if plain spaces change the result; in a command it may be meant.
	if plain, oddSpaces := document.PlainSpaces(data); oddSpaces != nil {
		if _, plainErr := decodeText(plain, choice); plainErr == nil || plainErr.Error() != err.Error() {
			return nil, oddSpaces
		}
	}
	return nil, err
}

func decodePayload(data []byte, choice aurora.Choice) (*File, error) {
	job, err := aurora.Decode(data)
	if err != nil {
		return nil, err
	}
	if choice != (aurora.Choice{}) {
		return nil, fmt.Errorf("a payload is one job, and has its own instance, %d; leave out --job and --instance", job.Instance)
	}
	return &File{Data: data, Task: job.Task, Job: job, Warnings: job.Warnings}, nil
}

// decodeText reads JSON or YAML. A valid task is a task, whatever other fields it has.
func decodeText(data []byte, choice aurora.Choice) (*File, error) {
	t, warnings, taskErr := task.Parse(data)
	if taskErr == nil {
		if choice != (aurora.Choice{}) {
			return nil, errors.New(`this is a task, and --job and --instance are for Aurora jobs; leave them out, or put the task under "task"`)
		}
		data, err := t.MarshalJSON()
		if err != nil {
			return nil, err
		}
		return withinLimit(&File{Data: data, Task: t, Warnings: warnings})
	}
	root, err := document.Parse(data)
	if err != nil {
		return nil, cmp.Or(explainPython(data), err)
	}
	if err := explainClient(root); err != nil {
		return nil, err
	}
	if !aurora.IsConfig(root) {
		return nil, cmp.Or(explainPython(data), taskErr)
	}
	return decodeJob(root, choice)
}

func decodeJob(root *document.Node, choice aurora.Choice) (*File, error) {
	config, err := aurora.Choose(root, choice)
	if err != nil {
		return nil, err
	}
	job, err := config.Assign(trial("TASK_ID", nil))
	if err != nil {
		return nil, err
	}
	return withinLimit(&File{Data: config.JSON(), Task: job.Task, Job: job, Config: config, Warnings: job.Warnings})
}

func trial(taskID string, ports map[string]int) aurora.Assignment {
	return aurora.Assignment{TaskID: taskID, Host: "HOSTNAME", Ports: ports, Trial: true}
}

func withinLimit(f *File) (*File, error) {
	if len(f.Data) > document.MaxBytes {
		return nil, fmt.Errorf("with its defaults the task is larger than the limit of %d MiB; move scripts and data into files", document.MaxBytes>>20)
	}
	return f, nil
}
