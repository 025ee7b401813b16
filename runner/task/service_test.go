package task

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const service = `
env: {PORT: "{{thermos.ports[http]}}", "{{name}}_DEBUG": yes}
health_check: {tcp: {port: 8080}, interval_seconds: 2, grace_period: 1m}
processes:
  - name: db
    cmdline: serve
    daemon: true
    working_dir: "data/{{thermos.task_id}}"
    ready: {http: {port: admin, path: "/up?{{name}}"}}
    stop: {signal: int, group: true, timeout: 500ms}
  - {name: use, cmdline: "echo {{env[PORT]}}", env: {A: "{{&b}}"}, timeout: 1h, ready: {command: "true", timeout: 0}}
constraints: [{order: [db, use]}]`

func TestServiceFieldsSurviveJSONAndBinding(t *testing.T) {
	parsed, warnings, err := Parse([]byte(service))
	if err != nil || warnings != nil {
		t.Fatal(err, warnings)
	}
	data, _ := json.Marshal(parsed)
	received, _, err := Parse(data)
	if err != nil || !reflect.DeepEqual(received, parsed) || received.Validate() != nil {
		t.Fatalf("%s came back as %+v (%v)", data, received, err)
	}
	if ports := received.Ports(); !slices.Equal(ports, []string{"admin", "http"}) {
		t.Errorf("its ports are %q", ports)
	}
	if _, err := received.Bind(Bindings{Ports: map[string]int{"http": 80}}); err == nil || !strings.Contains(err.Error(), "processes[0].ready.http.port") {
		t.Errorf("without a check's port: %v", err)
	}
	bound, err := received.Bind(Bindings{TaskID: "id", Ports: map[string]int{"http": 80, "admin": 81}})
	if err != nil || !reflect.DeepEqual(received, parsed) {
		t.Fatalf("binding failed, or changed the original: %v", err)
	}

	db, use := NewProcess("db", "serve"), NewProcess("use", "echo 80")
	db.Daemon, db.WorkingDir, db.Stop = true, "data/id", &Stop{Signal: "int", Group: true, Timeout: 500 * time.Millisecond}
	db.Ready, use.Ready = NewReady(Probe{HTTP: &HTTPProbe{Port: "81", Path: "/up?db"}}), NewReady(Probe{Command: "true"})
	use.Env, use.Timeout, use.Ready.Timeout = &Env{"A": "{{b}}"}, time.Hour, 0
	want := New("db", db, use)
	want.Bound, want.Constraints, want.Env = true, []Constraint{{[]string{"db", "use"}}}, &Env{"PORT": "80", "db_DEBUG": "yes"}
	want.HealthCheck = NewHealthCheck(Probe{TCP: &TCPProbe{Port: "8080"}})
	want.HealthCheck.Interval, want.HealthCheck.GracePeriod = 2*time.Second, time.Minute
	data, _ = json.Marshal(bound)
	var stored Task
	if err := json.Unmarshal(data, &stored); err != nil || !reflect.DeepEqual(bound, want) || !reflect.DeepEqual(&stored, want) {
		t.Errorf("it is bound as %s (%v)", data, err)
	}
	if name := db.Stop.SignalName(); name != "SIGINT" {
		t.Errorf("the signal is %s", name)
	}
}

func TestMistakesInServiceFields(t *testing.T) {
	for fields, want := range map[string]string{
		`ready: {}`:                                    "processes[0].ready: has 0 of command, http and tcp",
		`ready: {command: x, tcp: {port: 1}}`:          "has 2 of",
		`ready: {tcp: {port: 65536}}`:                  `ready.tcp.port: found "65536"`,
		`ready: {tcp: {port: 0}}`:                      `found "0"`,
		`ready: {tcp: {port: -1}}`:                     `found "-1"`,
		`ready: {http: {port: "localhost:80"}}`:        `ready.http.port: found "localhost:80"`,
		`ready: {http: {path: /}}`:                     "ready.http.port: missing",
		`ready: {http: {port: 1, path: "/a\nb"}}`:      "line break",
		`ready: {command: x, interval: 0}`:             "ready.interval: found 0",
		`ready: true`:                                  "write an object",
		`stop: {signal: STOP}`:                         `stop.signal: found "STOP"; write one of TERM`,
		`stop: {timeout: -1}`:                          "stop.timeout: found -1",
		`timeout: soon`:                                "processes[0].timeout",
		`env: [A=b]`:                                   "write an object",
		`env: {A=b: c}`:                                "cannot be a variable's name",
		`env: {A: "\0"}`:                               "NUL",
		`working_dir: "\0"`:                            "NUL",
		`env: {A: ` + strings.Repeat("x", 1<<17) + `}`: "over Linux's limit",
	} {
		if _, _, err := Parse([]byte(`processes: [{name: p, cmdline: x, ` + fields + `}]`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v, want %q", fields, err, want)
		}
	}
	for text, want := range map[string]string{
		`{processes: [{name: p, cmdline: x}], health_check: {command: x, consecutive_failures: 0}}`: "consecutive_failures: found 0",
		`{processes: [{name: p, cmdline: x, daemon: true, ready: {command: x}}, {name: q, cmdline: x}],
		  constraints: [{order: [p, q]}], max_concurrency: 1}`: `what follows "p" could never start`,
	} {
		if _, _, err := Parse([]byte(strings.ReplaceAll(text, "\t", " "))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
