// Package cgroupfs finds the calling process's control groups, v1, v2 or both,
// and manages groups through containerd/cgroups.
//
// The library is always given a directory, since its own search gives wrong
// results in a container: Mode and cgroup2 look only at /sys/fs/cgroup, and
// cgroup1 names a group twice where its subtree is mounted over the hierarchy,
// as Docker does.
package cgroupfs

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/sys/mountinfo"
)

// Unified stands for the v2 hierarchy among the names of v1's controllers.
const Unified = ""

// Group is a control group in one hierarchy.
type Group struct {
	Path  string // as /proc/self/cgroup has it
	Dir   string
	Mount string // Dir, or the highest ancestor that can be seen
	V2    bool
}

// Locate returns the calling process's groups by controller, as the proc file
// system at root shows them. A group that no mount shows is left out.
func Locate(root string) (map[string]Group, error) {
	paths, err := readMembership(root + "/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.Read(root)
	if err != nil {
		return nil, fmt.Errorf("reading the mount table: %w", err)
	}
	groups := map[string]Group{}
	// A later mount may hide an earlier one, so the last that fits wins.
	for _, mount := range mounts {
		for controller, path := range paths {
			_, listed := mount.SuperOptions[controller]
			if mount.FSType == "cgroup" && listed && controller != Unified || mount.FSType == "cgroup2" && controller == Unified {
				if group, ok := resolve(path, mount); ok {
					groups[controller] = group
				}
			}
		}
	}
	return groups, nil
}

// resolve finds a group under a mount. The group's path or the mount's root
// begins with "/.." if it lies outside our cgroup namespace, and then there is
// no telling how the two are related.
func resolve(path string, mount *procfs.MountInfo) (Group, bool) {
	below, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(mount.Root, "/")+"/")
	if !ok || path == "" || !filepath.IsLocal("./"+below) {
		return Group{}, false
	}
	top := filepath.Clean(mount.MountPoint)
	return Group{Path: path, Dir: filepath.Join(top, below), Mount: top, V2: mount.FSType == "cgroup2"}, true
}

// Child returns the group of that name beneath g, which need not exist.
func (g Group) Child(name string) Group {
	g.Path, g.Dir = filepath.Join(g.Path, name), filepath.Join(g.Dir, name)
	return g
}
