package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func wantNoCgroup(t *testing.T, c *Container) {
	t.Helper()
	for _, dir := range c.Cgroups {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is still there (%v)", dir, err)
		}
	}
}

func needCgroup(t testing.TB, c *Container) {
	t.Helper()
	if len(c.Cgroups) == 0 {
		testenv.Lacks(t, "needs to make a cgroup")
	}
}

func mem(megabytes float64) []mesos.Resource {
	return []mesos.Resource{{Name: "mem", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: megabytes}}}
}

// memoryLimitFile ends the test if the container has no memory controller.
func memoryLimitFile(t *testing.T, c *Container) string {
	t.Helper()
	for _, dir := range c.Cgroups {
		for _, name := range []string{"memory.limit_in_bytes", "memory.max"} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
	}
	testenv.Lacks(t, "needs to make a cgroup with the memory controller")
	return ""
}

func TestExecutorIsBornInItsCgroup(t *testing.T) {
	testenv.Linux(t)
	c := launch(t, start(t, Config{}), "cat /proc/self/cgroup")
	needCgroup(t, c)
	if got := output(t, c); strings.Count(got, "/"+c.ID) != len(c.Cgroups) {
		t.Errorf("the executor was in\n%s, not in %q", got, c.Cgroups)
	}
	wantNoCgroup(t, c)

	c = launch(t, start(t, Config{NoCgroups: true}), "cat /proc/self/cgroup")
	if got := output(t, c); got != testenv.Read(t, "/proc/self/cgroup") || len(c.Cgroups) > 0 {
		t.Errorf("without cgroups the executor was in\n%s", got)
	}
}

func TestUnifiedHierarchyHasALeaf(t *testing.T) {
	testenv.Linux(t)
	a := start(t, Config{})
	// On a hybrid machine the agent would choose v1.
	groups, err := cgroupfs.Locate("/proc")
	testenv.Must(t, err)
	maps.DeleteFunc(groups, func(_ string, group cgroupfs.Group) bool { return !group.V2 })
	a.cgroup = chooseCgroup(groups)
	c := launch(t, a, "sleep 1000 & cat /proc/self/cgroup")
	needCgroup(t, c)
	if got := output(t, c); !strings.Contains(got, "/"+c.ID+"/leaf\n") || len(c.Wait().Leftovers) != 1 {
		t.Errorf("the executor was in\n%s and left %v", got, c.Wait().Leftovers)
	}
	wantNoCgroup(t, c)
}

func TestAgentThatMayNotMakeACgroup(t *testing.T) {
	testenv.Linux(t)
	// The first cannot be made, and the second cannot be entered.
	for _, dir := range []string{filepath.Join(t.TempDir(), "missing"), t.TempDir()} {
		a := start(t, Config{})
		a.cgroup = cgroup{{Dir: dir}}
		c := launch(t, a, "echo ran")
		if entries, _ := os.ReadDir(dir); output(t, c) != "ran\n" || len(c.Cgroups) > 0 || len(entries) > 0 {
			t.Errorf("the container has %q, and %v is left", c.Cgroups, entries)
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	a := start(t, Config{})
	c := launch(t, a, idle, func(l *Launch) { l.Executor.Resources = mem(32) })
	file := memoryLimitFile(t, c)
	if got := testenv.Read(t, file); got != "max\n" && len(got) < 18 {
		t.Errorf("a task without a reservation is limited to %s", got)
	}
	more := taskInfo("more")
	more.Resources = mem(100)
	testenv.Must(t, c.Launch(false, more))
	if got := testenv.Read(t, file); got != fmt.Sprintln(132<<20) {
		t.Errorf("the limit is %s", got)
	}
	c = launch(t, a, idle, named("small"), func(l *Launch) { l.Tasks[0].Resources = mem(1) })
	if got := testenv.Read(t, memoryLimitFile(t, c)); got != fmt.Sprintln(32<<20) {
		t.Errorf("the smallest limit is %s", got)
	}
}

func TestLeftovers(t *testing.T) {
	testenv.Program(t, "setsid")
	// One keeps only the session, and the other only the environment.
	const command = `env -i /bin/sh -c ': >a; exec /bin/sleep 1000' & setsid sh -c ': >b; exec sleep 1000' &
		until [ -e a -a -e b ] && grep -q ^sleep /proc/$!/cmdline; do sleep 0.01; done`
	for _, cfg := range []Config{{}, {NoCgroups: true}, {KeepLeftovers: true}, {KeepLeftovers: true, NoCgroups: true}} {
		c := launch(t, start(t, cfg), command)
		left := wait(t, c).Leftovers
		if len(left) != 2 || !strings.Contains(left[0].Command+left[1].Command, "sleep 1000") {
			t.Fatalf("%+v: the leftovers are %v", cfg, left)
		}
		if cfg.KeepLeftovers {
			if alive := c.Processes(); len(alive) != 2 {
				t.Errorf("%+v: only %v were kept", cfg, alive)
			}
			testenv.Must(t, c.Destroy())
		}
		for _, process := range left {
			testenv.Until(t, "a leftover to die", func() bool {
				stat, exists := proctree.Inspect(process.PID)
				return !exists || stat.State == 'Z'
			})
		}
		wantNoCgroup(t, c)
	}
}

// These mount tables are made up.
const (
	hybridMounts = "33 25 0:28 / /sys/fs/cgroup/unified rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n" +
		"34 25 0:29 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
		"35 25 0:30 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
		"36 25 0:31 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
	unifiedMounts = "33 25 0:28 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
)

func locate(t *testing.T, membership, mounts string) (map[string]cgroupfs.Group, error) {
	t.Helper()
	testenv.Linux(t)
	proc := t.TempDir()
	testenv.Must(t, os.Mkdir(proc+"/self", 0o755))
	testenv.Must(t, os.WriteFile(proc+"/self/cgroup", []byte(membership), 0o644))
	testenv.Must(t, os.WriteFile(proc+"/self/mountinfo", []byte(mounts), 0o644))
	return cgroupfs.Locate(proc)
}

func TestFindHierarchies(t *testing.T) {
	for _, c := range []struct {
		membership, mounts string
		want               []string
	}{
		{"4:cpuset:/\n3:cpu,cpuacct:/a\n2:memory:/docker/abc/b\n0::/c\n", hybridMounts, []string{"/sys/fs/cgroup/cpu,cpuacct/a", "/sys/fs/cgroup/memory/b"}},
		{"2:memory:/docker/other\n", hybridMounts, nil},
		{"0::/user.slice/a:b\n", unifiedMounts, []string{"/sys/fs/cgroup/user.slice/a:b"}},
		{"0::/../outside\n", unifiedMounts, nil},
		{"0::/a b/c\n", `33 25 0:28 /a\040b /mnt/c\134\011g rw - cgroup2 cgroup2 rw`, []string{"/mnt/c\\\tg/c"}},
		{"0::/\n", "", nil},
		{"0::/a/b\n", unifiedMounts + "40 33 0:28 /a /sys/fs/cgroup rw - cgroup2 cgroup2 rw", []string{"/sys/fs/cgroup/b"}},
	} {
		groups, err := locate(t, c.membership, c.mounts)
		testenv.Must(t, err)
		if got := chooseCgroup(groups).directories(); !slices.Equal(got, c.want) {
			t.Errorf("%q gives %q, want %q", c.membership, got, c.want)
		}
	}
}

func FuzzProcFiles(f *testing.F) {
	f.Add("3:cpu,cpuacct:/a\n0::/\n", hybridMounts)
	f.Add("0::/a\n", unifiedMounts)
	f.Fuzz(func(t *testing.T, text, table string) {
		groups, _ := locate(t, text, table) // none, if either is refused
		if g := chooseCgroup(groups); len(g) > 1 && g[0].V2 {
			t.Fatalf("more than one unified hierarchy: %q", g.directories())
		}
	})
}

// BenchmarkLaunch times a launch until the executor runs, and until it has
// been cleaned up after, beside running the same program directly.
func BenchmarkLaunch(b *testing.B) {
	const rounds = 50
	program := testenv.Program(b, "true")
	for name, cfg := range map[string]Config{"cgroup": {}, "plain": {NoCgroups: true}} {
		b.Run(name, func(b *testing.B) {
			a := start(b, cfg)
			var started, ended, baseline time.Duration
			for b.Loop() {
				for range rounds {
					// The kernel's lock for moves is cheap only while it is in use.
					time.Sleep(30 * time.Millisecond)
					began := time.Now()
					c := launch(b, a, program, func(l *Launch) { l.Executor.Command.Shell = new(false) })
					started += time.Since(began)
					wait(b, c)
					ended += time.Since(began)
					if !cfg.NoCgroups {
						needCgroup(b, c)
					}
					began = time.Now()
					testenv.Must(b, exec.Command(program).Run())
					baseline += time.Since(began)
				}
			}
			b.ReportMetric(float64(started.Microseconds())/float64(b.N*rounds), "µs/start")
			b.ReportMetric(float64(ended.Microseconds())/float64(b.N*rounds), "µs/life")
			b.ReportMetric(float64(ended)/float64(baseline), "x-exec")
		})
	}
}

func TestCgroupsThatTheExecutorMakesAreEmptiedAndRemoved(t *testing.T) {
	c := launch(t, start(t, Config{}), `until [ -e dirs ]; do sleep 0.01; done; sleep 1000 &
		for dir in $(cat dirs); do mkdir -p $dir/a/b && echo $! > $dir/a/b/cgroup.procs || exit; done`)
	needCgroup(t, c)
	testenv.Must(t, os.WriteFile(c.Sandbox+"/dirs.new", []byte(strings.Join(c.Cgroups, " ")), 0o644))
	testenv.Must(t, os.Rename(c.Sandbox+"/dirs.new", c.Sandbox+"/dirs"))
	if exit := wait(t, c); exit.Status != 0 || exit.Err != nil || len(exit.Leftovers) != 1 {
		t.Errorf("the executor %v, with the error %v, and left %v", exit, exit.Err, exit.Leftovers)
	}
	wantNoCgroup(t, c)
}
