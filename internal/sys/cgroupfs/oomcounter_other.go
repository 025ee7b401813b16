//go:build !linux

package cgroupfs

// OOMCounter needs Linux.
type OOMCounter struct{}

// OpenOOMCounter returns a counter whose count is unknown.
func OpenOOMCounter(string) *OOMCounter { return &OOMCounter{} }

// Count needs Linux.
func (*OOMCounter) Count() (kills uint64, known bool) { return 0, false }

// Close does nothing.
func (*OOMCounter) Close() {}
