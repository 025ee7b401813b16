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
	self, _ := readStat(os.Getpid())
	children := map[int][]int{}
	var found []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// Most processes are older than the agent, and need no closer look.
		stat, alive := readStat(pid)
		if !alive || stat.startTicks < self.startTicks {
			continue
		}
		// Another user's environment is unreadable, and none of ours.
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if ownSession && stat.session == c.PID || bytes.HasPrefix(environ, mark[1:]) || bytes.Contains(environ, mark) {
			found = append(found, pid)
		} else {
			children[stat.parent] = append(children[stat.parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// procStat is what the search needs of /proc/PID/stat.
type procStat struct {
	parent, session int
	startTicks      uint64
}

func readStat(pid int) (stat procStat, alive bool) {
	// The search is on the way out of every run, and os.ReadFile would more
	// than double its system calls.
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return procStat{}, false
	}
	defer syscall.Close(fd)
	var buffer [1024]byte
	n, err := syscall.Read(fd, buffer[:])
	if err != nil {
		return procStat{}, false
	}
	return parseStat(string(buffer[:n]))
}

func parseStat(text string) (stat procStat, alive bool) {
	// The name may hold anything; the state is the first field after it.
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) < 20 || fields[0] == "Z" || fields[0] == "X" {
		return procStat{}, false
	}
	var errs [3]error
	stat.parent, errs[0] = strconv.Atoi(fields[1])
	stat.session, errs[1] = strconv.Atoi(fields[3])
	stat.startTicks, errs[2] = strconv.ParseUint(fields[19], 10, 64)
	return stat, errs == [3]error{}
}
