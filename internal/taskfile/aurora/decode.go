package aurora

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
	wire "github.com/dewar/dewar/proto/aurora"
	"github.com/dewar/dewar/runner/task"
)

// Decode reads and validates a payload. Its time and memory are bounded by the
// size of data, whatever lengths data claims.
func Decode(data []byte) (*Job, error) {
	job, err := decode(data)
	if err != nil {
		if p, ok := errors.AsType[*document.Problem](err); ok {
			p.Line = 0 // nobody sees the JSON inside a payload as lines
		}
		return nil, fmt.Errorf("invalid Aurora payload: %w", err)
	}
	return job, nil
}

func decode(data []byte) (*Job, error) {
	assigned, err := readAssignedTask(data)
	if err != nil {
		return nil, err
	}
	config := assigned.GetTask()
	if config == nil || config.ExecutorConfig == nil || config.ExecutorConfig.Data == "" {
		return nil, errors.New("task.executorConfig.data is missing; the client must put the job's JSON there")
	}
	if assigned.TaskId == "" {
		return nil, errors.New("taskId is missing; the scheduler must set it")
	}
	job := &Job{
		TaskID:        assigned.TaskId,
		Host:          assigned.SlaveHost,
		Instance:      int(assigned.InstanceId),
		AssignedPorts: make(map[string]int, len(assigned.AssignedPorts)),
		Container:     containerFrom(config.Container),
	}
	if key := config.Job; key != nil {
		job.Role, job.Environment, job.Name = key.Role, key.Environment, key.Name
	}
	for name, port := range assigned.AssignedPorts {
		if port < 0 || port > maxPort {
			return nil, fmt.Errorf("assignedPorts: %s is %d; a port is from 0 to %d", document.Quote(name), port, maxPort)
		}
		job.AssignedPorts[name] = int(port)
	}
	if err := job.readConfig(config.ExecutorConfig.Data); err != nil {
		return nil, err
	}
	for i := range job.Warnings {
		job.Warnings[i].Line = 0
	}
	job.Resources = resourcesFrom(config.Resources, job.Task.Resources)
	return job, nil
}

// readConfig fills in what the job's JSON gives.
func (j *Job) readConfig(text string) error {
	node, err := document.ParseJSON([]byte(text))
	if err != nil {
		return fmt.Errorf("task.executorConfig.data: %w", err)
	}
	resolver := schema.Resolver{Lookup: j.lookup}
	config, err := schema.Conform(node, configType(node.Member("instance") != nil), &resolver.Warnings)
	if err != nil {
		return err
	}
	if err := j.readJob(config, &resolver); err != nil {
		return err
	}
	if j.Role == "" {
		return errors.New("role is missing from both the job's key and its JSON; set it to the user that runs the task")
	}
	if err := j.resolvePorts(config.Get("announce").Get("portmap")); err != nil {
		return err
	}
	return j.readServices(config)
}

// readJob fills in the templates, and sets the task and what is missing of the key.
func (j *Job) readJob(config *schema.Value, resolver *schema.Resolver) error {
	// As in Thermos, the fields that the executor has no use for may hold anything.
	for _, field := range []string{"role", "environment", "task", "announce", "health_check_config", "lifecycle"} {
		if err := resolver.Resolve(config.Get(field)); err != nil {
			return err
		}
	}
	for _, w := range resolver.Warnings {
		j.Warnings = append(j.Warnings, task.Warning(*w))
	}
	if err := j.readTask(config.Get("task")); err != nil {
		return err
	}

	j.Role = cmp.Or(j.Role, config.Get("role").Text())
	j.Environment = cmp.Or(j.Environment, config.Get("environment").Text())
	if j.Name == "" {
		if err := resolver.Resolve(config.Get("name")); err != nil {
			return err
		}
		j.Name = config.Get("name").Text()
	}
	return nil
}

// lookup binds what the assignment gives, so that it can stand in any field,
// and leaves thermos.* for launch.
func (j *Job) lookup(address string) (string, error) {
	switch address {
	case "mesos.instance", "instance":
		return strconv.Itoa(j.Instance), nil
	case "mesos.hostname":
		return j.Host, nil
	case "role":
		if j.Role != "" {
			return j.Role, nil
		}
	case "environment":
		if j.Environment != "" {
			return j.Environment, nil
		}
	}
	return schema.LookupLater(address)
}

// readTask hands the task, with the job's fields now filled in, to its own parser.
func (j *Job) readTask(v *schema.Value) error {
	inTask := func(field string) string { return strings.TrimSuffix("task."+field, ".") }
	t, warnings, err := task.Parse(v.AppendJSON(nil))
	if p, ok := errors.AsType[*document.Problem](err); ok {
		p.Line, p.Field = v.LineOf(p.Field), inTask(p.Field)
	}
	for _, w := range warnings {
		j.Warnings = append(j.Warnings, task.Warning{Line: v.LineOf(w.Field), Field: inTask(w.Field), Message: w.Message})
	}
	j.Task = t
	return err
}

// resourcesFrom overrides the task's resources with those that the scheduler reserved.
func resourcesFrom(reserved []*wire.Resource, r task.Resources) task.Resources {
	const maxMB = 1 << 40 // beyond any machine, and safe to turn into bytes
	for _, one := range reserved {
		switch {
		case one.GetNumCpus() > 0:
			r.CPU = one.GetNumCpus()
		case one.GetRamMb() > 0:
			r.RAMBytes = min(one.GetRamMb(), maxMB) << 20
		case one.GetDiskMb() > 0:
			r.DiskBytes = min(one.GetDiskMb(), maxMB) << 20
		case one.GetNumGpus() > 0:
			r.GPU = int(one.GetNumGpus())
		}
	}
	return r
}
