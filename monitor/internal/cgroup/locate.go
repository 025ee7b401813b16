// Package cgroup reads the counters of the calling process's control groups,
// v1, v2 or both, if they are its own.
//
// containerd/cgroups finds the groups, but does not read them: its Stat opens
// every file anew, at twenty times the cost, and gives zeros for those missing.
package cgroup

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dewar/dewar/internal/sys/mountinfo"
)

// unified stands for the v2 hierarchy among the names of v1's controllers.
const unified = ""

// place is the calling process's group in one hierarchy.
type place struct {
	path  string // as /proc/self/cgroup has it
	dir   string
	mount string // dir, or the highest ancestor that can be seen
}

// Places is where the calling process's groups are mounted.
type Places struct {
	byController map[string]place
}

// Locate finds the groups through the proc file system at root.
func Locate(root string) (Places, error) {
	paths, unifiedPath, err := readMembership(root + "/self/cgroup")
	if err != nil {
		return Places{}, err
	}
	if unifiedPath != "" {
		paths[unified] = unifiedPath
	}
	mounts, err := mountinfo.Read(root)
	if err != nil {
		return Places{}, fmt.Errorf("reading the mount table: %w", err)
	}
	places := Places{byController: map[string]place{}}
	// A later mount hides an earlier one, so the last that fits wins.
	for _, mount := range mounts {
		for _, controller := range []string{unified, "cpu", "cpuacct", "memory", "pids", "devices"} {
			_, holds := mount.SuperOptions[controller]
			if controller == unified && mount.FSType != "cgroup2" || controller != unified && (mount.FSType != "cgroup" || !holds) {
				continue
			}
			if at, ok := resolve(paths[controller], mount.Root, mount.MountPoint); ok {
				places.byController[controller] = at
			}
		}
	}
	return places, nil
}

// DeviceList returns the path of v1's devices.list, or "".
func (p Places) DeviceList() string {
	if at, ok := p.byController["devices"]; ok {
		return filepath.Join(at.dir, "devices.list")
	}
	return ""
}

// resolve finds a group under a mount of the subtree at root. Either path
// begins with "/.." if it lies outside our cgroup namespace, and then there is
// no telling how the two are related.
func resolve(path, root, mountPoint string) (place, bool) {
	below, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || path == "" || !filepath.IsLocal("./"+below) {
		return place{}, false
	}
	return place{path: path, dir: filepath.Join(mountPoint, below), mount: filepath.Clean(mountPoint)}, true
}
