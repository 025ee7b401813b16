package taskfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/internal/taskfile"
	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

const shopJob = `
role: www
environment: prod
name: shop
announce: {portmap: {health: http, tls: 443}}
health_check_config: {interval_secs: 2}
task:
  processes:
  - name: serve
    cmdline: serve {{thermos.ports[http]}} shard-{{mesos.instance}} 007 {{&x}}
    daemon: yes
`

func load(t *testing.T, text string, choice aurora.Choice) (*taskfile.File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return taskfile.Load(path, choice)
}

func TestCheckDescribesAJob(t *testing.T) {
	file, err := load(t, shopJob, aurora.Choice{Job: "shop", Instance: new(4)})
	testenv.Must(t, err)
	// The executor gets the data, and no flags.
	sent, err := taskfile.Decode(file.Data)
	testenv.Must(t, err)
	const want = `Task serve: 1 process
Aurora job www/prod/shop, instance 4
Ports: health:31000 http:31000 tls:443
Health check: GET /health on port 31000, every 2s
Before signals: POST /quitquitquit, then /abortabortabort, on port 31000

STEP  PROCESS  AFTER  RUNS    COMMAND
1     serve    -      daemon  serve 31000 shard-4 007 {{x}}

A process that a signal kills is run again, up to 100 runs in all (--max-process-runs).
`
	for _, f := range []*taskfile.File{file, sent} {
		var out strings.Builder
		testenv.Must(t, f.Check(&out, 100))
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestATaskWithAJobsFieldsStaysATask(t *testing.T) {
	const text = "processes: [{name: a, cmdline: b}]\nrole: www\njobs: []\ntask: {processes: []}"
	file, err := taskfile.Decode([]byte(text))
	if err != nil || file.Job != nil || len(file.Task.Processes) != 1 || len(file.Warnings) != 3 {
		t.Errorf("got %+v and %v", file, err)
	}
}

func TestOnlyAJobCanBeChosen(t *testing.T) {
	_, err := load(t, "processes: []\nname: a", aurora.Choice{Instance: new(1)})
	testenv.WantError(t, err, "this is a task, and --job and --instance are for Aurora jobs")
	_, err = taskfile.Load(payloadPath, aurora.Choice{Job: "a"})
	testenv.WantError(t, err, "a payload is one job")
}

// FuzzDecode wants printable errors, and the executor to read from File.Data the job that was checked.
func FuzzDecode(f *testing.F) {
	f.Add(shopJob)
	f.Add(`{"jobs": [{"instance": 1, "container": {"image": {"name": "a", "tag": 1.10}}, "task": {"name": "null", "processes": []}}]}`)
	f.Add("jobs:\n- {name: a, cluster: [b]}\n- {name: '{{task.name}}', task: {processes: []}}")
	f.Add("task:\n\u00A0 processes: []")
	f.Add("jobs = [Job(task = a)]")
	f.Add("jobConfig: {thermos: []}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := taskfile.Decode([]byte(text))
		if message := fmt.Sprint(err); strings.ContainsFunc(message, unicode.IsControl) {
			t.Fatalf("a control character in %q", message)
		}
		if err != nil || file.Config == nil {
			return
		}
		sent, err := taskfile.Decode(file.Data)
		testenv.Must(t, err)
		if diff := cmp.Diff(file.Job, sent.Job, cmpopts.IgnoreFields(aurora.Job{}, "Warnings")); diff != "" {
			t.Error(diff)
		}
	})
}
