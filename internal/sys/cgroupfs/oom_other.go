//go:build !linux

package cgroupfs

import "errors"

// OOMWatch needs Linux.
type OOMWatch struct{}

// WatchOOM needs Linux.
func (Group) WatchOOM() (*OOMWatch, error) { return nil, errors.ErrUnsupported }

// Occurred needs Linux.
func (*OOMWatch) Occurred() bool { return false }

// Wait needs Linux.
func (*OOMWatch) Wait() bool { return false }

// Close needs Linux.
func (*OOMWatch) Close() error { return nil }
