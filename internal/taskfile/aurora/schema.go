package aurora

import "github.com/dewar/dewar/internal/taskfile/schema"

// maxPortmap bounds the names in a port map.
const maxPortmap = 1024

// configType returns the type of the JSON in an ExecutorConfig: Aurora's
// MesosJob or, if older is set, its MesosTaskInstance.
func configType(older bool) *schema.Type {
	lifecycle := lifecycleType()
	if !older {
		lifecycle.Default = `{"http": {}}`
	}
	fields := []schema.Type{
		schema.Task(), healthCheckType(), lifecycle, announceType(),
		// The scheduler acts on the rest. Here only templates see them.
		{Name: "role"},
		{Name: "environment"},
		{Name: "name", Default: "{{task.name}}"},
		{Name: "instance", Kind: schema.Integer},
		{Name: "instances", Kind: schema.Integer, Default: "1"},
		{Name: "service", Kind: schema.Boolean, Default: "false"},
		{Name: "production", Kind: schema.Boolean, Default: "false"},
		{Name: "enable_hooks", Kind: schema.Boolean, Default: "false"},
		{Name: "priority", Kind: schema.Integer, Default: "0"},
		{Name: "max_task_failures", Kind: schema.Integer, Default: "1"},
		{Name: "cron_collision_policy", Default: "KILL_EXISTING"},
	}
	for _, name := range []string{
		"cluster", "contact", "tier", "cron_schedule", "update_config", "constraints", "metadata",
		"task_links", "executor_config", "partition_policy", "sla_policy", "container",
		// Of earlier releases.
		"cron_policy", "daemon", "health_check_interval_secs", "recipes",
	} {
		fields = append(fields, schema.Type{Name: name, Kind: schema.Any})
	}
	misplaced := map[string]string{
		"processes": "task", "resources": "task", "finalization_wait": "task", "max_concurrency": "task", "env": "task", "health_check": "task",
	}
	return &schema.Type{Kind: schema.Struct, Fields: fields, Misplaced: misplaced}
}

func healthCheckType() schema.Type {
	// Aurora had the first three here until 0.13.
	misplaced := map[string]string{
		"endpoint": "health_checker.http", "expected_response": "health_checker.http", "expected_response_code": "health_checker.http",
		"shell_command": "health_checker.shell", "http": "health_checker", "shell": "health_checker",
	}
	return schema.Type{Name: "health_check_config", Kind: schema.Struct, Default: schema.Empty, Misplaced: misplaced, Fields: []schema.Type{
		{Name: "initial_interval_secs", Kind: schema.FloatSeconds, Default: "15"},
		{Name: "interval_secs", Kind: schema.FloatSeconds, Default: "10"},
		{Name: "timeout_secs", Kind: schema.FloatSeconds, Default: "1"},
		{Name: "max_consecutive_failures", Kind: schema.Integer, Default: "0"},
		{Name: "min_consecutive_successes", Kind: schema.Integer, Default: "1"},
		{Name: "health_checker", Kind: schema.Struct, Default: schema.Empty, Fields: []schema.Type{
			{Name: "http", Kind: schema.Struct, Default: schema.Empty, Fields: []schema.Type{
				{Name: "endpoint", Default: "/health"},
				{Name: "expected_response", Default: "ok"},
				{Name: "expected_response_code", Kind: schema.Integer, Default: "0"},
			}},
			{Name: "shell", Kind: schema.Struct, Fields: []schema.Type{{Name: "shell_command", Required: true}}},
		}},
	}}
}

func lifecycleType() schema.Type {
	return schema.Type{Name: "lifecycle", Kind: schema.Struct, Fields: []schema.Type{
		{Name: "http", Kind: schema.Struct, Fields: []schema.Type{
			{Name: "port", Default: "health"},
			{Name: "graceful_shutdown_endpoint", Default: "/quitquitquit"},
			{Name: "graceful_shutdown_wait_secs", Kind: schema.Seconds, Default: "5"},
			{Name: "shutdown_endpoint", Default: "/abortabortabort"},
			{Name: "shutdown_wait_secs", Kind: schema.Seconds, Default: "5"},
		}},
	}}
}

func announceType() schema.Type {
	return schema.Type{Name: "announce", Kind: schema.Struct, Fields: []schema.Type{
		{Name: "primary_port", Default: "http"},
		{Name: "portmap", Kind: schema.Map, Item: &schema.Type{}, MaxItems: maxPortmap, Default: `{"aurora": "{{primary_port}}"}`},
		{Name: "zk_path"},
	}}
}
