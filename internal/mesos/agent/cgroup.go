package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// A cgroup is a container's cgroup. All methods but start take nil for none.
type cgroup hierarchies

// leaf is where Mesos keeps a container's processes under v2.
const leaf = "leaf"

// minMemoryBytes is the lowest limit that Mesos sets.
const minMemoryBytes = 32 << 20

// create makes a cgroup beneath the agent's, in each hierarchy that allows it.
// It returns nil if none does.
func (h hierarchies) create(name string) *cgroup {
	g := &cgroup{unified: h.unified}
	for _, own := range h.dirs {
		if dir := filepath.Join(own, name); os.Mkdir(dir, 0o755) == nil {
			g.dirs = append(g.dirs, dir)
		}
	}
	if len(g.dirs) == 0 {
		return nil
	}
	if g.unified {
		// Only the root, which has no type, may hold processes and hand down
		// controllers too. Elsewhere memory would be refused, and cpu would
		// turn the cgroup into a threaded one whose children take no process.
		if _, err := os.Stat(filepath.Join(h.dirs[0], "cgroup.type")); errors.Is(err, fs.ErrNotExist) {
			handDownControllers(h.dirs[0])
		}
		handDownControllers(g.dirs[0])
		_ = os.Mkdir(filepath.Join(g.dirs[0], leaf), 0o755) // Without it, start fails.
	}
	return g
}

func handDownControllers(dir string) {
	for _, controller := range []string{"cpu", "memory", "pids", "io"} {
		_ = writeControl(dir, "cgroup.subtree_control", "+"+controller) // Each is optional.
	}
}

func writeControl(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

func (g *cgroup) directories() []string {
	if g == nil {
		return nil
	}
	return slices.Clone(g.dirs)
}

// memoryLimit returns the container's limit in bytes, or 0 if no task reserves
// memory.
func (c *Container) memoryLimit() int64 {
	var tasks float64
	for _, t := range c.tasks {
		tasks += t.memMB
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

// limitMemory sets the hard limit, where the memory controller is to be had.
func (g *cgroup) limitMemory(bytes int64) {
	if g == nil || bytes == 0 {
		return
	}
	name := "memory.limit_in_bytes"
	if g.unified {
		name = "memory.max"
	}
	for _, dir := range g.dirs {
		_ = writeControl(dir, name, strconv.FormatInt(bytes, 10))
	}
}

// ranOutOfMemory reports whether the kernel has killed for lack of memory here.
func (g *cgroup) ranOutOfMemory() bool {
	for _, dir := range g.directories() {
		for _, name := range []string{"memory.oom_control", "memory.events"} {
			counters, _ := os.ReadFile(filepath.Join(dir, name)) // At most one of them exists.
			if _, count, ok := strings.Cut(string(counters), "\noom_kill "); ok && !strings.HasPrefix(count, "0") {
				return true
			}
		}
	}
	return false
}

// tree lists dir and the cgroups beneath it, children first.
func tree(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir) // A cgroup that is gone has no children.
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, tree(filepath.Join(dir, entry.Name()))...)
		}
	}
	return append(dirs, dir)
}

// pids lists the members, some of them more than once.
func (g *cgroup) pids() (pids []int) {
	for _, top := range g.directories() {
		for _, dir := range tree(top) {
			members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs")) // Nor has it members.
			for field := range strings.FieldsSeq(string(members)) {
				if pid, err := strconv.Atoi(field); err == nil {
					pids = append(pids, pid)
				}
			}
		}
	}
	return pids
}

func (g *cgroup) remove() error {
	for _, top := range g.directories() {
		for _, dir := range tree(top) {
			if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
