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

// share is one task's part of the inotify limits, which all of a user's
// processes draw on. The executors of a host have a quarter of the instances
// and half of the watches between them, divided into slots; one task holds at
// most half of the slots. Tasks that could do without begin in the upper half, so
// they cannot crowd out those with large trees.
//
// A slot is held by binding an abstract socket name, which needs no common
// directory and is given back by the kernel however the holder ends. The socket
// never listens.
type share struct {
	prefix         string
	slots          int
	watchesPerSlot int
	first          int // the lowest slot that it may take
	held           []int
}

// newShare returns a share with one slot.
func newShare(spare bool) (*share, error) {
	instances, err := inotifyLimit("max_user_instances")
	if err != nil {
		return nil, err
	}
	watches, err := inotifyLimit("max_user_watches")
	if err != nil {
		return nil, err
	}
	s := divide(fmt.Sprintf("@dewar/inotify/%d/", os.Geteuid()), instances, watches)
	return s, s.claim(spare)
}

// claim takes the first slot.
func (s *share) claim(spare bool) error {
	if spare {
		s.first = s.slots / 2
	}
	err := s.cover(1)
	s.first = 0
	return err
}

func divide(prefix string, instances, watches int) *share {
	slots := min(instances/4, maxSlots)
	return &share{prefix: prefix, slots: slots, watchesPerSlot: watches / 2 / max(1, slots)}
}

func inotifyLimit(name string) (int, error) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/" + name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// cover takes slots until they allow that many watches.
func (s *share) cover(watches int) error {
	for len(s.held)*s.watchesPerSlot < watches {
		if len(s.held) >= s.slots/2 || s.watchesPerSlot == 0 {
			return fmt.Errorf("it has more directories than a task's share of %d watches (raise fs.inotify.max_user_watches)",
				len(s.held)*s.watchesPerSlot)
		}
		if err := s.takeSlot(); err != nil {
			return err
		}
	}
	return nil
}

func (s *share) takeSlot() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("claiming a share of inotify: %w", err)
	}
	for slot := s.first; slot < s.slots; slot++ {
		err = unix.Bind(fd, &unix.SockaddrUnix{Name: s.prefix + strconv.Itoa(slot)})
		if err == nil {
			s.held = append(s.held, fd)
			return nil
		}
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.EADDRINUSE) {
		return errors.New("other tasks hold Dewar's whole share of inotify (raise fs.inotify.max_user_instances and max_user_watches)")
	}
	return fmt.Errorf("claiming a share of inotify: %w", err)
}

func (s *share) release() {
	for _, fd := range s.held {
		_ = unix.Close(fd)
	}
	s.held = nil
}
