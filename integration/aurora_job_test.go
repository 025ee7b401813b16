package integration

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"os/user"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/proto/aurora"
)

// jsonObject is a part of a job's configuration.
type jsonObject = map[string]any

// auroraJob is a made-up job of one process: instance 3 of ROLE/prod/hello.
type auroraJob struct {
	cmdline string
	// role defaults to jobRole.
	role string
	// config holds more fields of the job, such as "announce".
	config    jsonObject
	ports     map[string]int32
	container *aurora.Container
}

// jobRole is a user whom the executor can become, and who is not root.
func jobRole(t *testing.T) string {
	t.Helper()
	if os.Geteuid() == 0 {
		return "nobody"
	}
	self, err := user.Current()
	noError(t, err)
	return self.Username
}

func (j auroraJob) payload(t *testing.T) []byte {
	t.Helper()
	role := cmp.Or(j.role, jobRole(t))
	config := jsonObject{"name": "hello", "role": role, "environment": "prod", "cluster": "example", "task": jsonObject{
		"processes": []jsonObject{{"name": "main", "cmdline": j.cmdline}},
		"resources": jsonObject{"cpu": 1, "ram": 256 << 20, "disk": 256 << 20},
	}}
	maps.Copy(config, j.config)
	data, err := json.Marshal(config)
	noError(t, err)
	payload, err := thrift.NewTSerializer().Write(t.Context(), &aurora.AssignedTask{
		TaskId: "the-task", SlaveHost: "agent.example.com", InstanceId: 3, AssignedPorts: j.ports,
		Task: &aurora.TaskConfig{
			Job:            &aurora.JobKey{Role: role, Environment: "prod", Name: "hello"},
			ExecutorConfig: &aurora.ExecutorConfig{Name: "AuroraExecutor", Data: string(data)},
			Container:      j.container,
		},
	})
	noError(t, err)
	return payload
}

// placeWith adds the job's payload to spec.
func (j auroraJob) placeWith(t *testing.T, spec placement) *placed {
	t.Helper()
	spec.task = mesos.TaskInfo{Data: j.payload(t)}
	return place(t, spec)
}

func (j auroraJob) place(t *testing.T, flags string) *placed {
	t.Helper()
	return j.placeWith(t, placement{flags: flags})
}

// quickCheck is a health_check_config that checks often and, unless changed,
// forgives every failure.
func quickCheck(checker, changes jsonObject) jsonObject {
	check := jsonObject{"initial_interval_secs": 3600, "interval_secs": 0.02, "timeout_secs": 60, "health_checker": checker}
	maps.Copy(check, changes)
	return jsonObject{"health_check_config": check}
}

func shellCheck(line string) jsonObject {
	return jsonObject{"shell": jsonObject{"shell_command": line}}
}
