package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
)

// A cgroup is one group in each v1 hierarchy that is of use, or else the one
// group of v2. It is empty if there is none.
type cgroup []cgroupfs.Group

// leaf is where Mesos keeps a container's processes under v2.
const leaf = "leaf"

// chooseCgroup picks, of the agent's groups, those to make containers beneath.
func chooseCgroup(byController map[string]cgroupfs.Group) (chosen cgroup) {
	for _, controller := range []string{"cpu", "cpuacct", "memory", "pids", "blkio"} {
		if group, ok := byController[controller]; ok && !slices.Contains(chosen, group) {
			chosen = append(chosen, group)
		}
	}
	if group, ok := byController[cgroupfs.Unified]; ok && chosen == nil {
		return cgroup{group}
	}
	return chosen
}

// create makes a cgroup beneath g, in each hierarchy that allows it. (The
// library's constructors would also make missing parents, and give up at the
// first hierarchy that refuses.)
func (g cgroup) create(name string) (created cgroup) {
	controllers := []string{"cpu", "memory", "pids", "io"}
	for _, parent := range g {
		group := parent.Child(name)
		if os.Mkdir(group.Dir, 0o755) != nil {
			continue
		}
		created = append(created, group)
		if group.V2 {
			// Only the root, which has no type, may both hold processes and
			// delegate. Elsewhere memory would be refused, and cpu would turn
			// the group into a threaded one whose children take no process.
			if _, err := os.Stat(filepath.Join(parent.Dir, "cgroup.type")); errors.Is(err, fs.ErrNotExist) {
				parent.Delegate(controllers...)
			}
			group.Delegate(controllers...)
			_ = os.Mkdir(group.Child(leaf).Dir, 0o755) // Without it, start fails.
		}
	}
	return created
}

func (g cgroup) directories() (dirs []string) {
	for _, group := range g {
		dirs = append(dirs, group.Dir)
	}
	return dirs
}

// pids lists the members, some of them more than once.
func (g cgroup) pids() (pids []int) {
	for _, group := range g {
		members, _ := group.PIDs() // If some are missed, remove fails and the caller looks again.
		for _, pid := range members {
			pids = append(pids, int(pid))
		}
	}
	return pids
}

// remove fails while a group has members.
func (g cgroup) remove() (err error) {
	for _, group := range g {
		err = errors.Join(err, os.RemoveAll(group.Dir))
	}
	return err
}
