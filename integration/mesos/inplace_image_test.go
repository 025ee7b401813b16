//go:build mesos && linux

package mesos

import (
	"context"
	"path/filepath"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	mesosagent "github.com/mesos/mesos-go/api/v1/lib/agent"

	"github.com/dewar/dewar/internal/mesos/transport"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// withoutProgram leaves it to the image to name one.
func withoutProgram(arguments ...string) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) {
		info.Command.Shell, info.Command.Value, info.Command.Arguments = new(false), nil, arguments
	}
}

func TestInPlaceImages(t *testing.T) {
	t.Parallel()
	show := []string{"sh", "-c", `echo ">$0 $* $PORT0"`}
	entrypoint := sharedImage(imageConfig{Entrypoint: append(show, "entrypoint"), Cmd: []string{"from", "cmd"}})
	isolatedPair(t).compareAll(t, inImages, map[string]comparison{
		"ENTRYPOINT and CMD":       {image: entrypoint, change: withoutProgram(), states: finished, shows: `^>entrypoint from cmd 31000\n$`},
		"ENTRYPOINT and arguments": {image: entrypoint, change: withoutProgram("from", "task"), states: finished, shows: `^>entrypoint from task 31000\n$`},
		"ENTRYPOINT and a shell":   {image: entrypoint, line: `echo '>shell'`, states: finished, shows: `^>shell\n$`},
		"CMD": {image: sharedImage(imageConfig{Cmd: append(show, "cmd", "alone")}), change: withoutProgram(),
			states: finished, shows: `^>cmd alone 31000\n$`},
		"WORKDIR and ENV": {image: furnishedImage, line: `echo ">$(pwd -P)"; cd $MESOS_SANDBOX; ` + shellEnvironment,
			states: finished, shows: `FROM_IMAGE=1\x00.*ODD=a \$b.*>/etc\n$`},
		"a WORKDIR that is missing": {image: sharedImage(imageConfig{WorkingDir: "/new/dir"}), line: `stat -c ">$PWD %u %a" .`,
			states: finished, shows: `^>/new/dir 0 755\n$`},
		"mounts": {line: `{ cat /etc/image-name; ls / /dev; while read -r _ _ _ _ at how _; do echo $at $how; done </proc/self/mountinfo | sort; } >trace`,
			states: finished, shows: `^test-image\n(?s:.*)\n` + sandboxInImage + ` rw(?s:.*)\n/sys/fs/cgroup`},
		"cgroups": {line: `cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes memory.max >$MESOS_SANDBOX/trace; grep -qx $$ memory/cgroup.procs cgroup.procs`,
			states: finished, shows: `^167772160\n$`},
	})
}

// execIn runs a line in the task's container, as "mesos task exec" does, and waits for its end.
func (k *task) execIn(line string) {
	k.t.Helper()
	sandbox, err := filepath.EvalSymlinks(k.Path)
	testenv.Must(k.t, err)
	call := mesosagent.Call{
		Type: mesosagent.Call_LAUNCH_NESTED_CONTAINER_SESSION,
		LaunchNestedContainerSession: &mesosagent.Call_LaunchNestedContainerSession{
			ContainerID: mesos.ContainerID{Value: "exec", Parent: &mesos.ContainerID{Value: filepath.Base(sandbox)}},
			Command:     shell(line),
		},
	}
	a := k.s.agent
	output, err := a.client.Fetch(context.Background(), transport.Request{Address: a.address, Path: "/api/v1", Call: &call})
	testenv.Must(k.t, err)
	k.t.Logf("the nested container's output is %q", output)
}

func TestInPlaceNestedContainer(t *testing.T) {
	t.Parallel()
	look := func(k *task) {
		k.awaitNote("up")
		k.execIn(`{ cat /etc/image-name; id -u; pwd -P; echo $PORT0; } >>$MESOS_SANDBOX/trace`)
		k.Touch("../done")
	}
	const line = "cd $MESOS_SANDBOX; " + upUntilDone
	p := isolatedPair(t)
	p.compareAll(t, inImages, map[string]comparison{
		"exec": {image: furnishedImage, line: line, steer: look, states: finished, shows: `^up\ntest-image\n\d+\n/etc\n31000\n$`},
	})
	p.compareAll(t, onHost, map[string]comparison{
		"exec": {line: line, steer: look, states: finished, shows: `^up\n{uid}\nSANDBOX\n31000\n$`},
	})
}
