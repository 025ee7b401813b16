//go:build !linux

package sandbox

import "errors"

func onMainThread() bool { return false }

func setUpImage(Config) error { return errors.New("file system images need Linux") }
