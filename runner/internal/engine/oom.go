package engine

import (
	"syscall"
	"time"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/sys/child"
)

// oomExitWindow bounds the time from the kernel's kill to the end of its victim,
// which has all its memory to give back. Other runs may end meanwhile.
const oomExitWindow = 10 * time.Second

// oomCounter matches the cgroup's out-of-memory kills to runs. The kernel says
// nothing else about why a process got SIGKILL.
type oomCounter struct {
	kills *cgroupfs.OOMCounter
	count uint64
	// unclaimed counts the kills that no run's end accounts for yet. The last of
	// them was seen at the time noticed.
	unclaimed uint64
	noticed   time.Duration
}

func newOOMCounter(path string) oomCounter {
	c := oomCounter{kills: cgroupfs.OpenOOMCounter(path)}
	c.count, _ = c.kills.Count()
	return c
}

// explains reports whether a run that ended with this code was killed for lack of
// memory, or is a shell whose child was.
func (c *oomCounter) explains(code child.Code, started, now time.Duration) bool {
	if now-c.noticed > oomExitWindow {
		c.unclaimed = 0
	}
	if count, _ := c.kills.Count(); count > c.count {
		c.count, c.unclaimed, c.noticed = count, c.unclaimed+count-c.count, now
	}
	killed := code == -child.Code(syscall.SIGKILL) || code == 128+child.Code(syscall.SIGKILL)
	if !killed || c.unclaimed == 0 || started >= c.noticed {
		return false
	}
	c.unclaimed--
	return true
}
