package cgroupfs

import (
	"errors"
	"os"
	"syscall"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"golang.org/x/sys/unix"
)

// An OOMWatch tells when a group runs out of memory, which comes before the
// kernel kills for it. Under v1 that includes an ancestor that reaches its own
// limit, and under v2 a descendant. It is safe for concurrent use.
type OOMWatch struct {
	group Group
	// events is an eventfd under v1, and an inotify instance under v2.
	events *os.File
	conn   syscall.RawConn
}

// WatchOOM fails without the memory controller. Close the result before the
// group is removed, which v1 reports in the same way.
func (g Group) WatchOOM() (*OOMWatch, error) {
	fd, err := g.oomEvents()
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	w := &OOMWatch{group: g, events: os.NewFile(uintptr(fd), g.Dir)}
	w.conn, err = w.events.SyscallConn()
	return w, err
}

func (g Group) oomEvents() (int, error) {
	if g.V2 {
		fd, _, err := manager(g.Dir, "/").MemoryEventFD()
		return fd, err
	}
	group, err := cgroup1.Load(cgroup1.StaticPath(g.v1Path()), cgroup1.WithHierarchy(func() ([]cgroup1.Subsystem, error) {
		return []cgroup1.Subsystem{cgroup1.NewMemory("/")}, nil
	}))
	if err != nil {
		return 0, err
	}
	fd, err := group.OOMEventFD()
	return int(fd), err
}

// Occurred reports, without waiting, whether the group has run out of memory.
func (w *OOMWatch) Occurred() (occurred bool) {
	_ = w.conn.Control(func(fd uintptr) { occurred = w.occurred(fd) }) // It fails once closed.
	return occurred
}

func (w *OOMWatch) occurred(fd uintptr) bool {
	if w.group.V2 {
		stats, _ := manager(w.group.Dir, "/").StatFiltered(cgroup2.StatMemoryEvents)
		return stats.GetMemoryEvents().GetOom() > 0
	}
	// The eventfd is never read, so it stays ready.
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// Wait returns true once the group has run out of memory, or false once the
// watch is closed.
func (w *OOMWatch) Wait() bool {
	return nil == w.conn.Read(func(fd uintptr) bool {
		var discarded [4096]byte
		for w.group.V2 {
			if n, _ := unix.Read(int(fd), discarded[:]); n <= 0 {
				break
			}
		}
		return w.occurred(fd)
	})
}

// Close ends the watch.
func (w *OOMWatch) Close() error { return w.events.Close() }
