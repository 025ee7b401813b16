//go:build mesos && linux

package mesos

import (
	"os"
	"regexp"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

func TestSubmitAnAuroraJob(t *testing.T) {
	t.Parallel()
	m, _ := ownCluster(t)
	machine := harness.New(t)
	jobs := machine.Write("jobs.json", `{"jobs": [
  {"name": "other", "task": {"processes": [{"name": "main", "cmdline": "false"}]}},
  {"role": "nobody", "environment": "test", "name": "web",
   "announce": {"portmap": {"web": "http"}},
   "health_check_config": {"initial_interval_secs": 600, "interval_secs": 0.1, "timeout_secs": 60,
     "health_checker": {"shell": {"shell_command": "test -e sandbox/up"}}},
   "task": {"resources": {"cpu": 0.25, "ram": 134217728, "disk": 16777216},
     "processes": [{"name": "main", "cmdline": "echo $(id -un) {{mesos.instance}} {{thermos.ports[web]}}; touch up; exec sleep 600"}]}}]}`)
	p := machine.Start("submit", "--master", m.address, "--user", "root", "--executor-path", machine.Binary, "--job", "web", "--instance", "3", jobs)
	p.Await("Task is healthy.")
	p.Signal(os.Interrupt)
	r := p.Wait().Expect(1, "reserving cpu 0.25, memory 128", "TASK_KILLED")
	port := regexp.MustCompile(`with ports http:(\d+)`).FindStringSubmatch(r.Stderr)
	if port == nil || r.Stdout != "nobody 3 "+port[1]+"\n" {
		t.Error(r)
	}
}
