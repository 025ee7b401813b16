package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// launchLimited runs a command in 32 MB, without swap.
func launchLimited(t *testing.T, command string) *Container {
	t.Helper()
	c := launch(t, start(t, Config{}), "until [ -e go ]; do sleep 0.01; done; "+command, func(l *Launch) { l.Tasks[0].Resources = mem(32) })
	dir := filepath.Dir(memoryLimitFile(t, c))
	// Each file is for one version of cgroups.
	_ = os.WriteFile(dir+"/memory.swappiness", []byte("0"), 0)
	_ = os.WriteFile(dir+"/memory.swap.max", []byte("0"), 0)
	testenv.Must(t, os.WriteFile(filepath.Join(c.Sandbox, "go"), nil, 0o644))
	return c
}

func TestRunningOutOfMemoryDestroysTheContainer(t *testing.T) {
	const hog = "dd if=/dev/zero of=/dev/null bs=256M count=1"
	for name, command := range map[string]string{
		"the executor":              "exec " + hog,
		"a child":                   "sleep 1000 & " + hog + "; " + idle,
		"a child, and then an exit": hog + "; exit 0",
	} {
		t.Run(name, func(t *testing.T) {
			c := launchLimited(t, command)
			if exit := wait(t, c); name == "a child" && exit.Status.Signal() != syscall.SIGKILL {
				t.Errorf("the executor %v", exit)
			}
			wantEnd(t, c, mesos.TASK_FAILED, mesos.REASON_CONTAINER_LIMITATION_MEMORY)
			wantNoCgroup(t, c)
			last := c.Statuses()[0]
			if limit := memMB(last.GetLimitation().GetResources()); limit < 32 || limit > 33 || !strings.HasPrefix(last.GetMessage(), "Memory limit exceeded: ") {
				t.Errorf("the update is %v", &last)
			}
		})
	}
}

func TestCacheAtTheLimitDestroysNothing(t *testing.T) {
	var fs syscall.Statfs_t
	const tmpfs = 0x01021994
	if testenv.Must(t, syscall.Statfs(t.TempDir(), &fs)); fs.Type == tmpfs {
		testenv.Lacks(t, "needs a temporary directory on a disk")
	}
	c := launchLimited(t, "for i in 1 2 3 4 5 6; do dd if=/dev/zero of=$i bs=1M count=8 conv=fsync || exit; done")
	output(t, c)
	wantEnd(t, c, mesos.TASK_FAILED, mesos.REASON_EXECUTOR_TERMINATED)
}

// The forms are those of oomWaited and oomed in Mesos's two memory isolators.
func TestMemoryLimitation(t *testing.T) {
	for _, test := range []struct {
		v2        bool
		files     map[string]string
		message   string
		megabytes float64
	}{
		{
			false, map[string]string{"memory.limit_in_bytes": "100663296\n", "memory.max_usage_in_bytes": "100667392\n", "memory.stat": "rss 1\n"},
			"Memory limit exceeded: Requested: 96MB Maximum Used: 98308KB\n\nMEMORY STATISTICS: \nrss 1\n\n", 96.004,
		},
		{
			true, map[string]string{"memory.max": "1073741824\n", "memory.stat": "anon 1048576\nfile 0\nkernel 1025\nkernel_stack 7\n"},
			"Memory limit exceeded: \nMEMORY STATISTICS post-OOM: \nanon: 1MB\nfile: 0B\nkernel: 1025B\n", 1024,
		},
	} {
		limit := memoryLimit{group: cgroupfs.Group{Dir: t.TempDir(), V2: test.v2}}
		for name, content := range test.files {
			testenv.Must(t, os.WriteFile(filepath.Join(limit.group.Dir, name), []byte(content), 0o644))
		}
		if got := limit.exceeded(); got.message != test.message || memMB(got.limitation.Resources) != test.megabytes {
			t.Errorf("got %q and %v, want %q and %v", got.message, got.limitation, test.message, test.megabytes)
		}
	}
}
