package task

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Bindings are the values that are known only at launch. They are inserted as
// they are: neither quoted for the shell nor searched for more templates.
type Bindings struct {
	// TaskID is {{thermos.task_id}}.
	TaskID string
	// User is {{thermos.user}}.
	User string
	// Ports gives {{thermos.ports[NAME]}}.
	Ports map[string]int
	// Instance is {{mesos.instance}}, which is unbound if it is nil.
	Instance *int
	// Hostname is {{mesos.hostname}}, which is unbound if it is empty.
	Hostname string
}

// Bind returns a valid copy of the task with every template filled in and each
// {{&x}} turned into {{x}}. A template without a binding is an error.
func (t *Task) Bind(b Bindings) (*Task, error) {
	bound, err := t.resolve(&schema.Resolver{Lookup: b.lookup, Unescape: true})
	if err != nil {
		return nil, err
	}
	bound.Bound = true
	return bound, nil
}

// Expand fills in the templates of one string, such as a health check's
// command, as [Task.Bind] would.
func (b Bindings) Expand(text string) (string, error) {
	resolver := schema.Resolver{Lookup: b.lookup, Unescape: true}
	return resolver.Expand(text)
}

// Ports returns the sorted names of the ports that the task's templates and checks use.
// For an invalid task the list may be incomplete.
func (t *Task) Ports() []string {
	if !t.hasTemplates() {
		return nil
	}
	names := map[string]bool{}
	_, _ = t.resolve(&schema.Resolver{Lookup: func(address string) (string, error) {
		if name, ok := schema.PortName(address); ok {
			names[name] = true
		}
		return schema.LookupLater(address)
	}})
	return slices.Sorted(maps.Keys(names))
}

func (b Bindings) lookup(address string) (string, error) {
	switch {
	case address == "thermos.task_id":
		return b.TaskID, nil
	case address == "thermos.user":
		return b.User, nil
	case address == "mesos.instance" && b.Instance != nil:
		return strconv.Itoa(*b.Instance), nil
	case address == "mesos.hostname" && b.Hostname != "":
		return b.Hostname, nil
	case address == "mesos.instance", address == "mesos.hostname":
		return "", errors.New("only a job from Aurora has this binding; have the scheduler write the value in")
	}
	name, isPort := schema.PortName(address)
	if !isPort {
		return "", schema.ErrUnbound
	}
	port, ok := b.Ports[name]
	if !ok {
		return "", errors.New("the task was given no port of that name; have the scheduler assign one")
	}
	return strconv.Itoa(port), nil
}

// resolve returns a valid copy of t with templates filled in. Templates name
// fields as the JSON does, so a task that has any is read back from its JSON.
func (t *Task) resolve(resolver *schema.Resolver) (*Task, error) {
	if p := t.checkValues(); p != nil {
		return nil, p
	}
	if !t.hasTemplates() {
		if p := t.check(); p != nil {
			return nil, p
		}
		resolved := t.clone()
		resolved.dropIgnored(resolver.Warnings.Add)
		return resolved, nil
	}

	data, err := t.withPortTemplates().MarshalJSON()
	if err != nil {
		return nil, err
	}
	node, err := document.ParseJSON(data)
	if err != nil {
		return nil, err
	}
	resolved, err := decode(node, resolver)
	if p, ok := errors.AsType[*document.Problem](err); ok {
		p.Line = 0 // of JSON that the caller never saw
	}
	return resolved, err
}

func (t *Task) hasTemplates() bool {
	return hasTemplate(t.Name) || t.Env.hasTemplates() ||
		slices.ContainsFunc(t.Processes, func(p Process) bool {
			return hasTemplate(p.Name) || hasTemplate(p.Cmdline) || hasTemplate(p.WorkingDir) || p.Env.hasTemplates()
		}) ||
		slices.ContainsFunc(t.Constraints, func(c Constraint) bool { return slices.ContainsFunc(c.Order, hasTemplate) }) ||
		slices.ContainsFunc(t.probes(), (*Probe).needsBinding)
}

func hasTemplate(text string) bool { return strings.Contains(text, "{{") }

// withPortTemplates returns a copy in which each check's named port is a template.
func (t *Task) withPortTemplates() *Task {
	c := t.clone()
	for _, probe := range c.probes() {
		if port := probe.port(); port != nil && isPortName(*port) {
			*port = portTemplate(*port)
		}
	}
	return c
}

func (t *Task) clone() *Task {
	c := *t
	c.Processes = slices.Clone(t.Processes)
	c.Env, c.HealthCheck = t.Env.clone(), copyOf(t.HealthCheck)
	for i := range c.Processes {
		p := &c.Processes[i]
		p.Logger, p.Env, p.Ready, p.Stop = copyOf(p.Logger), p.Env.clone(), copyOf(p.Ready), copyOf(p.Stop)
	}
	for _, probe := range c.probes() {
		probe.HTTP, probe.TCP = copyOf(probe.HTTP), copyOf(probe.TCP)
	}
	c.Constraints = slices.Clone(t.Constraints)
	for i, constraint := range c.Constraints {
		c.Constraints[i].Order = slices.Clone(constraint.Order)
	}
	return &c
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}
