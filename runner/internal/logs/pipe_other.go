//go:build !linux

package logs

import "errors"

func splice(_, _, _ int) (int, error) { return 0, errors.ErrUnsupported }

func tee(_, _, _ int) (int, error) { return 0, errors.ErrUnsupported }

func unread(int) int { return 0 }
