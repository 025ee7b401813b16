//go:build !linux

package dirfd

func (d *Dir) signalOn(uintptr) bool { return false }
