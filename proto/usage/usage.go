// Package usage holds the samples that Dewar's monitor takes of a task. They
// are protocol buffers in usage files, and JSON through encoding/json
// everywhere else. A nil field is a figure that is unknown.
package usage

import (
	"math"
	"time"
)

//go:generate sh -c "go build -o ../../.cache/bin/ github.com/gogo/protobuf/protoc-gen-gogofaster && gogo=$DOLLAR(go list -m -f '{{.Dir}}' github.com/gogo/protobuf) && protoc --plugin=../../.cache/bin/protoc-gen-gogofaster -I . -I $DOLLAR{gogo} -I $DOLLAR{gogo}/protobuf --gogofaster_out=. usage.proto"

// The values of Sample.Collector.
const (
	CollectorProcess = "process"
	CollectorGPU     = "gpu"
	CollectorDisk    = "disk"
)

// Time returns the timestamp.
func (m *Sample) Time() time.Time {
	return time.UnixMicro(int64(math.Round(m.GetTimestamp() * 1e6)))
}

// Stale reports whether the collector should have followed this sample with
// another by now: it is older than three intervals and five seconds.
func (m *Sample) Stale(now time.Time) bool {
	return now.Sub(m.Time()).Seconds() > 3*m.GetIntervalSecs()+5
}

// Latest holds the newest record of each kind. The zero value is empty.
type Latest struct {
	Process, GPU, Disk *Sample
	Summary            *Summary
}

// Add keeps the sample, without copying it, in place of the one before it from
// the same collector. It ignores collectors that it does not know.
func (l *Latest) Add(sample *Sample) {
	switch sample.Collector {
	case CollectorProcess:
		l.Process = sample
	case CollectorGPU:
		l.GPU = sample
	case CollectorDisk:
		l.Disk = sample
	}
	if sample.Summary != nil {
		l.Summary = sample.Summary
	}
}

// Merged returns the figures of all collectors as one sample, or nil if there
// are none. Its timestamp and interval are the newest sample's, and it shares
// memory with the samples.
func (l *Latest) Merged() *Sample {
	if l.Process == nil && l.GPU == nil && l.Disk == nil {
		return nil
	}
	var merged Sample
	if l.Process != nil {
		merged = *l.Process
	}
	if gpu := l.GPU; gpu != nil {
		merged.Gpus, merged.GpusHostWide = gpu.Gpus, gpu.GpusHostWide
	}
	if disk := l.Disk; disk != nil {
		merged.DiskUsedBytes, merged.DiskLimitBytes = disk.DiskUsedBytes, disk.DiskLimitBytes
		merged.DiskMethod, merged.DiskLowerBound = disk.DiskMethod, disk.DiskLowerBound
		merged.DiskPeakBytes, merged.DiskPeakLowerBound = disk.DiskPeakBytes, disk.DiskPeakLowerBound
		merged.DiskPeakBoundBytes, merged.DiskRestBytes = disk.DiskPeakBoundBytes, disk.DiskRestBytes
		merged.DiskSampleCpuSecs, merged.DiskSampleDurationSecs = disk.DiskSampleCpuSecs, disk.DiskSampleDurationSecs
	}
	for _, other := range []*Sample{l.GPU, l.Disk} {
		if other != nil && other.Timestamp >= merged.Timestamp {
			merged.Timestamp, merged.IntervalSecs = other.Timestamp, other.IntervalSecs
		}
	}
	merged.Collector = ""
	return &merged
}

// GPUTotals returns the mean utilisation of the sample's GPUs and the sums of
// their memory. Each is nil unless every device reported it.
func (m *Sample) GPUTotals() (utilizationPercent *float64, memUsedBytes, memTotalBytes *uint64) {
	if len(m.GetGpus()) == 0 {
		return nil, nil, nil
	}
	utilizationPercent, memUsedBytes, memTotalBytes = new(float64), new(uint64), new(uint64)
	for _, gpu := range m.Gpus {
		utilizationPercent = add(utilizationPercent, gpu.UtilizationPercent)
		memUsedBytes = add(memUsedBytes, gpu.MemUsedBytes)
		memTotalBytes = add(memTotalBytes, gpu.MemTotalBytes)
	}
	if utilizationPercent != nil {
		*utilizationPercent /= float64(len(m.Gpus))
	}
	return utilizationPercent, memUsedBytes, memTotalBytes
}

func add[T uint64 | float64](sum, term *T) *T {
	if sum == nil || term == nil {
		return nil
	}
	*sum += *term
	return sum
}
