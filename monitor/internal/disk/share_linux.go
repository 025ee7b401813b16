package disk

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const maxSlots = 64

// claimShare takes one task's part of the inotify limits, which all of a user's
// processes draw on. Closing the descriptor gives it back.
func claimShare() (fd int, err error) {
	instances, err := inotifyLimit("max_user_instances")
	if err != nil {
		return -1, err
	}
	watches, err := inotifyLimit("max_user_watches")
	if err != nil {
		return -1, err
	}
	return claimSlot(fmt.Sprintf("@dewar/inotify/%d/", os.Geteuid()), instances, watches)
}

// claimSlot divides a quarter of the instances and half of the watches among the
// executors of a host. A slot is held by binding an abstract socket name, which needs
// no common directory and is given back by the kernel however the holder ends. The
// socket never listens.
func claimSlot(prefix string, instances, watches int) (fd int, err error) {
	fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("claiming a share of inotify: %w", err)
	}
	for slot := range min(instances/4, watches/2/maxWatches, maxSlots) {
		if unix.Bind(fd, &unix.SockaddrUnix{Name: prefix + strconv.Itoa(slot)}) == nil {
			return fd, nil
		}
	}
	_ = unix.Close(fd)
	return -1, errors.New("nothing is left of Dewar's share of inotify (raise fs.inotify.max_user_instances and max_user_watches)")
}

func inotifyLimit(name string) (int, error) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/" + name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}
