package taskfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/taskfile"
	"github.com/dewar/dewar/internal/taskfile/aurora"
)

const payloadPath = "aurora/testdata/ports/payload.bin"

func TestDataReadsBackAsTheSameTask(t *testing.T) {
	path := filepath.Join(t.TempDir(), "task.yaml")
	const cmdline = "echo {{thermos.ports[http]}} {{&x}}"
	if err := os.WriteFile(path, []byte("colour: red\nprocesses:\n- name: a\n  cmdline: "+cmdline), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := taskfile.Load(path, aurora.Choice{})
	if err != nil {
		t.Fatal(err)
	}
	if file.Job != nil || len(file.Warnings) != 1 || !bytes.Contains(file.Data, []byte(`"cmdline":"`+cmdline+`"`)) {
		t.Errorf("got job %v, warnings %v, data %s", file.Job, file.Warnings, file.Data)
	}
	again, err := taskfile.Decode(file.Data)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(file.Task, again.Task); diff != "" {
		t.Error(diff)
	}
}

func TestPayloadOnStandardInput(t *testing.T) {
	want, err := os.ReadFile(payloadPath)
	if err != nil {
		t.Fatal(err)
	}
	in, err := os.Open(payloadPath)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = in

	file, err := taskfile.Load("-", aurora.Choice{})
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(file.Data, want) || file.Job == nil {
		t.Errorf("got job %v and %d bytes, want the payload as it is", file.Job, len(file.Data))
	}
	var out strings.Builder
	if err := file.Check(&out, 100); err != nil || !strings.Contains(out.String(), "web=31001 admin=31000 fixed=8443") {
		t.Errorf("got %v and\n%s\nwant the payload's own ports", err, &out)
	}
}

func TestLoadRefuses(t *testing.T) {
	for path, want := range map[string]string{
		"/dev/zero":    "/dev/zero: the task is larger than the limit",
		"/dev/null":    "/dev/null: the task is empty",
		"missing.yaml": "missing.yaml: no such file",
		".":            "is a directory",
	} {
		if _, err := taskfile.Load(path, aurora.Choice{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckPrintsTheOrder(t *testing.T) {
	file, err := taskfile.Decode([]byte(`
name: web
max_concurrency: 2
processes:
- {name: tidy, cmdline: "echo \e[2J\u202E\tdone", final: true}
- {name: serve, cmdline: "serve {{thermos.ports[http]}}", daemon: true, max_failures: 0}
- {name: build, cmdline: "make\nmake install"}
- {name: fetch, cmdline: git pull, max_failures: 3}
constraints: [{order: [fetch, serve]}, {order: [fetch, build, serve]}]`))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := file.Check(&out, 100); err != nil {
		t.Fatal(err)
	}
	const want = `Task web: 4 processes, at most 2 at once
Ports: http

STEP     PROCESS  AFTER         RUNS                            COMMAND
1        fetch    -             up to 3 failures                git pull
2        build    fetch         until it exits                  make ...
3        serve    build, fetch  daemon, may fail without limit  serve 31000
final 1  tidy     -             until it exits                  echo \x1b[2J\u202e\tdone

A process that a signal kills is run again, up to 100 runs in all (--max-process-runs).
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
