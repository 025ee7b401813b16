package aurora_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	wire "github.com/dewar/dewar/proto/aurora"
	"github.com/dewar/dewar/runner/task"
)

func read(t testing.TB, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode(t *testing.T, data []byte) *aurora.Job {
	t.Helper()
	job, err := aurora.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if len(job.Warnings) > 0 {
		t.Errorf("warnings: %v", job.Warnings)
	}
	return job
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

const sparseTask = `"task": {"processes": [{"name": "a", "cmdline": "true"}]}`

// payload makes up an assignment of a job with the given JSON fields.
func payload(t testing.TB, fields string, changes ...func(*wire.AssignedTask)) []byte {
	t.Helper()
	assigned := &wire.AssignedTask{
		TaskId: "id", SlaveHost: "host", InstanceId: 2,
		AssignedPorts: map[string]int32{"health": 31000, "http": 31001},
		Task: &wire.TaskConfig{
			Job:            &wire.JobKey{Role: "www", Environment: "prod", Name: "web"},
			ExecutorConfig: &wire.ExecutorConfig{Name: "AuroraExecutor", Data: "{" + fields + "}"},
		},
	}
	for _, change := range changes {
		change(assigned)
	}
	data, err := thrift.NewTSerializer().Write(t.Context(), assigned)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestRecordedPayloads(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/payload.bin")
	if err != nil || len(paths) == 0 {
		t.Fatal("no payloads", err)
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			type assigned struct {
				TaskID                        string `json:"task_id"`
				Instance                      int    `json:"instance_id"`
				Host, Role, Environment, Name string
				Ports                         map[string]int
			}
			var want struct {
				Assigned assigned
				Ports    map[string]int
				Cmdlines map[string]string
			}
			if err := json.Unmarshal(read(t, dir, "expected.json"), &want); err != nil {
				t.Fatal(err)
			}
			j := decode(t, read(t, path))
			equal(t, want.Assigned, assigned{j.TaskID, j.Instance, j.Host, j.Role, j.Environment, j.Name, j.AssignedPorts})
			equal(t, want.Ports, j.Ports)
			bound, err := j.Task.Bind(j.Bindings(j.Role))
			if err != nil {
				t.Fatal(err)
			}
			cmdlines := map[string]string{}
			for _, p := range bound.Processes {
				cmdlines[p.Name] = p.Cmdline
			}
			equal(t, want.Cmdlines, cmdlines)
		})
	}
}

func TestRecordedSettings(t *testing.T) {
	job := decode(t, read(t, "testdata/health-shell/payload.bin"))
	equal(t, &aurora.HealthCheck{
		InitialInterval: 4 * time.Second, Interval: time.Second, Timeout: 2 * time.Second,
		MaxConsecutiveFailures: 2, MinConsecutiveSuccesses: 1,
		ShellCommand: "test 1 -eq 1 && test {{thermos.ports[probe]}} -gt 0",
	}, job.HealthCheck)

	job = decode(t, read(t, "testdata/container-image/payload.bin"))
	equal(t, aurora.Container{
		Image:   "example/toolbox:1.2",
		Volumes: []aurora.Volume{{ContainerPath: "/data", HostPath: "/srv/example-data", ReadOnly: true}},
	}, job.Container)
	equal(t, task.Resources{CPU: 0.25, RAMBytes: 64 << 20, DiskBytes: 32 << 20}, job.Resources)
	if job.HealthCheck != nil || job.Lifecycle != nil || job.Announce != nil {
		t.Errorf("a job with no health port and no announcer has %+v", job)
	}
	if job = decode(t, read(t, "testdata/gpu/payload.bin")); job.Resources.GPU == 0 {
		t.Error("the GPU job has no GPU")
	}
}

func TestSparseJobGetsDefaults(t *testing.T) {
	job := decode(t, payload(t, sparseTask+`, "announce": {}, "health_check_config": null, "tier": null`, func(a *wire.AssignedTask) {
		a.Task.Container = &wire.Container{Docker: &wire.DockerContainer{Image: "debian"}}
		a.Task.Resources = []*wire.Resource{{DiskMb: new(int64(5))}}
	}))
	equal(t, &aurora.Job{
		TaskID: "id", Host: "host", Instance: 2, Role: "www", Environment: "prod", Name: "web",
		Task:          task.New("a", task.NewProcess("a", "true")),
		AssignedPorts: map[string]int{"health": 31000, "http": 31001},
		Ports:         map[string]int{"health": 31000, "http": 31001, "aurora": 31001},
		HealthCheck: &aurora.HealthCheck{
			InitialInterval: 15 * time.Second, Interval: 10 * time.Second, Timeout: time.Second, MinConsecutiveSuccesses: 1,
			HTTP: &aurora.HTTPCheck{Port: 31000, Endpoint: "/health", ExpectedResponse: "ok"},
		},
		Lifecycle: &aurora.Lifecycle{
			Port:                     31000,
			GracefulShutdownEndpoint: "/quitquitquit", GracefulShutdownWait: 5 * time.Second,
			ShutdownEndpoint: "/abortabortabort", ShutdownWait: 5 * time.Second,
		},
		Announce:  &aurora.Announce{PrimaryPort: "http", Timeout: 15 * time.Second},
		Container: aurora.Container{Docker: true, Image: "debian"},
		Resources: task.Resources{DiskBytes: 5 << 20},
	}, job)
}

func TestOlderForms(t *testing.T) {
	job := decode(t, payload(t, sparseTask+`, "instance": 2, "role": "old", "environment": "test",
		"health_check_config": {"health_checker": {"http": {"endpoint": "/ping", "expected_response": "", "expected_response_code": "204"}}}`,
		func(a *wire.AssignedTask) { a.Task.Job = nil }))
	equal(t, []string{"old", "test", "a"}, []string{job.Role, job.Environment, job.Name})
	equal(t, &aurora.HTTPCheck{Port: 31000, Endpoint: "/ping", ExpectedCode: 204}, job.HealthCheck.HTTP)
	equal(t, nil, job.Lifecycle)
	equal(t, nil, decode(t, payload(t, sparseTask+`, "lifecycle": {}`)).Lifecycle)
}

// Thermos has ignored these since Aurora 0.13, so such a job answers at /health.
func TestRemovedHealthFieldsOnlyWarn(t *testing.T) {
	job, err := aurora.Decode(payload(t, sparseTask+`, "health_check_config": {"endpoint": "/stale", "expected_response": "pong"}`))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, &aurora.HTTPCheck{Port: 31000, Endpoint: "/health", ExpectedResponse: "ok"}, job.HealthCheck.HTTP)
	equal(t, 2, len(job.Warnings))
}

func TestJobTemplates(t *testing.T) {
	job := decode(t, payload(t, `"name": "web", "cluster": "west", "constraints": {"rack": "limit:1"},
		"announce": {"zk_path": "/{{role}}/{{thermos.task_id}}", "portmap": {"p{{mesos.instance}}": "80{{mesos.instance}}"}},
		"task": {"name": "t", "processes": [{
			"name": "a{{mesos.instance}}", "max_failures": "{{mesos.instance}}", "daemon": "{{service}}",
			"cmdline": "{{name}} {{super.super.name}} {{cluster}}/{{environment}} {{constraints[rack]}} {{mesos.hostname}} {{&x}}"}]}`))
	want := task.NewProcess("a2", "a2 web west/prod limit:1 host {{&x}}")
	want.MaxFailures = 2
	equal(t, []task.Process{want}, job.Task.Processes)
	equal(t, "/www/id", job.Announce.ZKPath)
	equal(t, 802, job.Ports["p2"])
}

func TestPortmap(t *testing.T) {
	job := decode(t, payload(t, sparseTask+`, "announce": {"portmap":
		{"a": "b", "b": "http", "http": 80, "fixed": 443, "to-fixed": "fixed", "dangling": "nowhere"}}`))
	equal(t, map[string]int{"health": 31000, "http": 31001, "a": 31001, "b": 31001, "fixed": 443, "to-fixed": 443}, job.Ports)
}

func TestOnlyUnknownFieldsWarn(t *testing.T) {
	job, err := aurora.Decode(payload(t, `"sla_policy": {"count": 1, "new": [null]}, "contact": "{{unbound}}",
		"partition_policy": {"reschedule": true}, "metadata": [{"key": "a", "value": "b"}], "anounce": {},
		"task": {"processes": [{"name": "a", "cmdline": "a"}], "constraints": [{"order": ["x"]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	if len(job.Warnings) != 2 {
		t.Fatalf("got %v, want two warnings", job.Warnings)
	}
	equal(t, `unknown field "anounce" is ignored; the nearest known one is "announce"`, job.Warnings[0].String())
	equal(t, "task.constraints[0].order", job.Warnings[1].Field)
}

func TestRefusals(t *testing.T) {
	with := func(fields string) string { return string(payload(t, sparseTask+","+fields)) }
	changed := func(change func(*wire.AssignedTask)) string { return string(payload(t, sparseTask, change)) }
	const id, megabyte = "\x0B\x00\x01\x00\x00\x00\x00", 1 << 20
	for _, c := range []struct{ data, want string }{
		{"", "not an AssignedTask"},
		{"{}", "not an AssignedTask"},
		{id + strings.Repeat("\x00", 16*megabyte), "limit of 16 MiB"},
		{"\x0B\x00\x01\x7F\xFF\xFF\xFF", "does not fit"},
		{"\x0B\x00\x01\xFF\xFF\xFF\xFF", "does not fit"},
		{"\x0B\x00\x01\x00\xFF\xFF\xFF", "cut short"},
		{"\x0D\x00\x05\x0B\x08\x7F\xFF\xFF\xFF", "a length before byte 9"},
		{"\x0D\x00\x05\x0B\x08\x00\x01\xFF\xFF" + strings.Repeat("\x00", megabyte), "more items than the limit"},
		{"\x0C\x00\x04\x0E\x00\x20\x0C\x00\x10\x00\x00" + strings.Repeat("\x00", megabyte), "more items than the limit"},
		{id + "\x0F\x00\x63\x01\x00\xFF\xFF\xFF", "damaged"},
		{id + strings.Repeat("\x0C\x00\x63", megabyte), "nested deeper"},
		{id + "\x63\x00\x63", "damaged"},
		{id + "\x00", "executorConfig.data is missing"},
		{changed(func(a *wire.AssignedTask) { a.TaskId = "" }), "taskId is missing"},
		{changed(func(a *wire.AssignedTask) { a.Task.Job = nil }), "role is missing"},
		{changed(func(a *wire.AssignedTask) { a.AssignedPorts["x"] = -1 }), `assignedPorts: "x" is -1`},
		{with("oops"), "task.executorConfig.data: line 1: invalid JSON"},
		{string(payload(t, "")), "payload: task: missing"},
		{string(payload(t, `"task": {"processes": [{"name": "../a", "cmdline": ""}]}`)), "payload: task.processes[0].name:"},
		{with(`"announce": {"portmap": {"a": "b", "b": "a"}}`), `announce.portmap: the aliases from "a" form a cycle`},
		{with(`"announce": {"portmap": {"a": 70000}}`), `announce.portmap["a"]: found 70000`},
		{with(`"health_check_config": {"interval_secs": 0}`), "health_check_config.interval_secs: found 0.0"},
		{with(`"health_check_config": {"timeout_secs": 0}`), "health_check_config.timeout_secs: found 0.0"},
		{with(`"health_check_config": {"health_checker": {"shell": {}}}`), "shell.shell_command: missing"},
		{with(`"health_check_config": {"health_checker": {"shell": {"shell_command": "{{thermos.ports[x]}}"}}}`), "shell_command: \"{{thermos.ports[x]}}\": the task was given no port"},
	} {
		var before, after runtime.MemStats
		data := []byte(c.data)
		runtime.ReadMemStats(&before)
		_, err := aurora.Decode(data)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 500 {
			t.Errorf("%.40q: got %v, want a short error with %q", c.data, err, c.want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > megabyte {
			t.Errorf("%.40q: allocated %d bytes", c.data, allocated)
		}
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	data := read(t, "testdata/container-image/payload.bin")
	for n := 1; n < len(data); n++ {
		if _, err := aurora.Decode(data[:n]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("%d of %d bytes: got %v", n, len(data), err)
		}
	}
}

func TestTextIsNoPayload(t *testing.T) {
	for _, text := range []string{"{}", "name: a", "\r\n{", "\r\x00\n\x00{\x00", "\n\x00{\x00", "\f\x00a\x00", "\xFF\xFE{\x00"} {
		if aurora.IsPayload([]byte(text)) {
			t.Errorf("%q is taken for a payload", text)
		}
	}
}

func checkDecode(t *testing.T, data []byte) {
	job, err := aurora.Decode(data)
	if text := fmt.Sprint(err); strings.ContainsFunc(text, unicode.IsControl) {
		t.Fatalf("a control character in %q", text)
	}
	if err == nil && (job.TaskID == "" || job.Role == "") {
		t.Fatalf("accepted %+v", job)
	}
}

func FuzzPayload(f *testing.F) {
	f.Add(read(f, "testdata/container-image/payload.bin"))
	f.Add(payload(f, sparseTask))
	f.Fuzz(checkDecode)
}

// FuzzJobJSON reaches the JSON without having to keep its Thrift length right.
func FuzzJobJSON(f *testing.F) {
	f.Add(sparseTask + `, "announce": {"portmap": {"a": "{{primary_port}}", "b": "{{metadata[0].key}}"}}, "metadata": [{"key": 1}]`)
	f.Add(sparseTask + `, "instance": 1, "lifecycle": {"http": {}}, "health_check_config": {"health_checker": {"shell": {"shell_command": "a"}}}`)
	f.Fuzz(func(t *testing.T, fields string) { checkDecode(t, payload(t, fields)) })
}
