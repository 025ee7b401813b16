package cgroupfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// locate reads made-up files, since one machine cannot have every layout.
func locate(t *testing.T, membership, mounts string) (map[string]Group, error) {
	t.Helper()
	proc := t.TempDir()
	testenv.Must(t, os.Mkdir(proc+"/self", 0o755))
	testenv.Must(t, os.WriteFile(proc+"/self/cgroup", []byte(membership), 0o644))
	testenv.Must(t, os.WriteFile(proc+"/self/mountinfo", []byte(mounts), 0o644))
	return Locate(proc)
}

func TestLocate(t *testing.T) {
	for name, c := range map[string]struct{ membership, mounts, want string }{
		"co-mounted":       {"3:cpu,cpuacct:/mesos/a", "1 0 0:1 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct", "/cg/cpu,cpuacct/mesos/a"},
		"subtree":          {"3:cpuacct:/docker/a", "1 0 0:1 /docker/a /cg rw shared:1 - cgroup cgroup rw,cpuacct", "/cg"},
		"sibling's mount":  {"3:cpuacct:/docker/ab", "1 0 0:1 /docker/a /cg rw - cgroup cgroup rw,cpuacct", ""},
		"cgroup namespace": {"3:cpuacct:/", "1 0 0:1 / /cg rw - cgroup cgroup rw,cpuacct", "/cg"},
		"host's mount":     {"3:cpuacct:/", "1 0 0:1 /../.. /cg rw - cgroup cgroup rw,cpuacct", ""},
		"moved outside":    {"3:cpuacct:/../b", "1 0 0:1 / /cg rw - cgroup cgroup rw,cpuacct", ""},
		"blank in a path":  {"3:cpuacct:/a:b c", `1 0 0:1 / /c\040g rw - cgroup cgroup rw,cpuacct`, "/c g/a:b c"},
		"mounted over":     {"3:cpuacct:/a/b", "1 0 0:1 / /cg rw - cgroup cgroup rw,cpuacct\n2 1 0:1 /a /cg rw - cgroup cgroup rw,cpuacct", "/cg/b"},
		"not mounted":      {"3:cpuacct:/a", "1 0 0:1 / /cg rw - cgroup cgroup rw,cpu", ""},
	} {
		groups, err := locate(t, c.membership, c.mounts)
		if got := groups["cpuacct"].Dir; got != c.want || err != nil {
			t.Errorf("%s: %q, want %q (%v)", name, got, c.want, err)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("0::/c/leaf", "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw")
	f.Add("3:cpu,cpuacct:/a/../b", `1 0 0:1 /a /c\040g rw shared:1 - cgroup cgroup rw,cpu,cpuacct`)
	f.Fuzz(func(t *testing.T, membership, mounts string) {
		groups, _ := locate(t, membership, mounts)
		for _, at := range groups {
			if below, err := filepath.Rel(at.Mount, at.Dir); err != nil || !filepath.IsLocal(below) {
				t.Errorf("%q is outside its mount, %q", at.Dir, at.Mount)
			}
		}
	})
}
