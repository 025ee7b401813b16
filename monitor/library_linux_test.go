package monitor

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/monitor/internal/cgroup"
)

// figures are those that both our reader and containerd/cgroups give.
type figures struct {
	cpu, user, system                             time.Duration
	periods, throttledPeriods                     uint64
	residentAndCache, peak, limit, oomKills, pids uint64
}

// usedGroup returns both readers of a real cgroup whose one process has ended.
func usedGroup(t testing.TB, version string) (ours, library func() figures) {
	controllers := []string{"cpuacct"}
	if version == controllerVersion {
		controllers = append(controllers, "cpu", "memory", "pids")
	}
	c := newContainer(t, version, "", controllers...)
	if version == controllerVersion {
		c.limitMemory(512 << 20)
		c.limitCPU(50000)
	}
	const script = `for group; do echo 0 > "$group/cgroup.procs" || exit; done; head -c 4194304 /dev/urandom > file`
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, c.members...)...)
	cmd.Dir = t.TempDir()
	testenv.Must(t, cmd.Run())

	groups := map[string]cgroupfs.Group{}
	for controller, dir := range c.limits {
		if version == cgroup.V2 {
			controller = cgroupfs.Unified
		}
		groups[controller] = cgroupfs.Group{Path: dir, Dir: dir, Mount: dir, V2: version == cgroup.V2}
	}
	group := cgroup.Open(groups, cgroup.Owner{CPU: time.Hour})
	t.Cleanup(group.Close)
	testenv.Must(t, group.Shared())
	ours = func() figures { return figuresOf(group.Read()) }
	if version == cgroup.V2 {
		return ours, libraryV2(t, c)
	}
	return ours, libraryV1(t, c)
}

func figuresOf(s cgroup.Stats) figures {
	orZero := func(n *uint64) uint64 {
		if n == nil {
			return 0
		}
		return *n
	}
	f := figures{
		cpu: s.CPU.Total, user: s.CPU.User, system: s.CPU.System,
		periods: orZero(s.Periods), throttledPeriods: orZero(s.ThrottledPeriods),
		peak: orZero(s.PeakBytes), limit: orZero(s.LimitBytes), oomKills: orZero(s.OOMKills), pids: orZero(s.PIDs),
	}
	if s.Memory != nil {
		f.residentAndCache = s.Memory.ResidentBytes + s.Memory.CacheBytes
	}
	return f
}

func libraryV1(t testing.TB, c *container) func() figures {
	path := func(name cgroup1.Name) (string, error) { return ".." + c.limits[string(name)], nil }
	group, err := cgroup1.Load(path, cgroup1.WithHierarchy(func() ([]cgroup1.Subsystem, error) {
		memory := cgroup1.NewMemory("/", cgroup1.IgnoreModules("memsw", "kmem", "kmem.tcp"))
		return []cgroup1.Subsystem{cgroup1.NewCpu("/"), cgroup1.NewCpuacct("/"), memory, cgroup1.NewPids("/")}, nil
	}))
	testenv.Must(t, err)
	return func() figures {
		s, err := group.Stat()
		testenv.Must(t, err)
		return figures{
			time.Duration(s.CPU.Usage.Total), time.Duration(s.CPU.Usage.User), time.Duration(s.CPU.Usage.Kernel),
			s.CPU.Throttling.Periods, s.CPU.Throttling.ThrottledPeriods,
			s.Memory.TotalRSS + s.Memory.TotalCache, s.Memory.Usage.Max, s.Memory.Usage.Limit, s.MemoryOomControl.OomKill, s.Pids.Current,
		}
	}
}

func libraryV2(t testing.TB, c *container) func() figures {
	group, err := cgroup2.Load("/", cgroup2.WithMountpoint(c.limits["cpuacct"]))
	testenv.Must(t, err)
	return func() figures {
		s, err := group.StatFiltered(cgroup2.StatAll &^ (cgroup2.StatRdma | cgroup2.StatHugetlb))
		testenv.Must(t, err)
		const unit = time.Microsecond
		return figures{
			time.Duration(s.CPU.UsageUsec) * unit, time.Duration(s.CPU.UserUsec) * unit, time.Duration(s.CPU.SystemUsec) * unit,
			s.CPU.NrPeriods, s.CPU.NrThrottled,
			s.Memory.Anon + s.Memory.File, s.Memory.MaxUsage, s.Memory.UsageLimit, s.MemoryEvents.GetOomKill(), s.Pids.Current,
		}
	}
}

func TestCgroupReaderAgreesWithTheLibrary(t *testing.T) {
	for _, version := range cpuVersions {
		t.Run(version, func(t *testing.T) {
			ours, library := usedGroup(t, version)
			var got, want figures
			defer func() { t.Logf("ours %+v, the library's %+v", got, want) }()
			// The kernel updates some counters a while after the process has ended.
			testenv.Until(t, "the readers to agree", func() bool {
				got, want = ours(), library()
				return got == want
			})
			if got.cpu == 0 || version == controllerVersion && (got.residentAndCache < 4<<20 || got.limit != 512<<20) {
				t.Error("the group was not used")
			}
		})
	}
}

func BenchmarkCgroupReader(b *testing.B) {
	ours, library := usedGroup(b, controllerVersion)
	cost := func(read func() figures) float64 {
		before := rusageTime(syscall.RUSAGE_SELF) // The library reads on several threads.
		for range 2000 {
			read()
		}
		return float64(rusageTime(syscall.RUSAGE_SELF) - before)
	}
	for b.Loop() {
		b.ReportMetric(cost(library)/cost(ours), "library/ours")
	}
}
