//go:build mesos && linux

package mesos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// aurora plans a payload as Aurora's scheduler does: the agent copies the
// executor into the sandbox, and a shell starts it there.
func (s *scheduler) aurora(taskID string, payload []byte, flags string) plan {
	s.t.Helper()
	link := filepath.Join(s.Dir, "thermos_executor")
	if _, err := os.Lstat(link); err != nil {
		testenv.Must(s.t, os.Symlink(s.Binary, link))
	}
	return plan{
		executor: &mesos.ExecutorInfo{
			Type:       mesos.ExecutorInfo_CUSTOM,
			ExecutorID: mesos.ExecutorID{Value: "thermos-" + taskID},
			Name:       new("AuroraExecutor"),
			Command: &mesos.CommandInfo{
				Value: new("${MESOS_SANDBOX=.}/thermos_executor " + flags),
				URIs:  []mesos.CommandInfo_URI{{Value: link, Executable: new(true)}},
			},
			Resources: []mesos.Resource{scalar("cpus", 0.25), scalar("mem", 128)},
		},
		tasks: []mesos.TaskInfo{{
			Name: taskID, TaskID: mesos.TaskID{Value: taskID}, Data: payload,
			Resources: []mesos.Resource{scalar("cpus", taskCPUs), scalar("mem", taskMemMB), scalar("disk", taskDiskMB)},
		}},
	}
}

// auroraLauncher is aurora with the packaged launcher as the executor's path.
func (s *scheduler) auroraLauncher(taskID string, payload []byte) plan {
	s.t.Helper()
	script := strings.ReplaceAll(testenv.Read(s.t, harness.Source(s.t, "packaging/thermos_launcher")), "/usr/bin/dewar", s.Binary)
	p := s.aurora(taskID, payload, "")
	p.executor.Command.Value = new("${MESOS_SANDBOX=.}/thermos_launcher --log_to_stderr=google:INFO")
	p.executor.Command.URIs = []mesos.CommandInfo_URI{s.fetched("thermos_launcher", script)}
	return p
}

func TestAuroraLauncherSparesTheDisk(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, duAgent(t))
	// The agent runs du twice a second.
	const task = `{"name": "small", "processes": [{"name": "main", "cmdline": "sleep 5"}]}`

	copied := s.launch(s.aurora("copied", []byte(task), "").reserve("disk", 8))
	wantReason(t, copied.awaitEnd(), mesos.SOURCE_AGENT, mesos.REASON_CONTAINER_LIMITATION_DISK)

	s.launch(s.auroraLauncher("launched", []byte(task)).reserve("disk", 8)).finishes()
}

// Aurora's own code made these payloads, and Thermos's said what they mean.
func TestAuroraPayloads(t *testing.T) {
	t.Parallel()
	payloads, err := filepath.Glob(harness.Source(t, "internal/taskfile/aurora/testdata/*/payload.bin"))
	if len(payloads) == 0 {
		t.Fatalf("no payloads (%v)", err)
	}
	for _, payload := range payloads {
		dir := filepath.Dir(payload)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			var want struct {
				Assigned struct {
					TaskID string `json:"task_id"`
				}
				Config struct{ Container struct{ Image any } } `json:"executor_config"`
				Trace  []string
			}
			testenv.Must(t, json.Unmarshal([]byte(testenv.Read(t, dir, "expected.json")), &want))
			s := newScheduler(t, isolatedAgent(t))
			p := s.aurora(want.Assigned.TaskID, []byte(testenv.Read(t, payload)), "--log_to_stderr=google:INFO")
			if want.Config.Container.Image != nil {
				p.executor.Container = &mesos.ContainerInfo{
					Type: mesos.ContainerInfo_MESOS.Enum(), Mesos: &mesos.ContainerInfo_MesosInfo{},
					Volumes: []mesos.Volume{{ContainerPath: "taskfs", Mode: mesos.RO.Enum(), Image: newImage(t)}},
				}
			}
			task := s.launch(p)
			// A job with a health check may end before it is healthy, and so never be running.
			if last := task.awaitEnd(); last.GetState() != mesos.TASK_FINISHED {
				t.Fatalf("got %s", task.states())
			}
			task.wantLines("trace", want.Trace...)
			if user := task.State().Header.User; user != "www-data" {
				t.Errorf("it ran as %q", user)
			}
		})
	}
}
