package runner

import (
	"os"
	"strconv"
	"strings"
)

// oomScoreAdj returns the oom_score_adj of a task's processes. It is above the
// caller's own, since raising it takes no privilege.
//
// In a container that is out of memory, the kernel kills the process with the most
// resident memory, counting each point as a thousandth of the limit. Without points
// that would be the executor whenever the task is many small processes. The task
// gets only those that outweigh the executor, because they also count when the
// whole machine is out of memory.
func oomScoreAdj(own int, reservedBytes int64) int {
	const (
		executorBytes = 64 << 20 // with a margin, and its pages of the binary
		unreserved    = 500      // for a limit that is not known
		highest       = 1000
	)
	if reservedBytes <= 0 {
		return min(own+unreserved, highest)
	}
	return int(min(int64(own)+1+highest*executorBytes/reservedBytes, highest))
}

// ownOOMScoreAdj returns zero on a system that has none.
func ownOOMScoreAdj() int {
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return own
}
