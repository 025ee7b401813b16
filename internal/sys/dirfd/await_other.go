//go:build !linux

package dirfd

func (d *Dir) signalOnCreate() bool { return false }
