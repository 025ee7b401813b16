package monitor

import (
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/procs"
)

// hostPIDNamespace is the kernel's fixed name for the first PID namespace.
const hostPIDNamespace = "pid:[4026531836]"

// openGroup returns the cgroups that are the task's own, which may be none.
func (m *Monitor) openGroup() *cgroup.Group {
	groups, err := m.cgroups()
	var family procs.Family
	if err == nil {
		family, err = readFamily()
	}
	if err != nil {
		m.log.Info("the task's cgroup cannot be found: its figures come from its processes", zap.Error(err))
		return cgroup.Open(nil, cgroup.Owner{})
	}
	// A kernel without PID namespaces has no such link.
	namespace, err := os.Readlink(procRoot + "/self/ns/pid")
	return cgroup.Open(groups, cgroup.Owner{
		PIDs:           family.PIDs,
		CPU:            family.CPU,
		Container:      filepath.Base(m.config.Sandbox),
		InPIDNamespace: err == nil && namespace != hostPIDNamespace,
	})
}

func readFamily() (procs.Family, error) {
	tree, err := procs.Open(procRoot, 0)
	if err != nil {
		return procs.Family{}, err
	}
	defer tree.Close()
	return tree.Family()
}
