package agent

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/sys/cgroupfs"
)

// minMemoryBytes is the lowest limit that Mesos sets.
const minMemoryBytes = 32 << 20

// A memoryLimit is a container's hard limit. It is zero while there is none.
type memoryLimit struct {
	bytes int64
	group cgroupfs.Group
	oom   *cgroupfs.OOMWatch
}

// neededMemory returns the limit in bytes for the executor and its live tasks,
// or 0 if no such task reserves memory.
func (c *Container) neededMemory() int64 {
	var tasks float64
	for _, t := range c.tasks {
		if protocol.Terminal(t.state) {
			continue
		}
		if limit, ok := t.info.Limits["mem"]; ok {
			tasks += limit.Value
		} else {
			tasks += memMB(t.info.Resources)
		}
	}
	if !(tasks > 0) {
		return 0
	}
	return max(int64(min((tasks+memMB(c.executor.Resources))*(1<<20), 1<<62)), minMemoryBytes)
}

func memMB(resources []mesos.Resource) (total float64) {
	for _, resource := range resources {
		if resource.Name == "mem" {
			total += resource.GetScalar().GetValue()
		}
	}
	return total
}

// raise sets the limit if that is higher, and if g has a memory controller.
func (m *memoryLimit) raise(g cgroup, bytes int64) (err error) {
	for _, group := range g {
		if bytes <= m.bytes || group.LimitMemory(bytes) != nil {
			continue
		}
		if m.bytes, m.group = bytes, group; m.oom == nil {
			if m.oom, err = group.WatchOOM(); err != nil {
				return fmt.Errorf("watch for out-of-memory events: %w", err)
			}
		}
	}
	return nil
}

// clear must come before the cgroup is removed.
func (m *memoryLimit) clear() {
	if m.oom != nil {
		_ = m.oom.Close()
	}
	*m = memoryLimit{}
}

// watchMemory starts to enforce the limit, if there is one. The caller holds
// the agent's mutex.
func (c *Container) watchMemory() {
	if oom := c.memory.oom; oom != nil {
		c.agent.work.Go(func() {
			if oom.Wait() {
				c.agent.mu.Lock()
				defer c.agent.mu.Unlock()
				c.destroyIfOutOfMemory()
			}
		})
	}
}

// destroyIfOutOfMemory is also called before an update or an exit is acted on.
// Under Mesos these race with the event, and nearly always lose. Here they
// always do.
func (c *Container) destroyIfOutOfMemory() {
	if c.destroyedAs == nil && c.memory.oom != nil && c.memory.oom.Occurred() {
		c.destroy(c.memory.exceeded())
	}
}

// exceeded returns what Mesos's memory isolator reports. As there, a figure
// that cannot be read is left out.
func (m *memoryLimit) exceeded() terminalStatus {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(m.group.Dir, name))
		return string(text)
	}
	number := func(name string) (uint64, error) { return strconv.ParseUint(strings.TrimSpace(read(name)), 10, 64) }
	message, stat := "Memory limit exceeded: ", read("memory.stat")
	var bytes uint64
	if m.group.V2 {
		message += "\nMEMORY STATISTICS post-OOM: \n"
		for _, key := range []string{"anon", "file", "kernel"} {
			for line := range strings.Lines(stat) {
				if value, ok := strings.CutPrefix(line, key+" "); ok {
					size, _ := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
					message += key + ": " + formatBytes(size) + "\n"
				}
			}
		}
		bytes, _ = number("memory.max")
	} else {
		if limit, err := number("memory.limit_in_bytes"); err == nil {
			message += "Requested: " + formatBytes(limit) + " "
		}
		if peak, err := number("memory.max_usage_in_bytes"); err == nil {
			message, bytes = message+"Maximum Used: "+formatBytes(peak)+"\n", peak
		}
		message += "\nMEMORY STATISTICS: \n" + stat + "\n"
	}
	megabytes := math.Round(float64(bytes)/(1<<20)*1000) / 1000
	return terminalStatus{
		state: mesos.TASK_FAILED, reason: mesos.REASON_CONTAINER_LIMITATION_MEMORY, message: message,
		limitation: &mesos.TaskResourceLimitation{Resources: []mesos.Resource{
			{Name: "mem", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: megabytes}},
		}},
	}
}

// formatBytes uses the largest unit that leaves no fraction, as Mesos does.
func formatBytes(size uint64) string {
	units := []string{"B", "KB", "MB", "GB", "TB"}
	for size > 0 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprint(size, units[0])
}
