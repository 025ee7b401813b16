package integration

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

const recordedPayloads = "internal/taskfile/aurora/testdata"

// needRole ends a test that would run a recorded payload as a user who is missing.
func needRole(t *testing.T) {
	t.Helper()
	if _, err := user.Lookup("www-data"); err != nil && os.Geteuid() == 0 {
		testenv.Lacks(t, "needs the user www-data: %v", err)
	}
}

func TestRunGivesEachPayloadsCommandsAndTrace(t *testing.T) {
	t.Parallel()
	needRole(t)
	paths, _ := filepath.Glob(harness.Source(t, recordedPayloads, "*", "payload.bin"))
	if len(paths) == 0 {
		t.Fatal("no payloads")
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			type effect struct {
				Cmdlines map[string]string
				Trace    []string
			}
			var want effect
			if !readJSON(t, filepath.Join(dir, "expected.json"), &want) {
				t.Fatal("no expected.json")
			}
			m := harness.New(t)
			args := []string{"run", path}
			if harness.Race() {
				args = append(args, "--mem=1024") // the detector is charged to the task
			}
			if filepath.Base(dir) == "container-image" {
				testenv.Root(t)
				testenv.RootFS(t, filepath.Join(m.Dir, "image"))
				args = append(args, "--taskfs=image")
			}
			m.Dewar(args...).Expect(0, "TASK_FINISHED")

			sandbox := m.Sandbox()
			var bound task.Task
			readJSON(t, sandbox.File("../checkpoints/tasks/finished/"+sandbox.State().Header.TaskID), &bound)
			got := effect{map[string]string{}, sandbox.Lines("trace")}
			for _, p := range bound.Processes {
				got.Cmdlines[p.Name] = p.Cmdline
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-Thermos +Dewar):\n%s", diff)
			}
			verifyCheckpoint(t, sandbox)
		})
	}
}

func TestRunLeavesAnImageAsItWas(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	needRole(t)
	m := harness.New(t)
	image := filepath.Join(m.Dir, "the image")
	m.Write("seventeen-letters/file", "from the volume\n")
	testenv.RootFS(t, image, "cat")

	// The command and the volume's path change, and keep their lengths.
	payload, err := os.ReadFile(harness.Source(t, recordedPayloads, "container-image", "payload.bin"))
	if err != nil {
		t.Fatal(err)
	}
	m.Write("payload.bin", strings.NewReplacer(
		`echo \"container job ran\" >> trace`, `cat /etc/image-name /data/file     `,
		"/srv/example-data", "seventeen-letters").Replace(string(payload)))

	m.Dewar("run", "payload.bin").Expect(2, "example/toolbox", "--taskfs")
	m.Dewar("run", "--taskfs=missing", "payload.bin").Expect(2, "not a directory")
	if result := m.Dewar("run", "--mem=1024", "--taskfs", image, "payload.bin").Expect(0); result.Stdout != "test-image\nfrom the volume\n" {
		t.Errorf("the task did not see its image and volume in %v", result)
	}
	if users, _ := os.ReadFile(filepath.Join(image, "etc/passwd")); !strings.HasPrefix(string(users), "root:") || strings.Contains(string(users), "www-data") {
		t.Errorf("the image's users are now %q", users)
	}
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), m.Dir) {
		t.Errorf("a mount is left (%v):\n%s", err, mounts)
	}
}

func TestRunKeepsAPayloadsOwnIDAndUser(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	needRole(t)
	m := harness.New(t)
	payload := m.Copy(recordedPayloads, "hello", "payload.bin")
	m.Dewar("run", "--task-id=other", payload).Expect(2, "its own task id")
	m.Dewar("run", "--port=http:80", payload).Expect(2, "its own ports")

	closed := filepath.Join(m.Dir, "closed")
	if err := os.Mkdir(closed, 0o700); err != nil {
		t.Fatal(err)
	}
	m.Dewar("run", "--mesos-root=closed/root", payload).Expect(2, "www-data, who cannot enter "+closed+";", "--nosetuid")
	m.Dewar("run", "--mem=1024", "--mesos-root=closed/root", "--nosetuid", payload).Expect(0)

	m.Dewar("run", "--mem=1024", payload).Expect(0)
	if user := m.Sandbox().State().Header.User; user != "www-data" {
		t.Errorf("the task ran as %q", user)
	}
}
