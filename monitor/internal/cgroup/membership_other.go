//go:build !linux

package cgroup

import "errors"

func readMembership(string) (map[string]string, string, error) {
	return nil, "", errors.ErrUnsupported
}
