//go:build !linux

package cgroup

// Events needs Linux.
type Events struct{}

// Events returns nil.
func (*Group) Events(func()) (*Events, error) { return nil, nil }

// ExpectReclaim does nothing.
func (*Events) ExpectReclaim() {}

// ExpectOOM does nothing.
func (*Events) ExpectOOM() {}

// ExpectMove does nothing.
func (*Events) ExpectMove(uint64) (asked bool) { return false }

// Close does nothing.
func (*Events) Close() {}
