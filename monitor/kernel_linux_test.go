//go:build kernel

package monitor

import (
	"os"
	"testing"

	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/proto/usage"
)

// With the kernel tag, the tests expect the machine of "make test-kernel": an
// emulated one, with every controller in v2, and the test in the root group.
const (
	controllerVersion = cgroup.V2
	slowness          = 8
)

var cpuVersions = []string{cgroup.V2}

func TestOnlyTheLeafIsMounted(t *testing.T) {
	c := newContainer(t, cgroup.V2, "", "memory", "cpu")
	c.limitMemory(512 << 20)
	r := job{
		Scripts: []string{"read x <&3"}, Reservation: Reservation{CPUs: 2, MemBytes: 100 << 20},
		NewCgroupRoot: true, Hierarchy: c.mounts["memory"],
	}.start(t, c.members...)
	s := r.fresh()
	if s.Source != cgroup.V2 || s.MemCacheBytes == nil || s.GetMemLimitBytes() != 100<<20 || s.GetCpusLimit() != 2 {
		t.Errorf("want use from the leaf and limits from the reservation: %v", s)
	}
	r.finish()
}

func TestControllersThatStopAtTheContainer(t *testing.T) {
	c := newContainer(t, cgroup.V2, "", "memory")
	c.set("memory", "cgroup.subtree_control", "-memory")
	r := job{Scripts: []string{"read x <&3"}}.start(t, c.members...)
	if s := r.fresh(); s.MemSource != "" || s.MemCacheBytes == nil || s.MemOomKills == nil {
		t.Errorf("want the container's memory: %v", s)
	}
	r.finish()
}

func TestIOAndPressure(t *testing.T) {
	c := newContainer(t, cgroup.V2, "", "io", "cpu")
	c.limitCPU(30000)
	script := "dd if=/dev/zero of=" + os.Getenv("DEWAR_TEST_XFS") + "/io bs=1M count=8 oflag=direct 2>/dev/null; read x <&3"
	r := job{Scripts: []string{script}}.start(t, c.members...)
	s := r.until("8 MiB written", func(s *usage.Sample) bool { return s.GetIoWriteBytes() >= 8<<20 })
	if s.GetCpusPressureSecs() <= 0 || s.GetIoPressureSecs() <= 0 || s.MemPressureSecs == nil {
		t.Errorf("want the time spent waiting: %v", s)
	}
	r.finish()
}
