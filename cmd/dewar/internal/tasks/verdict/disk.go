package verdict

import (
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/text/units"
)

// DiskOverrun is that of a task which went over its disk reservation, and was not stopped for it.
type DiskOverrun struct {
	PeakBytes     uint64 `json:"peak_bytes"`
	ReservedBytes uint64 `json:"reserved_bytes"`
}

// DiskOverrunOf returns nil if there is none. The peak must be Dewar's own measurement.
func DiskOverrunOf(peakBytes, reservedBytes uint64, ending sizing.Ending) *DiskOverrun {
	use := sizing.Use{Peak: float64(peakBytes), Reserved: float64(reservedBytes), CutShort: ending.OutOfDisk}
	if !use.Overran() {
		return nil
	}
	return &DiskOverrun{PeakBytes: peakBytes, ReservedBytes: reservedBytes}
}

// Lines are for a person. They also hold of a task that was already ending when it went over.
func (o *DiskOverrun) Lines() []string {
	return []string{
		"It used " + units.Bytes(o.PeakBytes) + " of disk, over the " + units.Bytes(o.ReservedBytes) + " reserved, and was not stopped for it.",
		"With --disk-overrun stop, a running task that does so is stopped.",
	}
}
