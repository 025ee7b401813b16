//go:build !linux

package inplace

import (
	"errors"
	"os"
)

// SealedCopy needs Linux, as the images that call for it do.
func SealedCopy(string) (*os.File, error) { return nil, errors.ErrUnsupported }
