package schema

import "slices"

// The limits on a task's lists. docs/tasks.md states them.
const (
	MaxProcesses = 32768
	MaxOrdered   = 4 * MaxProcesses // names in all the constraints together
	MaxVariables = 1024             // in one env
)

// Task returns the type of a task. It is here because it is both a
// document of its own and a field of Aurora's job.
func Task() Type {
	resources := Type{Name: "resources", Kind: Struct, Fields: []Type{
		{Name: "cpu", Kind: Float},
		{Name: "ram", Kind: Bytes},
		{Name: "disk", Kind: Bytes},
		{Name: "gpu", Kind: Integer, Default: "0"},
	}}
	env := Type{Name: "env", Kind: Map, Item: &Type{}, MaxItems: MaxVariables}
	probe := []Type{
		{Name: "command"},
		{Name: "http", Kind: Struct, Fields: []Type{{Name: "port", Required: true}, {Name: "path", Default: "/"}}},
		{Name: "tcp", Kind: Struct, Fields: []Type{{Name: "port", Required: true}}},
	}
	ready := Type{Name: "ready", Kind: Struct, Fields: append(slices.Clip(probe),
		Type{Name: "interval", Kind: FloatSeconds, Default: "0.25"},
		Type{Name: "timeout", Kind: FloatSeconds, Default: "60"},
	)}
	healthCheck := Type{Name: "health_check", Kind: Struct, Fields: append(slices.Clip(probe),
		Type{Name: "consecutive_failures", Kind: Integer, Default: "3"},
	)}
	for _, name := range []string{"delay", "interval", "timeout", "grace_period"} {
		// The longer names are Mesos's.
		healthCheck.Fields = append(healthCheck.Fields, Type{Name: name, Kind: FloatSeconds}, Type{Name: name + "_seconds", Kind: FloatSeconds})
	}
	notInProcess := map[string]string{"health_check": "the task", "stop_signal": "stop, as signal"}
	process := Type{Kind: Struct, Misplaced: notInProcess, Fields: []Type{
		{Name: "name", Required: true},
		{Name: "cmdline", Required: true},
		{Name: "max_failures", Kind: Integer, Default: "1"},
		{Name: "daemon", Kind: Boolean, Default: "false"},
		{Name: "ephemeral", Kind: Boolean, Default: "false"},
		{Name: "final", Kind: Boolean, Default: "false"},
		{Name: "min_duration", Kind: Seconds, Default: "5"},
		{Name: "logger", Kind: Struct, Fields: []Type{
			{Name: "destination", Default: "file", OneOf: []string{"file", "console", "both", "none"}},
			{Name: "mode", Default: "standard", OneOf: []string{"standard", "rotate"}},
			{Name: "rotate", Kind: Struct, Default: Empty, Fields: []Type{
				{Name: "log_size", Kind: Bytes, Default: "104857600"},
				{Name: "backups", Kind: Integer, Default: "5"},
			}},
		}},
		env,
		{Name: "working_dir"},
		{Name: "timeout", Kind: FloatSeconds},
		ready,
		{Name: "stop", Kind: Struct, Fields: []Type{
			{Name: "signal", Default: "TERM"},
			{Name: "group", Kind: Boolean, Default: "false"},
			{Name: "timeout", Kind: FloatSeconds},
		}},
		resources, // only templates see it
	}}
	constraint := Type{Kind: Struct, Fields: []Type{
		{Name: "order", Kind: List, Required: true, Item: &Type{}, MaxItems: MaxOrdered},
	}}
	notInTask := map[string]string{"working_dir": "a process", "timeout": "a process", "ready": "a process", "stop": "a process"}
	return Type{Name: "task", Kind: Struct, Required: true, Misplaced: notInTask, Fields: []Type{
		{Name: "processes", Kind: List, Required: true, Item: &process, MaxItems: MaxProcesses},
		{Name: "name", Default: "{{processes[0].name}}"},
		{Name: "constraints", Kind: List, Item: &constraint, MaxItems: MaxOrdered},
		resources,
		{Name: "max_failures", Kind: Integer, Default: "1"},
		{Name: "max_concurrency", Kind: Integer, Default: "0"},
		{Name: "finalization_wait", Kind: Seconds, Default: "30"},
		env,
		healthCheck,
		{Name: "user"}, // only templates see it
	}}
}
