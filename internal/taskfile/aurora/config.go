package aurora

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"unicode"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
	"github.com/dewar/dewar/runner/task"
)

// Config is one instance of a job as its owner keeps it, before a scheduler has
// given it an id, an agent and ports.
type Config struct{ node document.Node }

// JSON returns the chosen job and instance, for TaskInfo.data.
func (c *Config) JSON() []byte { return c.node.AppendJSON(nil) }

// Assignment is what a scheduler adds to a Config.
type Assignment struct {
	TaskID, Host string
	Ports        map[string]int
	// Trial makes up a number for each port that the job needs and Ports lacks.
	Trial bool
}

// Assign validates the job, and returns what a payload with that assignment would give.
func (c *Config) Assign(a Assignment) (*Job, error) {
	j := &Job{TaskID: a.TaskID, Host: a.Host, AssignedPorts: map[string]int{}}
	maps.Copy(j.AssignedPorts, a.Ports)
	resolver := &schema.Resolver{}
	config, err := schema.Conform(&c.node, configType(false), &resolver.Warnings)
	if err != nil {
		return nil, err
	}
	resolver.Lookup = func(address string) (string, error) {
		// Aurora's client binds these before it sends a job.
		if address == "mesos.role" || address == "mesos.cluster" {
			if v := config.Get(strings.TrimPrefix(address, "mesos.")); v != nil {
				return v.Text(), nil
			}
		}
		return j.lookup(address)
	}
	if j.Instance, err = readInstance(config.Get("instance"), resolver); err != nil {
		return nil, err
	}
	if err := cmp.Or(resolver.Resolve(config.Get("role")), resolver.Resolve(config.Get("cluster"))); err != nil {
		return nil, err
	}
	if err := j.readJob(config, resolver); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(j.Role, notInRole) {
		return nil, config.Get("role").Problem(`found %s; write the name of the job's user, with only letters, digits, "_", "-" and "."`, document.Quote(j.Role))
	}
	if j.Container, err = readContainer(config.Get("container"), resolver); err != nil {
		return nil, err
	}
	j.readResources(config)

	portmap := config.Get("announce").Get("portmap")
	j.NeededPorts = neededPorts(append(j.Task.Ports(), checkPorts(config)...), portmap)
	for i, name := range j.NeededPorts {
		if a.Trial && j.AssignedPorts[name] == 0 {
			j.AssignedPorts[name] = TrialPort(i)
		}
	}
	if err := cmp.Or(j.resolvePorts(portmap), j.readServices(config)); err != nil {
		return nil, err
	}
	return j, nil
}

// notInRole is Aurora's rule. Without it a stray space would make the role some unknown user.
func notInRole(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
}

// checkPorts returns the names of the ports that the job's shell check uses.
func checkPorts(config *schema.Value) []string {
	command := config.Get("health_check_config").Get("health_checker").Get("shell").Get("shell_command")
	return task.New("check", task.NewProcess("check", command.Text())).Ports()
}

func readInstance(v *schema.Value, resolver *schema.Resolver) (int, error) {
	if err := resolver.Resolve(v); err != nil {
		return 0, err
	}
	if v.Int() < 0 {
		return 0, v.Problem("found %d; write 0 or more", v.Int())
	}
	return v.Int(), nil
}

// readResources drops a size that rounds down to 0 MB. Aurora's client refuses
// one, and gorealis reserves by other means, so its users' files hold anything.
func (j *Job) readResources(config *schema.Value) {
	j.Resources = j.Task.Resources
	for _, size := range []struct {
		name  string
		bytes *int64
	}{{"ram", &j.Resources.RAMBytes}, {"disk", &j.Resources.DiskBytes}} {
		if n := *size.bytes; 0 < n && n < 1<<20 {
			field := "task.resources." + size.name
			message := fmt.Sprintf("%d bytes is less than Aurora can reserve, and is ignored; write bytes, or a size such as 128MB", n)
			j.Warnings = append(j.Warnings, task.Warning{Line: config.LineOf(field), Field: field, Message: message})
			*size.bytes = 0
		}
	}
}
