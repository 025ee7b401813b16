package integration

import (
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// The variables are those that Mesos's gpu/nvidia isolator gives an executor in an image.
func TestATaskWithGPUsCanFindTheDriver(t *testing.T) {
	t.Parallel()
	const (
		path      = "/usr/bin:/bin:/usr/local/nvidia/bin"
		libraries = "/usr/local/cuda/compat:/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
		line      = `printf '%s\n' "$PATH" "${LD_LIBRARY_PATH-unset}" >trace`
	)
	gpu := []mesos.Resource{{Name: "gpus", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: 1}}}
	own := &mesos.Environment{Variables: []mesos.Environment_Variable{{Name: "LD_LIBRARY_PATH", Value: new("/own")}}}
	for name, c := range map[string]struct {
		task mesos.TaskInfo
		want string
	}{
		"a job":        {mesos.TaskInfo{Resources: gpu, Data: auroraJob{cmdline: line}.payload(t)}, libraries},
		"a command":    {mesos.TaskInfo{Resources: gpu, Command: &mesos.CommandInfo{Value: new(line)}}, libraries},
		"its own wins": {mesos.TaskInfo{Resources: gpu, Command: &mesos.CommandInfo{Value: new(line), Environment: own}}, "/own"},
		"without GPUs": {mesos.TaskInfo{Data: auroraJob{cmdline: line}.payload(t)}, "unset"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := place(t, placement{task: c.task, script: "PATH=" + path + " LD_LIBRARY_PATH=" + libraries + ` exec "$DEWAR" executor`})
			p.finishes()
			p.wantLines("trace", path, c.want)
		})
	}
}
