package cgroup

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dewar/dewar/monitor/internal/keyed"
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
	// Confined is set in a PID namespace, where v1 lists no process outside it.
	Confined bool
}

// pastSlack is how much more CPU time than its owner a group may have used:
// what the agent ran there to set the container up.
const pastSlack = 3 * time.Second

// disown returns the reason why a group is not the owner's, or nil.
func (o Owner) disown(at place, controller string) error {
	_, err := os.Stat(filepath.Join(at.dir, "release_agent"))
	isRoot := err == nil
	if controller == unified {
		_, err = os.Stat(filepath.Join(at.dir, "cgroup.events"))
		isRoot = err != nil
	}
	switch {
	case isRoot:
		return errors.New("it is the whole machine's, or is missing")
	case strings.HasSuffix(at.path, ".slice"):
		// Mesos puts all executors in one, which the first has to itself.
		return errors.New("it is a systemd slice")
	}
	return o.strangers(at.dir)
}

// strangers returns an error if others are in a group, or in one below it.
func (o Owner) strangers(group string) error {
	return filepath.WalkDir(group, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		members, err := os.Open(filepath.Join(dir, "cgroup.procs"))
		if err != nil {
			return err
		}
		defer members.Close()
		lines := bufio.NewScanner(members)
		for lines.Scan() {
			// In v2 a process outside our PID namespace is listed as 0.
			if pid, _ := keyed.Uint(lines.Bytes()); !o.PIDs[int(pid)] {
				return fmt.Errorf("it also holds process %s", lines.Text())
			}
		}
		return lines.Err()
	})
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

// own returns the owner's groups, and the reason for each other one.
func (p Places) own(owner Owner) (own map[string]place, refused map[string]error) {
	own, refused = map[string]place{}, map[string]error{}
	// A group that has used more time than its owner has had other members,
	// seen or not, and so have its namesakes in other hierarchies.
	used := map[string]bool{}
	for _, controller := range []string{unified, "cpuacct", "cpu", "memory", "pids"} {
		at, ok := p.byController[controller]
		if !ok {
			continue
		}
		name := filepath.Base(at.path)
		err := owner.disown(at, controller)
		switch {
		case err != nil:
		case used[name] || pastCPU(at, controller) > owner.CPU+pastSlack:
			used[name], err = true, errors.New("others have used it")
		case controller != unified && owner.Confined && name != owner.Container:
			// An empty list proves nothing here. The name must look like a
			// container's, and the CPU time under that name must have passed.
			timed := controller == "cpuacct" || filepath.Base(own["cpuacct"].path) == name
			if !timed || name != "/" && !holdsID(name) {
				err = errors.New("it is not named after this container, and the PID namespace hides who else is in it")
			}
		}
		if err != nil {
			refused[controller] = fmt.Errorf("%s: %w", at.dir, err)
			continue
		}
		own[controller] = at
	}
	return own, refused
}

// pastCPU is zero for a group that does not count CPU time.
func pastCPU(at place, controller string) time.Duration {
	switch controller {
	case unified:
		text, _ := os.ReadFile(filepath.Join(at.dir, "cpu.stat"))
		micros, _ := keyed.Value(text, "usage_usec ")
		return time.Duration(micros) * time.Microsecond
	case "cpuacct":
		text, _ := os.ReadFile(filepath.Join(at.dir, "cpuacct.usage"))
		nanos, _ := keyed.Uint(text)
		return time.Duration(nanos)
	}
	return 0
}
