package task_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

func bindings() task.Bindings {
	return task.Bindings{
		TaskID: "id", User: "www", Instance: new(3), Hostname: "host",
		Ports: map[string]int{"http": 31001, "admin-2": 31002, "a": 80, "p3": 83},
	}
}

// running returns a task whose first process has the command.
func running(cmdline string) *task.Task {
	t := task.New("job", task.NewProcess("a", cmdline), task.NewProcess("b", "I am {{name}}"))
	t.Resources = task.Resources{CPU: 0.1 + 0.2, RAMBytes: 1 << 30}
	t.Processes[0].MaxFailures = 2
	return t
}

func TestTemplates(t *testing.T) {
	const same = ""
	for cmdline, want := range map[string]string{
		"{{thermos.task_id}} {{thermos.user}} {{thermos.ports[admin-2]}}":     "id www 31002",
		"{{mesos.instance}}@{{mesos.hostname}}":                               "3@host",
		"{{name}} {{self.name}} {{super.name}}":                               "a a job",
		"{{max_failures}} {{super.max_failures}} {{finalization_wait}}":       "2 1 30",
		"{{resources.cpu}} {{resources.ram}} {{daemon}} {{min_duration}}":     "0.3 1073741824 False 5",
		"{{processes[1].cmdline}}, {{processes[-1].name}}":                    "I am b, b",
		"{{thermos.ports[{{name}}]}} {{thermos.ports[p{{mesos.instance}}]}}":  "80 83",
		"${{{name}}} {{{{name}}x}y}} {{name}}}":                               "${a} {{ax}y}} a}",
		"{{&name}} {{&name&}} {{&thermos.ports[none]}} {{&.ID}}":              "{{name}} {{name}} {{thermos.ports[none]}} {{.ID}}",
		"{{&range .A}}{{end}}":                                                "{{range .A}}{{end}}",
		"docker ps --format '{{.ID}} {{.name}} {{json .}} {{ name }}'":        same,
		"docker inspect -f '{{range .Mounts}}{{.Source}}{{else}}-{{end}}' id": same,
		`{"a":{"b":1}} {{}} {{name} {name}} {{1}} {{a-b}} {{`:                 same,
	} {
		if want == same {
			want = cmdline
		}
		built := running(cmdline)
		data, err := json.Marshal(built)
		if err != nil {
			t.Fatal(err)
		}
		for _, from := range []*task.Task{built, parse(t, string(data))} {
			if err := from.Validate(); err != nil {
				t.Errorf("Validate: %v", err)
			}
			bound, err := from.Bind(bindings())
			if err != nil {
				t.Errorf("%s: %v", cmdline, err)
			} else if got := bound.Processes[0].Cmdline; got != want || bound.Validate() != nil {
				t.Errorf("%s\n got %s (%v)\nwant %s", cmdline, got, bound.Validate(), want)
			}
		}
	}
}

func TestRecordedTemplates(t *testing.T) {
	for name, want := range map[string]string{
		"interpolation":            `echo "http=31001 admin=31002" >> trace; echo "id=id" >> trace; [ "www" = `,
		"interpolation_own_fields": `echo "a 2 7 1048576 1.0 False" >> trace`,
	} {
		bound, err := parse(t, recorded(t, name)).Bind(bindings())
		if err != nil || !strings.HasPrefix(bound.Processes[0].Cmdline, want) {
			t.Errorf("%s: got %+v, %v", name, bound, err)
		}
	}
	_, err := parse(t, recorded(t, "invalid_unbound_port")).Bind(task.Bindings{})
	testenv.WantError(t, err, `processes[0].cmdline: "{{thermos.ports[http]}}": the task was given no port`)
}

func TestBadTemplates(t *testing.T) {
	for cmdline, want := range map[string]string{
		"{{end}}":                   `write "{{&end}}" to keep the braces`,
		"{{thermos.ports.http}}":    "has no binding",
		"{{thermos.ports[a].b}}":    "has no binding",
		"{{processes[2].name}}":     "has no binding",
		"{{super.super.name}}":      "has no binding",
		"{{ thermos.task_id }}":     "is a malformed template",
		"{{thermos.ports['http']}}": "is a malformed template",
		"{{cmdline}}":               "depends on itself",
		"{{resources}}":             "is a list or an object",
	} {
		testenv.WantError(t, running(cmdline).Validate(), want)
	}
	_, err := running("{{mesos.instance}}").Bind(task.Bindings{})
	testenv.WantError(t, err, "only a job from Aurora")
}

func TestTemplatesInNames(t *testing.T) {
	parsed := parse(t, `
processes: [{name: "a-{{thermos.task_id}}", cmdline: "{{name}}"}, {name: b, cmdline: b}]
constraints: [{order: ["{{processes[0].name}}", b]}]`)
	bound, err := parsed.Bind(bindings())
	if err != nil {
		t.Fatal(err)
	}
	got := []string{bound.Name, bound.Processes[0].Name, bound.Processes[0].Cmdline, bound.Constraints[0].Order[0]}
	if !slices.Equal(got, slices.Repeat([]string{"a-id"}, 4)) {
		t.Errorf("got %q, want a-id throughout", got)
	}
	_, err = parsed.Bind(task.Bindings{TaskID: "/../../etc"})
	testenv.WantError(t, err, "holds a slash")
}

func TestBindingsAreNotTemplates(t *testing.T) {
	b := task.Bindings{TaskID: "{{thermos.user}}{{&x}}", User: "root"}
	if got, err := b.Expand("{{thermos.task_id}}"); got != b.TaskID || err != nil {
		t.Errorf("got %q, %v; want the id as it is", got, err)
	}
}

func TestPorts(t *testing.T) {
	got := running("{{thermos.ports[z]}} {{thermos.ports[{{name}}]}} {{thermos.ports[z]}} {{&thermos.ports[no]}}").Ports()
	if want := []string{"a", "z"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBindCopies(t *testing.T) {
	original := parse(t, cleanYAML)
	bound, err := original.Bind(bindings())
	if err != nil {
		t.Fatal(err)
	}
	bound.Processes[0].Name, bound.Processes[1].Logger.Mode, bound.Constraints[0].Order[0] = "x", "x", "x"
	if diff := cmp.Diff(parse(t, cleanYAML), original); diff != "" {
		t.Error(diff)
	}
}

func TestValidateBuiltTask(t *testing.T) {
	for want, change := range map[string]func(*task.Task){
		`processes[0].name: "a" is also the name of processes[1]`: func(t *task.Task) { t.Processes[1].Name = "a" },
		"templates give two processes one name":                   func(t *task.Task) { t.Processes[1].Name = "{{processes[0].name}}" },
		"resources.cpu: found NaN":                                func(t *task.Task) { t.Resources.CPU = math.NaN() },
		"finalization_wait: 2562047h":                             func(t *task.Task) { t.FinalizationWait = math.MaxInt64 },
		"processes[1].cmdline: is not UTF-8":                      func(t *task.Task) { t.Processes[1].Cmdline = "\xFF" },
		`processes[0].logger.destination: found ""`:               func(t *task.Task) { t.Processes[0].Logger = &task.Logger{} },
	} {
		built := running("true")
		change(built)
		testenv.WantError(t, built.Validate(), want)
	}
}

// FuzzTemplates checks that binding in one step, as for a task built in Go, and
// in two, as for a parsed one, agree.
func FuzzTemplates(f *testing.F) {
	for _, seed := range []string{"{{name}} {{&x}} {{.ID}}{{end}}", "{{thermos.ports[{{name}}]}}", "${{{super.name}}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cmdline string) {
		built := running(cmdline)
		if built.Validate() != nil {
			return
		}
		data, err := json.Marshal(built)
		if err != nil {
			t.Fatal(err)
		}
		direct, directErr := built.Bind(bindings())
		parsed, parsedErr := parse(t, string(data)).Bind(bindings())
		if diff := cmp.Diff(direct, parsed); diff != "" {
			t.Fatal(directErr, parsedErr, diff)
		}
	})
}
