package aurora_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func assign(text string, choice aurora.Choice, a aurora.Assignment) (*aurora.Job, error) {
	root, err := document.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	config, err := aurora.Choose(root, choice)
	if err != nil {
		return nil, err
	}
	return config.Assign(a)
}

func trialJob(t *testing.T, fields string) *aurora.Job {
	t.Helper()
	job, err := assign("{"+fields+"}", aurora.Choice{}, aurora.Assignment{Trial: true})
	testenv.Must(t, err)
	return job
}

// Aurora's client made both the JSON and the payload around it.
func TestAJobMeansWhatItsPayloadDoes(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/payload.bin")
	if len(paths) == 0 {
		t.Fatalf("no payloads (%v)", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			want := decode(t, read(t, path))
			var recorded struct {
				Config json.RawMessage `json:"executor_config"`
			}
			testenv.Must(t, json.Unmarshal(read(t, filepath.Dir(path), "expected.json"), &recorded))
			got, err := assign(string(recorded.Config), aurora.Choice{Instance: &want.Instance},
				aurora.Assignment{TaskID: want.TaskID, Host: want.Host, Ports: want.AssignedPorts})
			testenv.Must(t, err)
			want.NeededPorts = slices.Sorted(maps.Keys(want.AssignedPorts))
			equal(t, want, got)
		})
	}
}

func TestNeededPorts(t *testing.T) {
	const uses = `"task": {"processes": [{"name": "a", "cmdline": "serve {{thermos.ports[web]}}"}]}`
	for fields, want := range map[string][]string{
		sparseTask:                nil,
		uses:                      {"web"},
		uses + `, "announce": {}`: {"http", "web"},
		uses + `, "announce": {"portmap": {"web": 80, "health": "web"}}`:                                                        nil,
		uses + `, "announce": {"portmap": {"web": "health", "health": "admin"}}`:                                                {"admin"},
		sparseTask + `, "health_check_config": {"health_checker": {"http": {}}}`:                                                nil,
		sparseTask + `, "health_check_config": {"health_checker": {"shell": {"shell_command": "probe {{thermos.ports[db]}}"}}}`: {"db"},
	} {
		if got := trialJob(t, fields).NeededPorts; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", fields, got, want)
		}
	}
}

func TestAJobsContainer(t *testing.T) {
	for container, want := range map[string]aurora.Container{
		`null`:                           {},
		`{"volumes": []}`:                {},
		`{"image": "{{name}}:1"}`:        {Docker: true, Image: "a:1"},
		`{"docker": {"image": "redis"}}`: {Docker: true, Image: "redis"},
		`{"image": {"name": "b", "image_id": "sha512-0"}}`: {Image: "b"},
		`{"image": {"name": "b", "tag": 2}, "volumes": [{"container_path": "/c", "host_path": "/h", "mode": "RO"}]}`: {
			Image: "b:2", Volumes: []aurora.Volume{{ContainerPath: "/c", HostPath: "/h", ReadOnly: true}},
		},
	} {
		equal(t, want, trialJob(t, sparseTask+`, "container": `+container).Container)
	}
}

func TestAJobHasTheClientsOldBindings(t *testing.T) {
	job := trialJob(t, `"role": "{{name}}-data", "cluster": "lab", "name": "www",
		"task": {"processes": [{"name": "a", "cmdline": "echo {{mesos.role}} {{mesos.cluster}}"}]}`)
	equal(t, "echo www-data lab", job.Task.Processes[0].Cmdline)
}

func TestASizeUnderAMegabyteIsNotReserved(t *testing.T) {
	job := trialJob(t, `"task": {"resources": {"cpu": 1, "ram": 128, "disk": 1048576}, "processes": [{"name": "a", "cmdline": "b"}]}`)
	if r := job.Resources; r.RAMBytes != 0 || r.DiskBytes != 1<<20 || len(job.Warnings) != 1 || job.Warnings[0].Field != "task.resources.ram" {
		t.Errorf("got %+v and %v", r, job.Warnings)
	}
}

func TestChoose(t *testing.T) {
	const jobs = `
x-task: &task {processes: [{name: serve, cmdline: "true"}]}
jobs:
- {cluster: east, role: www, environment: prod, name: web, task: *task, instance: 1}
- {cluster: west, role: www, environment: prod, name: web, task: *task, instance: 2}
- {cluster: west, role: www, environment: test, name: web, task: *task, instance: 3}
- {role: www, environment: test, task: *task, instance: 4}
- {name: "{{environment}}-db", environment: test, task: *task, instance: 5}
- {environment: test, name: serve, task: *task, instance: 6}
- {name: twin, task: *task}
- {name: twin, task: *task}
- {name: broken, task: {}}`
	for name, want := range map[string]int{"east/www/prod/web": 1, "west/www/prod/web": 2, "test/web": 3, "www/test/serve": 4, "test-db": 5, "test/serve": 6} {
		job, err := assign(jobs, aurora.Choice{Job: name}, aurora.Assignment{})
		if err != nil || job.Instance != want {
			t.Errorf("%s: got %+v and %v, want job %d", name, job, err, want)
		}
	}
	for name, want := range map[string]string{
		"":         `there are 9 jobs: "east/www/prod/web", "west/www/prod/web", `,
		"eb":       `no job is named "eb"; the file has "east/www/prod/web", `,
		"prod/web": `2 jobs are named "prod/web": "east/www/prod/web", "west/www/prod/web"; give --job more`,
		"twin":     `2 jobs have the key "twin"`,
		"broken":   "line 12: task.processes: missing",
	} {
		_, err := assign(jobs, aurora.Choice{Job: name}, aurora.Assignment{})
		testenv.WantError(t, err, want)
	}
	job, err := assign(jobs, aurora.Choice{Job: "test/web", Instance: new(0)}, aurora.Assignment{})
	if err != nil || job.Instance != 0 || len(job.Warnings) > 0 {
		t.Errorf("got %+v and %v, want the chosen instance in place of the job's", job, err)
	}
}

func TestInvalidJobs(t *testing.T) {
	const task = "task: {processes: [{name: a, cmdline: b}]}\n"
	for text, want := range map[string]string{
		"jobs: []":                                  "line 1: jobs: write a list of one or more",
		"jobs: [web]":                               "jobs: write a list",
		"jobs: {web: {}}":                           "jobs: write a list",
		"role: www\nproduction: true":               "task: missing; add this field",
		"role: www\ntaks: {}":                       `rename the unknown field "taks" to "task"`,
		task + "role: 'www '":                       `line 2: role: found "www "`,
		task + "instance: -1":                       "line 2: instance: found -1",
		task + "container: redis":                   "line 2: container: write an object",
		task + "container: {docker: {name: a}}":     `container["docker"]: write an object`,
		task + "container: {image: {tag: a}}":       "an object with a name and a tag",
		task + "container: {volumes: [{mode: RO}]}": "write a container_path",
		task + "announce: {portmap: {a: b, b: a}}":  "form a cycle",
		"task:\n  processes:\n  - {name: a, cmdline: b}\n  - {name: c/d, cmdline: b}": "line 4: task.processes[1].name",
	} {
		_, err := assign(text, aurora.Choice{}, aurora.Assignment{Trial: true})
		testenv.WantError(t, err, want)
	}
}
