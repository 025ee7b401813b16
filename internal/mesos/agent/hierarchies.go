package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/sys/mountinfo"
)

// hierarchies says where the agent's own cgroup is: one directory for each v1
// hierarchy that is of use, or else the one of v2.
type hierarchies struct {
	dirs    []string
	unified bool
}

// ownHierarchies has no directories on a machine that shows no cgroups.
func ownHierarchies() hierarchies {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return hierarchies{}
	}
	mounts, err := mountinfo.Read("/proc")
	if err != nil {
		return hierarchies{}
	}
	return findHierarchies(string(membership), mounts)
}

// findHierarchies joins the contents of /proc/self/cgroup with the mounts.
func findHierarchies(membership string, mounts []*procfs.MountInfo) hierarchies {
	useful := func(controller string) bool {
		return slices.Contains([]string{"cpu", "cpuacct", "memory", "pids", "blkio"}, controller)
	}
	var v1, v2 []string
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		if controllers := strings.Split(fields[1], ","); slices.ContainsFunc(controllers, useful) {
			v1 = append(v1, mountedAt(mounts, "cgroup", controllers[0], fields[2])...)
		} else if fields[1] == "" {
			v2 = mountedAt(mounts, "cgroup2", "rw", fields[2])
		}
	}
	if len(v1) > 0 {
		return hierarchies{dirs: v1}
	}
	return hierarchies{dirs: v2, unified: true}
}

// mountedAt returns the directory, if any, that shows a cgroup in a file
// system of the given type and with the given option.
func mountedAt(mounts []*procfs.MountInfo, fsType, option, group string) []string {
	for _, mount := range mounts {
		if _, has := mount.SuperOptions[option]; !has || mount.FSType != fsType {
			continue
		}
		if below, err := filepath.Rel(mount.Root, group); err == nil && filepath.IsLocal(below) && !strings.HasPrefix(group, "/..") {
			return []string{filepath.Join(mount.MountPoint, below)}
		}
	}
	return nil
}
