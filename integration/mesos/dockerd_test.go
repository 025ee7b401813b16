//go:build mesos && linux

package mesos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// bridgeIP is the host's address on Docker's bridge, in the suite's network namespace.
const bridgeIP = "10.77.0.1"

// A docker is the suite's own daemon, with its own containerd, socket and data.
type docker struct {
	client, socket string
	env            []string
}

var sharedDocker = sync.OnceValues(func() (*docker, error) { return startDocker(os.Getenv("DOCKER_BIN")) })

// needDocker skips the test unless the suite was given a Docker.
func needDocker(t *testing.T) *docker {
	t.Helper()
	if os.Getenv("DOCKER_BIN") == "" {
		t.Skip("DOCKER_BIN names no Docker")
	}
	d, err := sharedDocker()
	testenv.Must(t, err)
	return d
}

// startDocker takes a prefix, a tree of unpacked packages, or a directory of the programs.
func startDocker(prefix string) (*docker, error) {
	var dirs []string
	for _, place := range []string{".", "bin", "sbin", "usr/bin", "usr/sbin"} {
		dirs = append(dirs, filepath.Join(prefix, place))
	}
	var missing error
	find := func(name string) string {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path
			}
		}
		missing = errors.Join(missing, fmt.Errorf("no %s in %s", name, strings.Join(dirs, ", ")))
		return ""
	}
	dir := filepath.Join(os.Getenv(scratchVariable), "docker")
	d := &docker{client: find("docker"), socket: dir + "/docker.sock"}
	d.env = []string{"PATH=" + strings.Join(dirs, ":") + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + dir}
	containerd := &daemon{name: "containerd", dir: dir + "/containerd", env: d.env, args: []string{
		find("containerd"), "--config=" + dir + "/containerd.toml", "--address=" + dir + "/containerd.sock",
		"--root=" + dir + "/containerd/root", "--state=" + dir + "/containerd/state",
	}}
	dockerd := &daemon{name: "dockerd", dir: dir, env: d.env, args: []string{
		find("dockerd"), "--config-file=" + dir + "/daemon.json", "--host=unix://" + d.socket, "--containerd=" + dir + "/containerd.sock",
		"--data-root=" + dir + "/data", "--exec-root=/run/docker", "--pidfile=" + dir + "/pid", "--exec-opt=native.cgroupdriver=cgroupfs",
		"--iptables=false", "--ip-masq=false", "--ip-forward=false", "--bip=" + bridgeIP + "/24",
	}}
	// Left to themselves they would write in /run, /opt/containerd and /etc/docker.
	const containerdConfig = "version = 2\n" + `disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]`
	err := errors.Join(missing, mount("tmpfs", "/run", 0, "mode=755"), os.Mkdir(dir, 0o755),
		os.WriteFile(dir+"/containerd.toml", []byte(containerdConfig), 0o644),
		os.WriteFile(dir+"/daemon.json", fmt.Appendf(nil, `{"deprecated-key-path": %q}`, dir+"/key.json"), 0o644))
	if err != nil {
		return nil, err
	}
	err = containerd.start(func() error {
		_, err := os.Stat(dir + "/containerd.sock")
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, dockerd.start(func() error { return d.command("info").Run() })
}

func (d *docker) command(args ...string) *exec.Cmd {
	cmd := exec.Command(d.client, append([]string{"--host=unix://" + d.socket}, args...)...)
	cmd.Env = d.env
	return cmd
}

func (d *docker) run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := d.command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// agentFlags make an agent use this daemon, at an address that its bridge can reach.
func (d *docker) agentFlags(more ...string) []string {
	return append([]string{
		"--containerizers=docker", "--docker=" + d.client, "--docker_socket=" + d.socket, "--ip=" + bridgeIP, reregistration,
		// Agents share the daemon, and each would take the others' containers for orphans.
		"--docker_kill_orphans=false",
	}, more...)
}

// sharedDockerAgent is for tests that neither stop it nor need other flags.
var sharedDockerAgent = sync.OnceValue(func() func(*testing.T) *agent {
	d, _ := sharedDocker() // dockerAgent has checked
	return sharedAgent(d.agentFlags()...)
})

func dockerAgent(t *testing.T) *agent {
	t.Helper()
	needDocker(t)
	return sharedDockerAgent()(t)
}

// newImage imports an image with bash as sh, a few of this machine's programs and
// the user "app", whose uid is that of nobody here. Changes are lines of a Dockerfile.
func (d *docker) newImage(t *testing.T, changes ...string) string {
	t.Helper()
	root, file := t.TempDir(), filepath.Join(t.TempDir(), "image.tar")
	testenv.RootFS(t, root, "cat", "chmod", "head", "id", "sleep")
	testenv.Must(t, os.WriteFile(root+"/etc/passwd", []byte("root:x:0:0::/:/bin/sh\napp:x:65534:65534::/:/bin/sh\n"), 0o644))
	archive(t, root, file)
	name, args := fmt.Sprint("image", images.Add(1)), []string{"import"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	d.run(t, append(args, file, name)...)
	return name
}

const (
	hostNetwork   = mesos.ContainerInfo_DockerInfo_HOST
	bridgeNetwork = mesos.ContainerInfo_DockerInfo_BRIDGE
)

// inDocker runs the plan's executor in a container, where Dewar has the path that it has here.
func (s *scheduler) inDocker(p plan, image string, network mesos.ContainerInfo_DockerInfo_Network) plan {
	p.executor.Container = &mesos.ContainerInfo{
		Type: mesos.ContainerInfo_DOCKER.Enum(), Docker: &mesos.ContainerInfo_DockerInfo{Image: image, Network: &network},
		Volumes: []mesos.Volume{readOnly(s.Binary, s.Binary)},
	}
	if command := p.executor.Command; !command.GetShell() {
		command.Arguments = command.Arguments[1:] // Docker takes no argv[0]
	}
	return p
}

// container returns Docker's name for the container of a task that has started.
func (k *task) container() string {
	return "mesos-" + k.updates()[0].ContainerStatus.ContainerID.Value
}
