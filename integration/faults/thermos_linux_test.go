package faults

import (
	"fmt"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// These results were not recorded. They are what Thermos's source gives.
func TestThermosRulesBeyondTheRecordings(t *testing.T) {
	t.Parallel()
	const finished, failed = mesos.TASK_FINISHED, mesos.TASK_FAILED
	// spin takes a few milliseconds, and never sleeps.
	const spin = "for ((i = 0; i < 2000; i++)); do :; done"
	for name, c := range map[string]struct {
		task  string
		end   mesos.TaskState
		runs  map[string]string
		trace string
	}{
		"a failed finalizer is retried, blocks its successor, and changes nothing": {`
processes:
  - {name: p, cmdline: "true"}
  - {name: f, cmdline: exit 3, final: true, max_failures: 2, min_duration: 0}
  - {name: g, cmdline: echo g >> trace, final: true}
constraints: [{order: [f, g]}]`, finished, map[string]string{"f": "3 3", "g": ""}, ""},

		"finalizers keep to max_concurrency": {`
max_concurrency: 1
processes:
  - {name: f, cmdline: "echo in >> trace; sleep 0.1; echo out >> trace", final: true}
  - {name: g, cmdline: "echo in >> trace; sleep 0.1; echo out >> trace", final: true}`, finished, nil, "in out in out"},

		"a daemon finalizer runs until it fails": {`
processes:
  - {name: f, cmdline: "[ ! -e .logs/f/2 ]", final: true, daemon: true, min_duration: 0}`, finished, map[string]string{"f": "0 0 1"}, ""},

		"an ephemeral finalizer is killed after the last other one": {`
processes:
  - {name: e, cmdline: "trap 'echo term >> trace' TERM; touch up; sleep 600 & wait", final: true, ephemeral: true}
  - {name: f, cmdline: "until [ -e up ]; do sleep 0.02; done", final: true}`, finished, map[string]string{"e": "-9", "f": "0"}, ""},

		"an ephemeral that runs out of failures lets the next one start": {`
processes:
  - {name: e, cmdline: exit 1, ephemeral: true, max_failures: 2, min_duration: 0}
  - {name: next, cmdline: "touch up; exec sleep 600", ephemeral: true}
  - {name: p, cmdline: "until [ -e up ]; do sleep 0.02; done"}
constraints: [{order: [e, next]}]`, finished, map[string]string{"e": "1 1", "next": "-15"}, ""},

		"an ephemeral's hundredth run fails the task": {`
processes:
  - {name: e, cmdline: kill -USR1 $$, ephemeral: true, min_duration: 0}
  - {name: p, cmdline: exec sleep 600}`, failed, map[string]string{"p": "-15"}, ""},

		"stdin is empty": {`
processes: [{name: p, cmdline: "read line; echo $? >> trace"}]`, finished, nil, "1"},

		"a process that starts beside a quick failure still has its result": {`
processes:
  - {name: slower, cmdline: "` + spin + `; exit 2"}
  - {name: quick, cmdline: exit 1}`, failed, map[string]string{"quick": "1", "slower": "2"}, ""},

		"an ephemeral beside a quick process gets to set its trap": {`
processes:
  - {name: e, cmdline: "` + spin + `; trap 'exit 7' TERM; sleep 600 & wait", ephemeral: true}
  - {name: p, cmdline: "true"}`, finished, map[string]string{"e": "7"}, ""},

		"a working directory that was removed is made again": {`
processes:
  - {name: p, cmdline: 'rm -r "$HOME"'}
  - {name: q, cmdline: "echo q >> trace; echo q; cat .logs/q/0/stdout >> trace"}
constraints: [{order: [p, q]}]`, finished, nil, "q q"},

		"a working directory that was replaced is used": {`
processes:
  - {name: p, cmdline: 'cd ..; mv sandbox old; mkdir sandbox; echo X=sourced > sandbox/.thermos_profile'}
  - {name: q, cmdline: "echo $X; cat .logs/q/0/stdout >> trace"}
constraints: [{order: [p, q]}]`, finished, nil, "sourced"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, c.task, setup{})
			r.End(c.end)
			r.verifyCheckpoint()
			for process, want := range c.runs {
				r.wantRuns(process, want)
			}
			if trace := strings.Join(r.Files.Lines("trace"), " "); trace != c.trace {
				t.Errorf("trace %q, want %q", trace, c.trace)
			}
		})
	}
}

func TestAWorkingDirectoryIsMadeAgainForTheTasksUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	play := func(t *testing.T, cmdline string) *rig {
		return start(t, fmt.Sprintf(`{"processes": [{"name": "p", "cmdline": %q}, {"name": "q", "cmdline": "stat -c '%%U %%a' . > owner"}],
			"constraints": [{"order": ["p", "q"]}]}`, cmdline), setup{flags: []string{"--execute-as-user=nobody"}})
	}
	r := play(t, `rm -r "$HOME"`)
	r.End(mesos.TASK_FINISHED)
	if owner := r.Files.Read("owner"); owner != "nobody 700\n" {
		t.Errorf("owner and mode: %q", owner)
	}
	// A directory of root's under that name is neither given away nor written in.
	r = play(t, `cd ..; mv sandbox old; mv checkpoints sandbox`)
	r.End(mesos.TASK_FAILED)
	r.wantFile(".logs", false)
}
