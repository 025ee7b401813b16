//go:build !kernel

package monitor

import (
	"testing"

	"github.com/dewar/dewar/monitor/internal/cgroup"
)

// Without the kernel tag, the tests expect a hybrid machine, whose v2 groups
// count CPU time but have no controllers.
const (
	controllerVersion = cgroup.V1
	slowness          = 1
)

var cpuVersions = []string{cgroup.V1, cgroup.V2}

func TestOnlySomeControllers(t *testing.T) {
	c := newContainer(t, cgroup.V1, "", "memory")
	r := job{Scripts: []string{"read x <&3"}}.start(t, c.members...)
	if s := r.fresh(); s.Source != sourceProcfs || s.MemSource != cgroup.V1 || s.MemCacheBytes == nil || s.CpusRate == nil || s.Pids != nil {
		t.Errorf("want memory from the cgroup and the rest from procfs: %v", s)
	}
	r.finish()
}

func TestSubtreeMountedOverItsHierarchy(t *testing.T) {
	c := newContainer(t, cgroup.V1, "", "memory")
	c.limitMemory(512 << 20)
	r := job{Scripts: []string{"read x <&3"}, Subtree: c.limits["memory"], Hierarchy: c.mounts["memory"]}.start(t, c.members...)
	if s := r.fresh(); s.MemSource != cgroup.V1 || s.GetMemLimitBytes() != 512<<20 {
		t.Errorf("want the group's memory and limit: %v", s)
	}
	r.finish()
}
