//go:build !linux

package cgroupfs

import (
	"errors"
	"time"
)

func readMembership(string) (map[string]string, error) { return nil, errors.ErrUnsupported }

// PIDs needs Linux.
func (Group) PIDs() ([]uint64, error) { return nil, errors.ErrUnsupported }

// CPUTime needs Linux.
func (Group) CPUTime() time.Duration { return 0 }

// OOMKills needs Linux.
func (Group) OOMKills() uint64 { return 0 }

// LimitMemory needs Linux.
func (Group) LimitMemory(int64) error { return errors.ErrUnsupported }

// Delegate needs Linux.
func (Group) Delegate(...string) {}
