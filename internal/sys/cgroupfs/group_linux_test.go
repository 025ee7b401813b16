package cgroupfs

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// These tests use made-up files, so that both versions run on any machine. The
// monitor and the embedded agent test on real groups.

func groupOf(t *testing.T, v2 bool, files map[string]string) Group {
	t.Helper()
	g := Group{Dir: t.TempDir(), V2: v2}.Child("cpu,memory")
	for name, text := range files {
		path := filepath.Join(g.Dir, name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return g
}

func TestLibraryUsesTheGroupsDirectory(t *testing.T) {
	for limitFile, g := range map[string]Group{
		"memory.limit_in_bytes": groupOf(t, false, map[string]string{
			"cgroup.procs": "7\n", "z/cgroup.procs": "8\n",
			"cpuacct.usage": "5000\n", "cpuacct.usage_percpu": "5000\n", "cpuacct.stat": "user 0\nsystem 0\n",
			"memory.stat": "rss 1\n", "memory.oom_control": "under_oom 0\noom_kill 2\n", "memory.limit_in_bytes": "",
		}),
		"memory.max": groupOf(t, true, map[string]string{
			"cgroup.procs": "7\n", "z/cgroup.procs": "8\n",
			"cpu.stat": "usage_usec 5\n", "memory.events": "oom 3\noom_kill 2\n", "memory.max": "",
		}),
	} {
		if pids, err := g.PIDs(); !slices.Equal(pids, []uint64{7, 8}) || err != nil || g.CPUTime() != 5*time.Microsecond || g.OOMKills() != 2 {
			t.Errorf("v2 %t: processes %v (%v), time %v, kills %d", g.V2, pids, err, g.CPUTime(), g.OOMKills())
		}
		testenv.Must(t, g.LimitMemory(4096))
		if got := testenv.Read(t, filepath.Join(g.Dir, limitFile)); got != "4096" {
			t.Errorf("%s has %q", limitFile, got)
		}
		missing := g.Child("missing")
		if _, err := missing.PIDs(); err == nil || missing.LimitMemory(1) == nil || missing.CPUTime() != 0 || missing.OOMKills() != 0 {
			t.Errorf("v2 %t: a missing group has figures, or gives no error", g.V2)
		}
	}
}

func TestDelegateLeavesAncestorsAlone(t *testing.T) {
	const control = "/cgroup.subtree_control"
	parent := groupOf(t, true, map[string]string{control: "", "a" + control: ""})
	parent.Child("a").Delegate("memory")
	if above, own := testenv.Read(t, parent.Dir+control), testenv.Read(t, parent.Dir+"/a"+control); above != "" || own != "+memory" {
		t.Errorf("the parent got %q, and the group %q", above, own)
	}
}
