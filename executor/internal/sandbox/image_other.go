//go:build !linux

package sandbox

import "errors"

func onMainThread() bool { return false }

func unshareMounts() error { return errors.New("file system images need Linux") }

func setUpImage(Config) error { return unshareMounts() }
