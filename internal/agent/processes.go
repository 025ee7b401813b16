package agent

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Process is a live process in a container.
type Process struct {
	PID     int
	Command string
}

// Processes lists the container's live processes, the executor included.
//
// With a cgroup the list is exact. Without one it holds the executor's session,
// the processes that were started with its MESOS_SANDBOX, and their
// descendants; and without /proc, only its process group, as a negative PID.
func (c *Container) Processes() []Process {
	var processes []Process
	for _, pid := range c.pids() {
		// A process that has just exited has no command line, and still counts.
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		processes = append(processes, Process{pid, strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " "))})
	}
	return processes
}

func (c *Container) pids() []int {
	var pids []int
	if c.cgroup != nil {
		pids = c.cgroup.pids()
	} else {
		pids = c.searchProc()
	}
	slices.Sort(pids)
	return slices.DeleteFunc(slices.Compact(pids), func(pid int) bool { return pid == 0 || pid == os.Getpid() })
}

func (c *Container) searchProc() []int {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		if syscall.Kill(-c.PID, 0) == nil {
			return []int{-c.PID}
		}
		return nil
	}
	// Once the executor has been reaped, a process with its id is a stranger,
	// and so is the session that bears it.
	ownSession := c.process.Signal(syscall.Signal(0)) == nil || syscall.Kill(c.PID, 0) == syscall.ESRCH
	mark := []byte("\x00MESOS_SANDBOX=" + c.Sandbox + "\x00")
	children := map[int][]int{}
	var found []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		parent, session, alive := parseStat(stat)
		if !alive {
			continue
		}
		// Another user's environment is unreadable, and none of ours.
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if ownSession && session == c.PID || bytes.HasPrefix(environ, mark[1:]) || bytes.Contains(environ, mark) {
			found = append(found, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// parseStat reads the fields of /proc/PID/stat that follow the name.
func parseStat(stat []byte) (parent, session int, alive bool) {
	var state string
	var group int
	_, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group, &session)
	return parent, session, err == nil && state != "Z" && state != "X"
}
