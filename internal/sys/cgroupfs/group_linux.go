package cgroupfs

import (
	"path/filepath"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/containerd/cgroups/v3/cgroup1"
	stats1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func readMembership(file string) (map[string]string, error) {
	paths, unified, err := cgroups.ParseCgroupFileUnified(file)
	if err == nil {
		paths[Unified] = unified
	}
	return paths, err
}

// manager takes dir for the root of the hierarchy, so that the library, which
// enables a controller in every ancestor, changes nothing above dir.
func manager(dir, path string) *cgroup2.Manager {
	m, _ := cgroup2.Load(path, cgroup2.WithMountpoint(dir)) // It only checks that path is clean.
	return m
}

// v1Path leads a cgroup1 controller with the root "/" to the group. The library
// assumes a mount at ROOT/CONTROLLER, and ".." takes that name off again.
func (g Group) v1Path() string { return filepath.Join("..", g.Dir) }

// PIDs lists the processes in the group and beneath it; with an error, some of
// them. One outside our PID namespace is 0 in v2, and left out in v1.
func (g Group) PIDs() ([]uint64, error) {
	return manager(g.Dir, "/").Procs(true) // Both versions have the same file.
}

// CPUTime returns the time that the group has used. As in the library, zero
// also stands for unknown.
func (g Group) CPUTime() time.Duration {
	if g.V2 {
		stats, _ := manager(g.Dir, "/").StatFiltered(cgroup2.StatCPU)
		return time.Duration(stats.GetCPU().GetUsageUsec()) * time.Microsecond
	}
	used := new(stats1.CPUUsage)
	_ = cgroup1.NewCpuacct("/").Stat(g.v1Path(), &stats1.Metrics{CPU: &stats1.CPUStat{Usage: used}})
	return time.Duration(used.Total)
}

// OOMKills returns how many of the group's processes the kernel has killed for
// lack of memory. Zero also stands for unknown.
func (g Group) OOMKills() uint64 {
	if g.V2 {
		stats, _ := manager(g.Dir, "/").StatFiltered(cgroup2.StatMemoryEvents)
		return stats.GetMemoryEvents().GetOomKill()
	}
	var stats stats1.Metrics
	_ = cgroup1.NewMemory("/").Stat(g.v1Path(), &stats) // It reads this count before any optional file.
	return stats.GetMemoryOomControl().GetOomKill()
}

// LimitMemory sets the hard limit. It fails without the memory controller.
func (g Group) LimitMemory(bytes int64) error {
	if g.V2 {
		return manager(g.Dir, "/").Update(&cgroup2.Resources{Memory: &cgroup2.Memory{Max: &bytes}})
	}
	return cgroup1.NewMemory("/").Update(g.v1Path(), &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: &bytes}})
}

// Delegate enables for a v2 group's children those of the controllers that the
// group has.
func (g Group) Delegate(controllers ...string) {
	for _, controller := range controllers {
		// The library writes to the ancestors of the path, which need not exist.
		_ = manager(g.Dir, "/child").ToggleControllers([]string{controller}, cgroup2.Enable)
	}
}
