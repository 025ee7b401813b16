package gpu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	nvidiaMajor = "195"
	// Minors 254 and 255 are nvidia-modeset and nvidiactl.
	lastMinor = 253
)

// find returns the minor numbers of the GPUs that the task may open, and
// whether it is kept from opening others. If there are none, it says why.
func (c *Collector) find() (minors []uint32, isolated bool, err error) {
	// Opening a GPU can take seconds, so the list is better where there is one.
	if list, err := os.ReadFile(c.config.DeviceList); err == nil {
		if minors, all := parseDeviceList(string(list)); !all {
			if len(minors) == 0 {
				return nil, false, fmt.Errorf("%s allows no GPU: check that the agent's --isolation has gpu/nvidia", c.config.DeviceList)
			}
			return minors, true, nil
		}
	}

	entries, err := os.ReadDir(c.config.Dev)
	if err != nil {
		return nil, false, err
	}
	var openErr error
	var denied bool // any other error is a fault of the device, and no sign of isolation
	for _, entry := range entries {
		number, named := strings.CutPrefix(entry.Name(), "nvidia")
		minor, ok := parseMinor(number)
		if !named || !ok {
			continue
		}
		path := filepath.Join(c.config.Dev, entry.Name())
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			if !denied {
				openErr, denied = fmt.Errorf("opening %s: %w", path, err), errors.Is(err, os.ErrPermission)
			}
			continue
		}
		unix.Close(fd)
		minors = append(minors, minor)
	}
	slices.Sort(minors)
	switch {
	case len(minors) > 0:
		// A task that was given all of the machine's GPUs can open them all.
		return minors, denied || len(minors) <= c.config.Reserved, nil
	case errors.Is(openErr, unix.EPERM):
		return nil, false, fmt.Errorf("the device cgroup allows no GPU: check that the agent's --isolation has gpu/nvidia (%w)", openErr)
	case openErr != nil:
		return nil, false, fmt.Errorf("%w: check the device's permissions and the NVIDIA driver", openErr)
	}
	return nil, false, fmt.Errorf("there is no %s/nvidiaN: check that the NVIDIA driver is loaded and its devices are in the container", c.config.Dev)
}

// parseDeviceList returns the GPUs that v1's devices.list lets us read or
// write, or all if a wildcard does. Mesos lets every task mknod anything.
func parseDeviceList(list string) (minors []uint32, all bool) {
	for line := range strings.Lines(list) {
		rule := strings.Fields(line)
		if len(rule) != 3 || rule[0] == "b" || !strings.ContainsAny(rule[2], "rw") {
			continue
		}
		major, number, _ := strings.Cut(rule[1], ":")
		if major != "*" && major != nvidiaMajor {
			continue
		}
		if number == "*" {
			return nil, true
		}
		if minor, ok := parseMinor(number); ok {
			minors = append(minors, minor)
		}
	}
	slices.Sort(minors)
	return slices.Compact(minors), false
}

func parseMinor(text string) (uint32, bool) {
	minor, err := strconv.ParseUint(text, 10, 8)
	return uint32(minor), err == nil && minor <= lastMinor
}
