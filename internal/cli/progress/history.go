package progress

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/units"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner/task"
)

// History is what samples tell of a task. It stands in for the summary when the
// task was ended from outside. The zero value is empty.
type History struct {
	tally  sizing.Tally
	growth sizing.Growth
}

// Add counts a sample. Samples come oldest first.
func (h *History) Add(sample *usage.Sample) {
	h.tally.Add(sample)
	h.growth.Add(sample)
}

// SetHistory replaces what the display has gathered through Sample, unless h is empty.
func (d *Display) SetHistory(h History) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hasFigures(h.tally.Summary()) {
		d.history = h
	}
}

// HasSummary reports whether Finish can do without a History.
func HasSummary(status mesos.TaskStatus) bool {
	summary, _ := labelledSummary(status)
	return summary != nil
}

func labelledSummary(status mesos.TaskStatus) (*usage.Summary, error) {
	var labels []usagefmt.Label
	for _, label := range status.GetLabels().GetLabels() {
		labels = append(labels, usagefmt.Label{Key: label.Key, Value: label.GetValue()})
	}
	return usagefmt.FromLabels(labels)
}

// summarize makes a summary of the samples and the terminal update, and says in
// a few lines what the summary cannot.
func (h *History) summarize(status mesos.TaskStatus, reserved task.Resources) (s *usage.Summary, story []string) {
	s = h.tally.Summary()
	s.CpusReserved, s.GpusReserved = &reserved.CPU, new(uint64(reserved.GPU))
	s.MemReservedBytes, s.DiskReservedBytes = new(uint64(reserved.RAMBytes)), new(uint64(reserved.DiskBytes))
	switch status.GetReason() {
	case mesos.REASON_CONTAINER_LIMITATION_MEMORY:
		// The last sample may be from before the kill, and from well below the limit.
		s.MemOomKills = new(max(1, s.GetMemOomKills()))
		story = h.describeMemory(limitation(status, "mem"), s.GetMemReservedBytes())
		story = append(story, describeClimb(h.growth.Climb(), status.GetTimestamp())...)
	case mesos.REASON_CONTAINER_LIMITATION_DISK:
		if used := max(diskUsage(status.GetMessage()), limitation(status, "disk")); used > s.GetDiskPeakBytes() {
			s.DiskPeakBytes = &used
		}
		story = []string{"out of disk: the agent destroyed the container; it counts the whole sandbox, with logs and fetched files"}
	}
	return s, story
}

func (h *History) describeMemory(reached, reserved uint64) []string {
	verdict := "out of memory: the agent destroyed the container"
	if reached > 0 {
		verdict += " at " + units.Bytes(reached)
	}
	if reserved > 0 && reached > reserved {
		verdict += "; its limit is the task's " + units.Bytes(reserved) + " plus the executor's share"
	}
	rise, found := h.growth.Cause()
	if !found {
		return []string{verdict, "no sample shows what grew"}
	}
	who := "memory that no process holds, such as files in tmpfs,"
	if rise.Process != "" {
		who = label(rise.Process)
	}
	how := "to " + units.Bytes(rise.ToBytes)
	if rise.FromBytes > 0 {
		how = "from " + units.Bytes(rise.FromBytes) + " " + how
	}
	if rise.Ended > rise.Began {
		how += " within " + units.Seconds(rise.Ended-rise.Began)
	}
	return []string{verdict, fmt.Sprintf("%s grew %s", who, how)}
}

// describeClimb returns a line with the last steps before the end, or none.
func describeClimb(climb []sizing.Step, end float64) []string {
	const shown = 5
	var steps []string
	for _, step := range climb[max(0, len(climb)-shown):] {
		steps = append(steps, fmt.Sprintf("%s (%s)", units.Bytes(step.Bytes), units.Seconds(max(0, end-step.Time))))
	}
	if len(steps) == 0 {
		return nil
	}
	return []string{"memory before the end: " + strings.Join(steps, ", ")}
}

// limitation returns the bytes of a resource that the agent names, or 0.
func limitation(status mesos.TaskStatus, name string) (bytes uint64) {
	for _, resource := range status.GetLimitation().GetResources() {
		if megabytes := resource.GetScalar().GetValue(); resource.Name == name && megabytes > 0 {
			bytes += uint64(megabytes * (1 << 20))
		}
	}
	return bytes
}

// diskUsage returns the bytes that a message of Mesos's disk isolators names, or 0.
func diskUsage(message string) uint64 {
	match := regexp.MustCompile(`^Disk usage \((\d+)([KMGT]?)B\)`).FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	size, _ := strconv.ParseUint(match[1], 10, 64)
	return size << map[string]int{"K": 10, "M": 20, "G": 30, "T": 40}[match[2]]
}

// withoutStatistics cuts off the kernel's memory.stat, some 40 lines that Mesos
// appends after the kill has already changed them.
func withoutStatistics(message string) string {
	if head, _, found := strings.Cut(message, "\nMEMORY STATISTICS"); found {
		return strings.TrimRight(head, ": \n")
	}
	return message
}
