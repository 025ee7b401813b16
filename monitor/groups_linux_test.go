package monitor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/google/uuid"
	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/keyed"
)

// container is a set of real cgroups beneath the test's own, laid out as Mesos
// lays them out.
type container struct {
	t       testing.TB
	version string
	limits  map[string]string // the directory with each controller's limits
	members []string          // the directories that processes join
	mounts  map[string]string
}

// newContainer makes the groups, named as a container's unless name is given.
// Version 2 gets those of the controllers that are listed.
func newContainer(t testing.TB, version, name string, controllers ...string) *container {
	t.Helper()
	testenv.Root(t)
	if name == "" {
		name = uuid.NewString()
	}
	paths, unifiedPath, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	testenv.Must(t, err)
	mounts, err := procfs.GetMounts()
	testenv.Must(t, err)

	c := &container{t: t, version: version, limits: map[string]string{}, mounts: map[string]string{}}
	for _, controller := range controllers {
		at := slices.IndexFunc(mounts, func(m *procfs.MountInfo) bool {
			_, holds := m.SuperOptions[controller]
			return version == cgroup.V1 && m.FSType == "cgroup" && holds || version == cgroup.V2 && m.FSType == "cgroup2"
		})
		if at < 0 {
			testenv.Lacks(t, "needs the %s controller of %s", controller, version)
		}
		own := unifiedPath
		if version == cgroup.V1 {
			own = paths[controller]
		}
		dir := filepath.Join(mounts[at].MountPoint, strings.TrimPrefix(own, mounts[at].Root), name)
		c.limits[controller], c.mounts[controller] = dir, mounts[at].MountPoint
		member := dir
		if version == cgroup.V2 {
			member = filepath.Join(dir, "leaf")
		}
		if !slices.Contains(c.members, member) {
			c.members = append(c.members, member)
			c.mkdir(dir)
			if member != dir {
				c.mkdir(member)
			}
		}
		// Every v2 group counts CPU time, without a controller.
		if version == cgroup.V2 && controller != "cpuacct" {
			c.set(controller, "cgroup.subtree_control", "+"+controller)
		}
	}
	return c
}

func (c *container) mkdir(dir string) {
	c.t.Helper()
	if err := os.Mkdir(dir, 0o755); err != nil {
		testenv.Lacks(c.t, "needs to make cgroups: %v", err)
	}
	c.t.Cleanup(func() {
		testenv.Until(c.t, dir+" to empty", func() bool {
			err := os.Remove(dir)
			return err == nil || errors.Is(err, os.ErrNotExist)
		})
	})
}

func (c *container) set(controller, name, value string) {
	c.t.Helper()
	testenv.Must(c.t, os.WriteFile(filepath.Join(c.limits[controller], name), []byte(value), 0))
}

// limitMemory with -1 lifts the limit.
func (c *container) limitMemory(bytes int) {
	c.t.Helper()
	if c.version == cgroup.V1 {
		c.set("memory", "memory.swappiness", "0")
		c.set("memory", "memory.limit_in_bytes", strconv.Itoa(bytes))
		return
	}
	c.set("memory", "memory.max", strings.Replace(strconv.Itoa(bytes), "-1", "max", 1))
}

// limitCPU sets a quota of so many microseconds in each tenth of a second.
func (c *container) limitCPU(micros int) {
	c.t.Helper()
	if c.version == cgroup.V1 {
		c.set("cpu", "cpu.cfs_quota_us", strconv.Itoa(micros))
		return
	}
	c.set("cpu", "cpu.max", strconv.Itoa(micros)+" 100000")
}

// cpuSecs is the kernel's own count.
func (c *container) cpuSecs() float64 {
	c.t.Helper()
	name, key, unit := "cpuacct.usage", "", time.Nanosecond
	if c.version == cgroup.V2 {
		name, key, unit = "cpu.stat", "usage_usec ", time.Microsecond
	}
	text, err := os.ReadFile(filepath.Join(c.limits["cpuacct"], name))
	testenv.Must(c.t, err)
	n, _ := keyed.Value(text, key)
	return float64(n) * unit.Seconds()
}

// addAgent puts an idle process in the groups, which are then not the task's.
func (c *container) addAgent() {
	c.t.Helper()
	agent := exec.Command("sleep", "1000")
	testenv.Must(c.t, agent.Start())
	c.t.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	for _, dir := range c.members {
		testenv.Must(c.t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(agent.Process.Pid)), 0))
	}
}
