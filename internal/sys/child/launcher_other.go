//go:build !linux || !(amd64 || arm64)

package child

import (
	"errors"
	"os"
)

// Launcher starts children. On this system it keeps no receipt.
type Launcher struct{}

// CheckKernel has nothing to check.
func CheckKernel() error { return nil }

// NewReceipt fails with errors.ErrUnsupported.
func NewReceipt() (*os.File, error) { return nil, errors.ErrUnsupported }

// NewLauncher ignores its file.
func NewLauncher(*os.File) (*Launcher, error) { return &Launcher{}, nil }

// Forked knows of no fork.
func (*Launcher) Forked(uint64) (pid int, ok bool) { return 0, false }

// Start is the package's Start.
func (*Launcher) Start(_ uint64, c Command, _ int) (pid int, err error) { return Start(c) }
