package engine

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dewar/dewar/internal/sys/child"
)

// oomExitWindow bounds the time from the kernel's kill to the end of its victim,
// which has all its memory to give back. Other runs may end meanwhile.
const oomExitWindow = 10 * time.Second

// oomCounter follows the "oom_kill N" line of a cgroup file. The kernel says
// nothing else about why a process got SIGKILL.
type oomCounter struct {
	path  string
	count int
	// unclaimed counts the kills that no run's end accounts for yet. The last of
	// them was seen at the time noticed.
	unclaimed int
	noticed   time.Duration
}

func newOOMCounter(path string) oomCounter {
	c := oomCounter{path: path}
	c.count = c.read()
	return c
}

// explains reports whether a run that ended with this code was killed for lack of
// memory, or is a shell whose child was.
func (c *oomCounter) explains(code child.Code, started, now time.Duration) bool {
	if now-c.noticed > oomExitWindow {
		c.unclaimed = 0
	}
	if count := c.read(); count > c.count {
		c.count, c.unclaimed, c.noticed = count, c.unclaimed+count-c.count, now
	}
	killed := code == -child.Code(syscall.SIGKILL) || code == 128+child.Code(syscall.SIGKILL)
	if !killed || c.unclaimed == 0 || started >= c.noticed {
		return false
	}
	c.unclaimed--
	return true
}

// read returns the count, unchanged if it cannot be read.
func (c *oomCounter) read() int {
	if c.path == "" {
		return c.count
	}
	text, _ := os.ReadFile(c.path)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "oom_kill "); ok {
			if count, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
				return count
			}
		}
	}
	return c.count
}
