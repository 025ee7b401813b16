package agent

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/sys/proctree"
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
// descendants; and without a /proc of its own PID namespace, only its process
// group, as a negative PID.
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

func (c *Container) searchProc() (pids []int) {
	self, ok := proctree.Inspect(os.Getpid())
	if !ok {
		if syscall.Kill(-c.PID, 0) == nil {
			return []int{-c.PID}
		}
		return nil
	}
	// Once the executor has been reaped, another process may take its id, and
	// start a session with it.
	ownSession := c.process.Signal(syscall.Signal(0)) == nil || syscall.Kill(c.PID, 0) == syscall.ESRCH
	roots := slices.DeleteFunc(proctree.All(), func(stat proctree.Stat) bool {
		// Most processes are older than the agent, and need no closer look.
		ours := stat.Start >= self.Start && (ownSession && stat.Session == c.PID || c.hasSandboxVariable(stat.PID))
		return !ours
	})
	for _, stat := range proctree.WithDescendants(roots) {
		if stat.State != 'Z' {
			pids = append(pids, stat.PID)
		}
	}
	return pids
}

func (c *Container) hasSandboxVariable(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	environ, _ := proc.Environ() // Another user's is unreadable, and none of ours.
	return slices.Contains(environ, "MESOS_SANDBOX="+c.Sandbox)
}
