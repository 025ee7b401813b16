//go:build !linux

package sandbox

import "errors"

func onMainThread() bool { return false }

func assemble(Config) error { return errors.New("file system images need Linux") }
