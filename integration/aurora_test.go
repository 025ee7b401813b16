package integration

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
)

func TestAuroraExecutorNames(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"thermos_executor", "thermos_executor.pex", "dewar"} {
		p := auroraJob{cmdline: "true"}.placeWith(t, placement{
			// Aurora's command line, for an executor that the agent has fetched.
			script:  "${MESOS_SANDBOX=.}/" + name + " --preserve_env",
			prepare: func(sandbox string) error { return os.Symlink(harness.Binary(t), filepath.Join(sandbox, name)) },
		})
		p.finishes()
	}
}

// The agent's fetcher copies what a link leads to, and Aurora's manual suggests a wrapper.
func TestAuroraWrapperAroundACopy(t *testing.T) {
	t.Parallel()
	const wrapper = `#!/bin/sh
exec "$MESOS_SANDBOX/thermos_executor" "$@"`
	p := auroraJob{cmdline: "echo $WRAPPED >trace"}.placeWith(t, placement{
		script: "WRAPPED=yes HOME=${MESOS_SANDBOX=.} ${MESOS_SANDBOX=.}/wrapper.sh --preserve_env",
		prepare: func(sandbox string) error {
			// Written by children: a fork of ours could hold a new file open, and so make it busy.
			cmd := exec.Command("sh", "-c", `cp "$0" thermos_executor && echo "$1" >wrapper.sh && chmod 755 wrapper.sh`, harness.Binary(t), wrapper)
			cmd.Dir = sandbox
			return cmd.Run()
		},
	})
	p.finishes()
	p.wantLines("trace", "yes")
}

func TestAuroraLoggingFlags(t *testing.T) {
	t.Parallel()
	p := auroraJob{cmdline: "echo to the console"}.place(t,
		"--log_to_stderr=google:INFO --log_to_disk NONE --log_dir=logs --log_simple --runner-logger-destination=both")
	p.finishes()
	p.wantLines("../stdout", "to the console")
	p.wantLines(".logs/main/0/stdout", "to the console")
}

func TestAuroraInstanceForm(t *testing.T) {
	t.Parallel()
	p := auroraJob{
		cmdline: "echo {{thermos.ports[alias]}} {{thermos.task_id}} >trace", ports: map[string]int32{"http": 31000},
		config: jsonObject{"instance": 3, "announce": jsonObject{"portmap": jsonObject{"alias": "http"}}},
	}.place(t, "")
	p.finishes()
	p.wantLines("trace", "31000 the-task")
}

func TestAuroraBadPayloads(t *testing.T) {
	t.Parallel()
	good := auroraJob{cmdline: "true"}.payload(t)
	const gigabytes = "\x7f\xff\xff\xff"
	for name, c := range map[string]struct {
		data  []byte
		cause string
	}{
		"empty":           {nil, "is empty"},
		"cut short":       {good[:len(good)/2], "cut short"},
		"one byte short":  {good[:len(good)-1], "cut short"},
		"not Thrift":      {[]byte("\x89PNG\r\n\x1a\n\x00\x00"), "JSON"},
		"huge string":     {[]byte("\x0b\x00\x01" + gigabytes + "id"), "does not fit"},
		"negative length": {[]byte("\x0b\x00\x01\xff\xff\xff\xffid"), "does not fit"},
		"huge map":        {[]byte("\x0d\x00\x05\x0b\x08" + gigabytes), "a length before byte"},
		"huge set":        {[]byte("\x0c\x00\x04\x0e\x00\x20\x0c" + gigabytes), "a length before byte"},
		"deep":            {slices.Concat([]byte("\x0c\x00\x04"), bytes.Repeat([]byte("\x0c\x00\x63"), 300_000)), "nested deeper"},
		"bad name":        {bytes.Replace(good, []byte(`"main"`), []byte(`"../m"`), 1), "../m"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := placement{task: mesos.TaskInfo{Data: c.data}}
			if !harness.Race() { // whose own memory would not fit
				// The limit makes an allocation of the claimed size a crash.
				spec.script = `ulimit -d 262144; exec "$DEWAR" executor`
			}
			p := place(t, spec)
			last := p.ends("FAILED", c.cause)
			wantStatusReason(t, last, mesos.REASON_TASK_INVALID)
			if !strings.HasPrefix(last.GetMessage(), "Could not deserialize task.") {
				t.Errorf("the message is %q", last.GetMessage())
			}
			if p.Files.Has("") {
				t.Error("a working directory was created")
			}
		})
	}
}

func TestAuroraTaskFile(t *testing.T) {
	t.Parallel()
	p := auroraJob{cmdline: "cat ../task.json >copy # {{mesos.instance}}"}.place(t, "")
	p.finishes()
	var bound struct {
		Processes []struct{ Name, Cmdline string }
	}
	noError(t, json.Unmarshal([]byte(p.Files.Read("copy")), &bound))
	if len(bound.Processes) != 1 || bound.Processes[0].Cmdline != "cat ../task.json >copy # 3" {
		t.Errorf("task.json holds %+v", bound)
	}
}
