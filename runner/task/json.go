package task

import (
	"bytes"
	"encoding/json"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// These are Thermos's JSON. Thermos refuses null and unknown fields, and wants
// all of cpu, ram and disk or none. So Dewar's own fields are left out unless set.
type (
	taskJSON struct {
		Name             string           `json:"name"`
		Processes        []processJSON    `json:"processes"`
		Constraints      []constraintJSON `json:"constraints"`
		Resources        resourcesJSON    `json:"resources,omitzero"`
		MaxFailures      int              `json:"max_failures"`
		MaxConcurrency   int              `json:"max_concurrency"`
		FinalizationWait float64          `json:"finalization_wait"`

		Env         *Env             `json:"env,omitempty"`
		HealthCheck *healthCheckJSON `json:"health_check,omitempty"`
	}
	processJSON struct {
		Name        string      `json:"name"`
		Cmdline     string      `json:"cmdline"`
		MaxFailures int         `json:"max_failures"`
		Daemon      bool        `json:"daemon"`
		Ephemeral   bool        `json:"ephemeral"`
		Final       bool        `json:"final"`
		MinDuration float64     `json:"min_duration"`
		Logger      *loggerJSON `json:"logger,omitempty"`

		Env        *Env       `json:"env,omitempty"`
		WorkingDir string     `json:"working_dir,omitempty"`
		Timeout    float64    `json:"timeout,omitempty"`
		Ready      *readyJSON `json:"ready,omitempty"`
		Stop       *stopJSON  `json:"stop,omitempty"`
	}
	constraintJSON struct {
		Order []string `json:"order"`
	}
	resourcesJSON struct {
		CPU       float64 `json:"cpu"`
		RAMBytes  int64   `json:"ram"`
		DiskBytes int64   `json:"disk"`
		GPU       int     `json:"gpu"`
	}
	loggerJSON struct {
		Destination Destination  `json:"destination"`
		Mode        Mode         `json:"mode"`
		Rotate      rotationJSON `json:"rotate"`
	}
	rotationJSON struct {
		LogSizeBytes int64 `json:"log_size"`
		Backups      int   `json:"backups"`
	}
)

// MarshalJSON returns the task as Thermos writes it, with its text as it
// stands. This is what a scheduler puts in TaskInfo.data.
func (t Task) MarshalJSON() ([]byte, error) {
	out := taskJSON{
		Name:             t.Name,
		Processes:        make([]processJSON, len(t.Processes)),
		Constraints:      make([]constraintJSON, len(t.Constraints)),
		Resources:        resourcesJSON(t.Resources),
		MaxFailures:      t.MaxFailures,
		MaxConcurrency:   t.MaxConcurrency,
		FinalizationWait: t.FinalizationWait.Seconds(),
		Env:              t.Env,
		HealthCheck:      t.HealthCheck.json(),
	}
	for i, p := range t.Processes {
		out.Processes[i] = processJSON{
			Name:        p.Name,
			Cmdline:     p.Cmdline,
			MaxFailures: p.MaxFailures,
			Daemon:      p.Daemon,
			Ephemeral:   p.Ephemeral,
			Final:       p.Final,
			MinDuration: p.MinDuration.Seconds(),
			Env:         p.Env,
			WorkingDir:  p.WorkingDir,
			Timeout:     p.Timeout.Seconds(),
			Ready:       p.Ready.json(),
			Stop:        p.Stop.json(),
		}
		if l := p.Logger; l != nil {
			out.Processes[i].Logger = &loggerJSON{l.Destination, l.Mode, rotationJSON(l.Rotate)}
		}
	}
	for i, c := range t.Constraints {
		out.Constraints[i] = constraintJSON(c)
	}

	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false) // commands are full of > and &
	if err := encoder.Encode(out); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}

// UnmarshalJSON reads and validates a task that is already bound, such as one
// stored beside a checkpoint by Dewar or Thermos. All its text is taken as it
// stands. To read a task that people or schedulers wrote, use [Parse].
func (t *Task) UnmarshalJSON(data []byte) error {
	node, err := document.ParseJSON(data)
	if err != nil || node.Kind == document.Null {
		return err
	}
	decoded, err := decode(node, &schema.Resolver{})
	if err != nil {
		return err
	}
	*t = *decoded
	t.Bound = true
	return nil
}
