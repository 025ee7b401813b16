//go:build mesos && linux

package mesos

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// imageDir is every agent's registry: a directory of what "docker save" writes.
func imageDir() string { return filepath.Join(os.Getenv(scratchVariable), "images") }

// sandboxInImage is where an image has the sandbox.
const sandboxInImage = "/mnt/mesos/sandbox"

var images atomic.Int32

// imageConfig is what a Dockerfile says, under the names that a manifest gives it.
type imageConfig struct {
	WorkingDir           string
	Env, Entrypoint, Cmd []string
}

// newImage publishes an image with that environment.
func newImage(t testing.TB, env ...string) *mesos.Image {
	t.Helper()
	return imageConfig{Env: env}.publish(t)
}

// sharedImage publishes an image when a test first needs it.
func sharedImage(config imageConfig) func(testing.TB) *mesos.Image {
	var mu sync.Mutex
	var image *mesos.Image
	return func(t testing.TB) *mesos.Image {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if image == nil {
			image = config.publish(t)
		}
		return image
	}
}

var (
	bareImage      = sharedImage(imageConfig{})
	furnishedImage = sharedImage(imageConfig{WorkingDir: "/etc", Env: []string{"FROM_IMAGE=1", "ODD=overridden"}})
)

// publish makes an image that holds bash and a few of this machine's programs. Its
// /etc/image-name is "test-image".
func (c imageConfig) publish(t testing.TB) *mesos.Image {
	t.Helper()
	c.Env = append([]string{"PATH=/bin"}, c.Env...)
	name := fmt.Sprint("image", images.Add(1))
	layer := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	root, saved := t.TempDir(), t.TempDir()
	testenv.RootFS(t, root, "cat", "env", "grep", "id", "ls", "setsid", "sleep", "sort", "stat")
	testenv.Must(t, os.Mkdir(filepath.Join(saved, layer), 0o755))
	type object = map[string]any
	for file, content := range map[string]object{
		"repositories":  {name: object{"latest": layer}},
		layer + "/json": {"id": layer, "config": c},
	} {
		text, err := json.Marshal(content)
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(filepath.Join(saved, file), text, 0o644))
	}
	archive(t, root, filepath.Join(saved, layer, "layer.tar"))
	archive(t, saved, filepath.Join(imageDir(), name+".tar"))
	return &mesos.Image{Type: mesos.Image_DOCKER.Enum(), Docker: &mesos.Image_Docker{Name: name}}
}

func archive(t testing.TB, dir, file string) {
	t.Helper()
	if output, err := exec.Command("tar", "-C", dir, "-cf", file, ".").CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}
}

// inImage runs the plan's executor in an image, with Dewar as a volume.
func (s *scheduler) inImage(p plan, image *mesos.Image) plan {
	const inside = "/opt/dewar"
	p.executor.Command.Value = new(inside)
	p.executor.Container = &mesos.ContainerInfo{
		Type: mesos.ContainerInfo_MESOS.Enum(), Mesos: &mesos.ContainerInfo_MesosInfo{Image: image},
		Volumes: []mesos.Volume{readOnly(s.Binary, inside)},
	}
	return p
}

func readOnly(onHost, inside string) mesos.Volume {
	return mesos.Volume{HostPath: &onHost, ContainerPath: inside, Mode: mesos.RO.Enum()}
}

func TestExecutorInAnImage(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.inImage(s.command(`echo $(</etc/image-name) $PWD >trace`), newImage(t)))
	task.finishes()
	task.wantLines("trace", "test-image /mnt/mesos/sandbox/sandbox")
	if last := task.lastSample(); last.Source != cgroupSource() || last.GetMemRssBytes() == 0 {
		t.Errorf("the last sample is %v", last)
	}
}

// This is how gpu/nvidia tells an image where the driver is.
func TestLibraryPathOfAnImage(t *testing.T) {
	t.Parallel()
	const path = "/usr/local/nvidia/lib64"
	s, image := newScheduler(t, isolatedAgent(t), capable(mesos.FrameworkInfo_Capability_GPU_RESOURCES)), newImage(t, "LD_LIBRARY_PATH="+path)
	const line = "echo ${LD_LIBRARY_PATH-unset} >trace"
	with, without := s.launch(s.inImage(s.process(line), image).reserve("gpus", 1)), s.launch(s.inImage(s.process(line), image))
	with.finishes()
	with.wantLines("trace", path)
	without.finishes()
	without.wantLines("trace", "unset")
}
