package cgroup

import "github.com/containerd/cgroups/v3"

// readMembership returns the group of each v1 controller, and that of v2.
func readMembership(file string) (map[string]string, string, error) {
	return cgroups.ParseCgroupFileUnified(file)
}
