package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
)

// Owner describes the task, before it has started, for telling its groups from
// those that it merely shares.
type Owner struct {
	// PIDs are the processes that may be in its groups.
	PIDs map[int]bool
	// CPU is the time that those have used.
	CPU time.Duration
	// Container is a name that its groups may have.
	Container string
	// InPIDNamespace means that v1 does not list every process: only those in it.
	InPIDNamespace bool
}

// setupCPU is how much more CPU time than its owner a group may have used:
// what the agent ran there to set the container up.
const setupCPU = 3 * time.Second

// checkMembers returns an error if a group holds others, or is meant to.
func (o Owner) checkMembers(group cgroupfs.Group) error {
	_, err := os.Stat(filepath.Join(group.Dir, "release_agent"))
	isRoot := err == nil
	if group.V2 {
		_, err = os.Stat(filepath.Join(group.Dir, "cgroup.events"))
		isRoot = err != nil
	}
	switch {
	case isRoot:
		return errors.New("it is the whole machine's, or is missing")
	case strings.HasSuffix(group.Path, ".slice"):
		// Mesos puts all executors in one, which the first has to itself.
		return errors.New("it is a systemd slice")
	}
	members, err := group.PIDs()
	for _, pid := range members {
		if !o.PIDs[int(pid)] {
			return fmt.Errorf("it also holds process %d", pid)
		}
	}
	return err
}

// holdsID reports whether a name holds a UUID or a Docker container's id.
func holdsID(name string) bool {
	digits := 0
	for _, c := range name {
		switch {
		case c >= '0' && c <= '9', c >= 'a' && c <= 'f':
			if digits++; digits == 32 {
				return true
			}
		case c != '-':
			digits = 0
		}
	}
	return false
}

// selectOwn returns the owner's groups, and the reason for each other one.
func (o Owner) selectOwn(byController map[string]cgroupfs.Group) (own map[string]cgroupfs.Group, refused map[string]error) {
	own, refused = map[string]cgroupfs.Group{}, map[string]error{}
	// A group that has used more time than its owner has had other members,
	// seen or not, and so have groups of that name in other hierarchies.
	used := map[string]bool{}
	for _, controller := range []string{unified, "cpuacct", "cpu", "memory", "pids"} {
		group, ok := byController[controller]
		if !ok {
			continue
		}
		name := filepath.Base(group.Path)
		err := o.checkMembers(group)
		switch {
		case err != nil:
		case used[name] || group.CPUTime() > o.CPU+setupCPU:
			used[name], err = true, errors.New("others have used it")
		case controller != unified && o.InPIDNamespace && name != o.Container:
			// An empty list proves nothing here. The name must look like a
			// container's, and the cpuacct group of that name must be ours.
			timed := controller == "cpuacct" || filepath.Base(own["cpuacct"].Path) == name
			if !timed || name != "/" && !holdsID(name) {
				err = errors.New("it is not named after this container, and the PID namespace hides who else is in it")
			}
		}
		if err != nil {
			refused[controller] = fmt.Errorf("%s: %w", group.Dir, err)
			continue
		}
		own[controller] = group
	}
	return own, refused
}
