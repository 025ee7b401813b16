//go:build !linux

package proctree

import "syscall"

// Signal does nothing: without /proc there are no Stats.
func (Stat) Signal(syscall.Signal) {}
