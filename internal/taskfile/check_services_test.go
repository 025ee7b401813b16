package taskfile_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/taskfile"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func checked(t *testing.T, text string) string {
	t.Helper()
	file, err := taskfile.Decode([]byte(text))
	testenv.Must(t, err)
	var out strings.Builder
	testenv.Must(t, file.Check(&out, 100))
	return out.String()
}

func TestCheckShowsTheFieldsForServices(t *testing.T) {
	got := checked(t, `
env: {DB: "localhost:{{thermos.ports[db]}}"}
health_check: {http: {port: web, path: /up}, interval: 90}
processes:
- {name: db, cmdline: db, daemon: true, ready: {tcp: {port: db}}, stop: {signal: int, group: true, timeout: 1h}}
- {name: web, cmdline: web, ready: {command: test -e up, interval: 2, timeout: 0}, stop: {timeout: 30}}
- {name: test, cmdline: test, timeout: 10m, working_dir: "a\tb", env: {B: "two\nlines", A: ""}, stop: {signal: QUIT}}
constraints: [{order: [db, web, test]}]`)
	const want = `Task db: 3 processes
Ports: db, web
Health check: GET /up on port 31001, every 1m30s after 15s; 3 failed in a row will kill the task
Variable: DB=localhost:31000

STEP  PROCESS  AFTER        RUNS            COMMAND
1     db       -            daemon          db
2     web      db (ready)   until it exits  web
3     test     web (ready)  until it exits  test

PROCESS  FIELD        MEANING
db       ready        connect to port 31000, every 250ms for up to 1m
         stop         SIGINT to all its processes, SIGKILL after 1h; when the task ends, finalization_wait cuts that short at 30s
web      ready        test -e up, every 2s without limit
         stop         SIGTERM to its top process, SIGKILL after 30s
test     env          A=
         env          B=two ...
         working_dir  a\tb
         timeout      a run is stopped after 10m, and has failed
         stop         SIGQUIT to its top process, SIGKILL within 30s

A process that a signal kills is run again, up to 100 runs in all (--max-process-runs).
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCheckShowsTheHealthCheckThatCounts(t *testing.T) {
	const (
		own  = "task: {name: a, processes: [], health_check: {command: own}}\n"
		jobs = "health_check_config: {health_checker: {shell: {shell_command: probe}}}"
	)
	for text, want := range map[string]string{
		"task: {name: a, processes: []}": "Health check: none, since there is no shell command and no port named \"health\"\n",
		own:                              "Health check: own, every 10s after 15s; 3 failed in a row will kill the task\n",
		own + jobs:                       "Health check: probe, every 10s\nThe task's health_check is not used: the job's comes first\n",
	} {
		if _, got, _ := strings.Cut(checked(t, text), "instance 0\n"); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
