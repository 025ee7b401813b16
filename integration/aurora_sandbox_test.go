package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/aurora"
	"github.com/dewar/dewar/runner"
)

// reportingJob runs cmdline, and stays until its health check has run check.
// The check's output becomes the task's "checked" file, by way of dir.
func reportingJob(cmdline, check, dir string) auroraJob {
	return auroraJob{
		cmdline: cmdline + "; " + untilDone,
		config:  quickCheck(shellCheck(fmt.Sprintf("{ %s; } >%s/checked", check, dir)), jsonObject{"interval_secs": 3600}),
	}
}

func (p *placed) finishOnceHealthy() {
	p.t.Helper()
	p.awaitStates("STARTING RUNNING")
	p.Files.Touch("done")
	p.finishes()
}

func TestAuroraUsers(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	for flags, want := range map[string]struct{ task, check string }{
		"":                                    {"nobody nobody nobody nobody", "nobody"},
		"--nosetuid-health-checks":            {"nobody nobody nobody nobody", "root"},
		"--execute-as-user daemon":            {"daemon daemon daemon daemon", "daemon"},
		"--nosetuid":                          {"root root root root", "nobody"},
		"--nosetuid --nosetuid-health-checks": {"root root root root", "root"},
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			out := harness.New(t).Dir
			noError(t, os.Chmod(out, 0o777))
			p := reportingJob(`echo $(id -un) $USER $(stat -c %U . .logs/main/0/stdout) >trace`, "id -un", out).place(t, flags)
			p.finishOnceHealthy()
			p.wantLines("trace", want.task)
			if got, err := os.ReadFile(out + "/checked"); string(got) != want.check+"\n" {
				t.Errorf("the check ran as %q (%v)", got, err)
			}
		})
	}
}

func TestAuroraUnknownRole(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	job := auroraJob{cmdline: "true", role: "no-such-role"}
	job.place(t, "").ends("STARTING FAILED", "Failed to initialize sandbox: Could not create sandbox because user does not exist: no-such-role")
	job.place(t, "--nosetuid").finishes()
}

func TestAuroraPreserveEnv(t *testing.T) {
	t.Parallel()
	job := auroraJob{cmdline: `echo ${EXTRA-unset} ${MESOS_EXECUTOR_AUTHENTICATION_TOKEN-unset} >trace; [ "$HOME" = "$PWD" ]`}
	for flags, want := range map[string]string{"": "unset unset", "--preserve_env": "kept unset"} {
		p := job.placeWith(t, placement{flags: flags, env: []string{"EXTRA=kept"}})
		p.finishes()
		p.wantLines("trace", want)
	}
}

// Docker itself is not involved: the executor only gets the two paths that it
// would have in a container, of which the host's does not exist.
func TestAuroraDocker(t *testing.T) {
	t.Parallel()
	onHost := t.TempDir() + "/slaves/runs/one"
	p := auroraJob{
		role: "not-in-the-container", cmdline: `{ id -u; echo $HOME; stat -c %a "$MESOS_SANDBOX"; } >~/trace`,
		container: &aurora.Container{Docker: &aurora.DockerContainer{Image: "example/toolbox"}},
	}.placeWith(t, placement{script: `MESOS_DIRECTORY='` + onHost + `' exec "$DEWAR" executor`})
	p.finishes()
	p.wantLines("trace", fmt.Sprint(os.Geteuid()), onHost+"/sandbox", "755")
}

func TestAuroraDockerWithExecuteAsUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	job := auroraJob{
		role: "not-in-the-container", cmdline: "id -un >trace",
		container: &aurora.Container{Docker: &aurora.DockerContainer{Image: "example/toolbox"}},
	}
	p := job.placeWith(t, placement{flags: "--execute-as-user nobody"})
	p.finishes()
	p.wantLines("trace", "nobody")
	job.placeWith(t, placement{flags: "--execute-as-user absent"}).ends("STARTING FAILED", "image must have the user")
}

// inImage gives a job a root file system, as Aurora and the agent would.
func inImage(t *testing.T, job *auroraJob, spec *placement) {
	t.Helper()
	testenv.Root(t)
	root := harness.New(t).Dir + "/image"
	testenv.RootFS(t, root, "id", "sleep")
	job.container = &aurora.Container{Mesos: &aurora.MesosContainer{Image: &aurora.Image{Docker: &aurora.DockerImage{Name: "toolbox", Tag: "1"}}}}
	spec.prepare = func(sandbox string) error { return os.Rename(root, sandbox+"/taskfs") }
	spec.env = append(spec.env, "PATH=/usr/bin:/bin")
	spec.container = &mesos.ContainerInfo{Type: mesos.ContainerInfo_MESOS.Enum(), Volumes: []mesos.Volume{{
		ContainerPath: "taskfs", Mode: mesos.RO.Enum(),
		Image: &mesos.Image{Type: mesos.Image_DOCKER.Enum(), Docker: &mesos.Image_Docker{Name: "toolbox:1"}},
	}}}
}

func TestAuroraImage(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "unshare")
	data, scratch := harness.New(t).Dir, harness.New(t).Dir
	for _, dir := range []string{data, scratch} {
		noError(t, os.Chmod(dir, 0o777))
	}
	noError(t, os.WriteFile(data+"/file", []byte("from the volume"), 0o644))
	const where = `echo $(id -un) $PWD $(</etc/image-name)`
	job := reportingJob(fmt.Sprintf(`{ %s $HOME; echo $(<%s/file); [ -w %[2]s ] || echo read-only; [ -e /usr/bin/env ] || echo no host; } >trace;`+
		` echo written >/tmp/file && echo $(</tmp/file) >%s/file`, where, data, scratch), where, ".")
	// Like the agent, the script makes the read-only mounts in the executor's namespace.
	spec := placement{script: fmt.Sprintf(`exec unshare -m sh -ec 'for dir in taskfs %s; do mount --bind -o ro $dir $dir; done;`+
		` exec "$DEWAR" executor --sandbox-mount-point /work/here'`, data)}
	inImage(t, &job, &spec)
	spec.container.Volumes = append(spec.container.Volumes,
		mesos.Volume{ContainerPath: data, HostPath: &data, Mode: mesos.RO.Enum()},
		mesos.Volume{ContainerPath: scratch, HostPath: &scratch, Mode: mesos.RW.Enum()})

	p := job.placeWith(t, spec)
	p.awaitStates("STARTING RUNNING")
	if mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID)); err != nil || strings.Contains(string(mounts), "/work/here") {
		t.Errorf("the task's mounts show outside it (%v):\n%s", err, mounts)
	}
	p.finishOnceHealthy()
	p.wantLines("trace", "nobody /work/here test-image /work/here", "from the volume", "read-only", "no host")
	p.wantLines("checked", "nobody /work/here test-image")
	if got, err := os.ReadFile(filepath.Join(scratch, "file")); string(got) != "written\n" {
		t.Errorf("the writable volume has %q (%v)", got, err)
	}
}

func TestAuroraImageUser(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flags, passwd, states, message, trace string }{
		{"", "", "STARTING RUNNING FINISHED", "", "nobody"},
		{"--no-create-user", "", "STARTING RUNNING FINISHED", "", "nameless"},
		{"", "nobody:x:99:99::/:/bin/sh\n", "STARTING FAILED", "Failed to initialize sandbox: User group result uid=99(nobody)", ""},
	} {
		job, spec := auroraJob{cmdline: `name=$(id -un) || name=nameless; echo $name >trace; [ $UID != 0 ]`}, placement{flags: c.flags}
		inImage(t, &job, &spec)
		move := spec.prepare
		spec.prepare = func(sandbox string) error {
			if err := move(sandbox); err != nil {
				return err
			}
			return os.WriteFile(sandbox+"/taskfs/etc/passwd", []byte(c.passwd), 0o644)
		}
		p := job.placeWith(t, spec)
		p.ends(c.states, c.message)
		p.wantLines("trace", strings.Fields(c.trace)...)
	}
}

func TestAuroraImageOutlastsItsRunner(t *testing.T) {
	t.Parallel()
	job, spec := auroraJob{config: jsonObject{"task": jsonObject{
		"processes": []jsonObject{
			{"name": "main", "cmdline": "echo up >>trace; " + untilDone},
			{"name": "last", "cmdline": "echo $(</etc/image-name) $PWD >>trace", "final": true},
		},
	}}}, placement{}
	inImage(t, &job, &spec)
	p := job.placeWith(t, spec)
	p.awaitTrace("up")
	p.awaitStates("STARTING RUNNING")
	processes := p.Processes()
	i := slices.IndexFunc(processes, func(process agent.Process) bool { return strings.HasSuffix(process.Command, " "+runner.Arg) })
	if i < 0 {
		t.Fatalf("no runner among %v", processes)
	}
	noError(t, syscall.Kill(processes[i].PID, syscall.SIGKILL))
	p.Files.Touch("done")
	p.finishes()
	p.wantLines("trace", "up", "test-image /mnt/mesos/sandbox")
}
