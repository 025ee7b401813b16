//go:build !linux

package agent

import (
	"errors"
	"os"
	"syscall"
)

// reservePort leaves the choice to the first listener.
func reservePort() (address string, release func(), err error) {
	return loopback + ":0", func() {}, nil
}

func (cgroup) start(string, []string, os.ProcAttr) (*os.Process, error) {
	return nil, errors.ErrUnsupported
}

func inPIDNamespace(string, []string, *syscall.SysProcAttr) (string, []string, error) {
	return "", nil, errors.New("a PID namespace needs Linux")
}
