package usagefmt

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/proto/usage"
)

// labelPrefix and a Summary's JSON name make a label's key.
const labelPrefix = "dewar.usage."

// Label is one figure of a summary, as a decimal number.
type Label struct{ Key, Value string }

// figure points at a field of a Summary, which is of one of three kinds.
type figure struct {
	name    string
	float   **float64
	integer **uint64
	flag    *bool // "1" if it is set
}

func figures(s *usage.Summary, wallTime **float64) []figure {
	return []figure{
		{name: "wall_time_secs", float: wallTime},
		{name: "cpus_time_secs", float: &s.CpusTimeSecs},
		{name: "cpus_peak_rate", float: &s.CpusPeakRate},
		{name: "cpus_mean_rate", float: &s.CpusMeanRate},
		{name: "cpus_throttled_time_secs", float: &s.CpusThrottledTimeSecs},
		{name: "cpus_reserved", float: &s.CpusReserved},
		{name: "mem_peak_bytes", integer: &s.MemPeakBytes},
		{name: "mem_peak_bound_bytes", integer: &s.MemPeakBoundBytes},
		{name: "mem_tmpfs_unseen", flag: &s.MemTmpfsUnseen},
		{name: "mem_executor_bytes", integer: &s.MemExecutorBytes},
		{name: "mem_reserved_bytes", integer: &s.MemReservedBytes},
		{name: "mem_oom_kills", integer: &s.MemOomKills},
		{name: "disk_peak_bytes", integer: &s.DiskPeakBytes},
		{name: "disk_peak_bound_bytes", integer: &s.DiskPeakBoundBytes},
		{name: "disk_rest_peak_bytes", integer: &s.DiskRestPeakBytes},
		{name: "disk_peak_lower_bound", flag: &s.DiskPeakLowerBound},
		{name: "disk_reserved_bytes", integer: &s.DiskReservedBytes},
		{name: "gpus_mean_utilization_percent", float: &s.GpusMeanUtilizationPercent},
		{name: "gpus_peak_utilization_percent", float: &s.GpusPeakUtilizationPercent},
		{name: "gpus_mem_peak_bytes", integer: &s.GpusMemPeakBytes},
		{name: "gpus_mem_total_bytes", integer: &s.GpusMemTotalBytes},
		{name: "gpus_reserved", integer: &s.GpusReserved},
	}
}

// Labels returns a label for each known figure, and none for a nil summary.
func Labels(summary *usage.Summary) []Label {
	if summary == nil {
		return nil
	}
	var labels []Label
	for _, f := range figures(summary, new(&summary.WallTimeSecs)) {
		switch {
		case f.float != nil && *f.float != nil:
			rounded := math.Round(**f.float*1e6) / 1e6
			labels = append(labels, Label{labelPrefix + f.name, strconv.FormatFloat(rounded, 'f', -1, 64)})
		case f.integer != nil && *f.integer != nil:
			labels = append(labels, Label{labelPrefix + f.name, strconv.FormatUint(**f.integer, 10)})
		case f.flag != nil && *f.flag:
			labels = append(labels, Label{labelPrefix + f.name, "1"})
		}
	}
	return labels
}

// AdviceLabels returns a label for each advised amount, and none for nil.
func AdviceLabels(advice *sizing.Advice) (labels []Label) {
	if advice == nil {
		return nil
	}
	add := func(name string, amount float64) {
		if amount > 0 {
			labels = append(labels, Label{"dewar.advice." + name, strconv.FormatFloat(amount, 'f', -1, 64)})
		}
	}
	add("cpus", advice.CPUs)
	add("mem_bytes", float64(advice.MemBytes))
	add("disk_bytes", float64(advice.DiskBytes))
	add("gpus", float64(advice.GPUs))
	return labels
}

// FromLabels rebuilds a summary, ignoring labels that are not part of one. It
// returns nil if there is none.
func FromLabels(labels []Label) (*usage.Summary, error) {
	var (
		summary  usage.Summary
		wallTime *float64
	)
	for _, f := range figures(&summary, &wallTime) {
		for _, label := range labels {
			if label.Key == labelPrefix+f.name && !f.set(label.Value) {
				return nil, fmt.Errorf("label %s: %.40q is not a number of zero or more", label.Key, label.Value)
			}
		}
	}
	if wallTime == nil {
		return nil, nil
	}
	summary.WallTimeSecs = *wallTime
	return &summary, nil
}

func (f figure) set(text string) bool {
	if f.flag != nil {
		*f.flag = text == "1"
		return *f.flag || text == "0"
	}
	if f.integer != nil {
		n, err := strconv.ParseUint(text, 10, 64)
		*f.integer = &n
		return err == nil
	}
	x, err := strconv.ParseFloat(text, 64)
	*f.float = &x
	return err == nil && x >= 0 && x <= math.MaxUint64
}
