//go:build mesos && linux

package mesos

import (
	"os"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func withVolumes(volumes ...mesos.Volume) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) { containerOf(info).Volumes = volumes }
}

// withHostVolumes mounts a directory that has the file "note" twice, as "ro" and "rw".
func withHostVolumes(s *scheduler, p plan) plan {
	s.Write("volume/note", "from the host\n")
	dir := s.Dir + "/volume"
	testenv.Must(s.t, os.Chmod(dir, 0o777))
	withVolumes(readOnly(dir, "ro"), mesos.Volume{HostPath: &dir, ContainerPath: "rw", Mode: mesos.RW.Enum()})(&p.tasks[0])
	return p
}

func withPersistentVolume(shared bool) func(*scheduler, plan) plan {
	return func(s *scheduler, p plan) plan { return p.withVolume(s.id, shared) }
}

func sandboxVolume(path, inside string) mesos.Volume {
	return mesos.Volume{ContainerPath: inside, Mode: mesos.RW.Enum(), Source: &mesos.Volume_Source{
		Type:        mesos.Volume_Source_SANDBOX_PATH,
		SandboxPath: &mesos.Volume_Source_SandboxPath{Type: mesos.Volume_Source_SandboxPath_SELF, Path: path},
	}}
}

func TestInPlaceVolumes(t *testing.T) {
	t.Parallel()
	p := isolatedPair(t)
	p.compareAll(t, everywhere, map[string]comparison{
		"host": {line: `cat ro/note >trace; for dir in ro rw; do echo >$dir/new && echo wrote $dir >>trace; done`, replan: withHostVolumes,
			states: finished, shows: `^from the host\nwrote rw\n$`},
		"persistent": {line: `stat -c '%u %a' data >trace; echo kept >data/file`, replan: withPersistentVolume(false), states: finished, shows: `^0 \d+\n$`},
	})
	// The agent picks a volume's group, so its number is left out.
	const groups = `for group in $(id -G); do [ $group = $(stat -c %g data) ] && group=volume; echo $group; done >trace; echo kept >data/file`
	p.compareAll(t, []setting{asNobody, asNobodyInImage}, map[string]comparison{
		"supplementary group": {line: groups, replan: withPersistentVolume(true), states: finished, shows: `^\d+\nvolume\n$`},
	})
	// Without an image, the mount point must exist.
	point := harness.New(t).Dir
	p.compareAll(t, everywhere, map[string]comparison{
		"sandbox path": {line: `echo through >` + point + `/file; { cat kept/file; stat -c %u kept; } >trace`,
			change: withVolumes(sandboxVolume("kept", point)), states: finished, shows: `^through\n{uid}\n$`},
	})
	p.compareAll(t, inImages, map[string]comparison{
		"a host's file": {line: `grep -c ^nobody: /host/passwd >trace`, change: withVolumes(readOnly("/etc/passwd", "/host/passwd")),
			states: finished, shows: `^1\n$`},
	})
}

func secret(text string) *mesos.Secret {
	return &mesos.Secret{Type: mesos.Secret_VALUE, Value: &mesos.Secret_Value{Data: []byte(text)}}
}

func TestInPlaceSecrets(t *testing.T) {
	t.Parallel()
	isolatedPair(t).compareAll(t, everywhere, map[string]comparison{
		"variable": {argv: programEnvironment, change: func(info *mesos.TaskInfo) {
			env := info.Command.Environment
			env.Variables = append(env.Variables, mesos.Environment_Variable{
				Name: "PASSWORD", Type: mesos.Environment_Variable_SECRET.Enum(), Secret: secret("open \"sesame\"\n$1"),
			})
		}, states: finished, shows: `\x00PASSWORD=open "sesame"\n\$1\x00`},
		"file": {line: `{ cat key; stat -c ' %u %a' key; } >trace`, change: withVolumes(mesos.Volume{
			ContainerPath: "key", Mode: mesos.RO.Enum(), Source: &mesos.Volume_Source{Type: mesos.Volume_Source_SECRET, Secret: secret("sesame")},
		}), states: finished, shows: `^sesame \d+ \d+\n$`},
	})
}
