package engine

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/dewar/dewar/internal/child"
)

// oomCounter follows the "oom_kill N" line of a cgroup file. The kernel says
// nothing else about why a process got SIGKILL.
type oomCounter struct {
	path      string
	explained int
}

func newOOMCounter(path string) oomCounter {
	c := oomCounter{path: path}
	c.explained = c.read()
	return c
}

// explains reports whether a run that ended so was killed for lack of memory,
// itself or, as a shell reports it, in a child.
func (c *oomCounter) explains(code child.Code) bool {
	count := c.read()
	killed := code == -child.Code(syscall.SIGKILL) || code == 128+child.Code(syscall.SIGKILL)
	if killed && count > c.explained {
		c.explained++
		return true
	}
	// Kills that no run ended of are not held against a later one.
	c.explained = count
	return false
}

// read returns the count, unchanged if it cannot be read.
func (c *oomCounter) read() int {
	if c.path == "" {
		return c.explained
	}
	text, _ := os.ReadFile(c.path)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "oom_kill "); ok {
			if count, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
				return count
			}
		}
	}
	return c.explained
}
