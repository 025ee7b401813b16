package task

import (
	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Warning is a mistake that does not stop a task from running. Its text is
// safe to print to a terminal.
type Warning struct {
	// Line counts from 1, and is 0 where it is unknown.
	Line int
	// Field is a path such as processes[0], or empty for the task as a whole.
	Field string
	// Message gives the cause and the fix.
	Message string
}

// String returns the warning on one line.
func (w Warning) String() string { return (*document.Problem)(&w).Error() }

// Parse reads and validates a task in JSON or YAML, supplying Thermos's
// defaults. Templates that name the task's own fields are filled in; the others,
// and escapes, are left for [Task.Bind].
//
// What Thermos would ignore is dropped with a warning: all but the last
// process of a name, and an order that names no process. So are unknown fields.
// An error names the line, the field and the fix, and may come with warnings.
func Parse(data []byte) (*Task, []Warning, error) {
	node, err := document.Parse(data)
	if err != nil {
		return nil, nil, err
	}
	resolver := schema.Resolver{Lookup: schema.LookupLater}
	t, err := decode(node, &resolver)
	var warnings []Warning
	for _, w := range resolver.Warnings {
		warnings = append(warnings, Warning(*w))
	}
	return t, warnings, err
}

// decode turns a document into a valid task.
func decode(node *document.Node, resolver *schema.Resolver) (*Task, error) {
	typ := schema.Task()
	root, err := schema.Conform(node, &typ, &resolver.Warnings)
	if err != nil {
		return nil, err
	}
	if err := resolver.Resolve(root); err != nil {
		return nil, err
	}
	t := taskFrom(root)
	if p := t.check(); p != nil {
		p.Line = root.LineOf(p.Field)
		return nil, p
	}
	t.dropIgnored(func(p *document.Problem) {
		p.Line = root.LineOf(p.Field)
		resolver.Warnings.Add(p)
	})
	return t, nil
}

func taskFrom(v *schema.Value) *Task {
	resources := v.Get("resources")
	t := &Task{
		Name: v.Get("name").Text(),
		Resources: Resources{
			CPU:       resources.Get("cpu").Float(),
			RAMBytes:  resources.Get("ram").Bytes(),
			DiskBytes: resources.Get("disk").Bytes(),
			GPU:       resources.Get("gpu").Int(),
		},
		MaxFailures:      v.Get("max_failures").Int(),
		MaxConcurrency:   v.Get("max_concurrency").Int(),
		FinalizationWait: v.Get("finalization_wait").Duration(),
		Env:              envFrom(v.Get("env")),
		HealthCheck:      healthCheckFrom(v.Get("health_check")),
	}
	for _, process := range v.Get("processes").Items() {
		t.Processes = append(t.Processes, processFrom(process))
	}
	for _, constraint := range v.Get("constraints").Items() {
		var order []string
		for _, name := range constraint.Get("order").Items() {
			order = append(order, name.Text())
		}
		t.Constraints = append(t.Constraints, Constraint{Order: order})
	}
	return t
}

func processFrom(v *schema.Value) Process {
	p := Process{
		Name:        v.Get("name").Text(),
		Cmdline:     v.Get("cmdline").Text(),
		MaxFailures: v.Get("max_failures").Int(),
		Daemon:      v.Get("daemon").Bool(),
		Ephemeral:   v.Get("ephemeral").Bool(),
		Final:       v.Get("final").Bool(),
		MinDuration: v.Get("min_duration").Duration(),
		Env:         envFrom(v.Get("env")),
		WorkingDir:  v.Get("working_dir").Text(),
		Timeout:     v.Get("timeout").Duration(),
		Ready:       readyFrom(v.Get("ready")),
		Stop:        stopFrom(v.Get("stop")),
	}
	if logger := v.Get("logger"); logger != nil {
		rotate := logger.Get("rotate")
		p.Logger = &Logger{
			Destination: Destination(logger.Get("destination").Text()),
			Mode:        Mode(logger.Get("mode").Text()),
			Rotate:      Rotation{LogSizeBytes: rotate.Get("log_size").Bytes(), Backups: rotate.Get("backups").Int()},
		}
	}
	return p
}
