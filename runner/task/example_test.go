package task_test

import (
	"encoding/json"
	"fmt"
	"log"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/resources"

	"github.com/dewar/dewar/runner/task"
)

// A scheduler builds a task and launches it under Dewar.
func Example() {
	fetch := task.NewProcess("fetch", "curl -fO https://example.com/server")
	fetch.MaxFailures = 3
	serve := task.NewProcess("serve", "sh server --port {{thermos.ports[http]}}")

	t := task.New("web", fetch, serve)
	t.Constraints = []task.Constraint{{Order: []string{"fetch", "serve"}}}
	if err := t.Validate(); err != nil {
		log.Fatal(err)
	}
	data, err := json.Marshal(t)
	if err != nil {
		log.Fatal(err)
	}

	// Each name in t.Ports needs a port from the offer.
	port := mesos.Port{Name: new(t.Ports()[0]), Number: 31000}

	info := mesos.TaskInfo{
		Name:    t.Name,
		TaskID:  mesos.TaskID{Value: "web-0"},
		AgentID: mesos.AgentID{Value: "the offer's agent"},
		Data:    data,
		Resources: []mesos.Resource{
			resources.NewCPUs(1).Resource,
			resources.NewMemory(512).Resource,
			resources.NewDisk(1024).Resource,
			resources.Build().Name(resources.NamePorts).
				Ranges(resources.BuildRanges().Span(31000, 31000).Ranges).Resource,
		},
		Discovery: &mesos.DiscoveryInfo{
			Visibility: mesos.FRAMEWORK,
			Ports:      &mesos.Ports{Ports: []mesos.Port{port}},
		},
		// An executor runs one task, so each task has an executor id of its own.
		Executor: &mesos.ExecutorInfo{
			Type:       mesos.ExecutorInfo_CUSTOM,
			ExecutorID: mesos.ExecutorID{Value: "dewar-web-0"},
			Command:    &mesos.CommandInfo{Value: new("dewar executor")},
			Resources:  []mesos.Resource{resources.NewCPUs(0.01).Resource, resources.NewMemory(32).Resource},
		},
	}
	fmt.Println(info.Executor.Command.GetValue(), "runs", info.Name, "with port", port.GetName())
	// Output: dewar executor runs web with port http
}

func ExampleParse() {
	t, warnings, err := task.Parse([]byte(`
resources: {ram: 512MB}
processes:
  - name: hello
    cmdline: echo "{{name}} may use {{resources.ram}} bytes"
    deamon: true
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Processes[0].Cmdline)
	fmt.Println(warnings[0])
	// Output:
	// echo "hello may use 536870912 bytes"
	// line 6: processes[0]: unknown field "deamon" is ignored; the nearest known one is "daemon"
}

func ExampleTask_Bind() {
	t := task.New("web", task.NewProcess("serve", "serve --port {{thermos.ports[http]}} --format '{{&title}}'"))
	bound, err := t.Bind(task.Bindings{TaskID: "web-0", Ports: map[string]int{"http": 31000}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bound.Processes[0].Cmdline)
	// Output: serve --port 31000 --format '{{title}}'
}

func ExampleLiteral() {
	t := task.New("t", task.NewProcess("main", task.Literal("echo {{name}}")+" {{name}}"))
	bound, err := t.Bind(task.Bindings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bound.Processes[0].Cmdline)
	// Output: echo {{name}} main
}
