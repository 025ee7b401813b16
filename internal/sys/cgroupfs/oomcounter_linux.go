package cgroupfs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Notify has the kernel signal an eventfd at an event of a v1 memory group. The
// path and the argument choose the event, as in cgroup.event_control. It lasts
// until the eventfd is closed. (The library cannot put two events on one eventfd.)
func Notify(eventfd int, path, argument string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	controlPath := filepath.Join(filepath.Dir(path), "cgroup.event_control")
	control, err := unix.Open(controlPath, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(control)
		_, err = unix.Write(control, fmt.Appendf(nil, "%d %d %s", eventfd, fd, argument))
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: controlPath, Err: err}
	}
	return nil
}

// NewEventFD returns a non-blocking eventfd on which Notify has been called.
func NewEventFD(path, argument string) (int, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return -1, err
	}
	if err := Notify(fd, path, argument); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// OOMCounter counts the processes of a group that the kernel kills for lack of
// memory. It is not safe for concurrent use.
//
// Under v1 it also listens for the notification that comes just before a kill.
// That is the only sign before Linux 4.13, and on later kernels Mesos may destroy
// the container before the count has moved.
type OOMCounter struct {
	dir           string
	file, eventfd int // -1 if absent
	notified      uint64
	buffer        [256]byte
}

// OpenOOMCounter opens v1's memory.oom_control or v2's memory.events. If it
// cannot, the count is unknown.
func OpenOOMCounter(path string) *OOMCounter {
	c := &OOMCounter{dir: filepath.Dir(path), eventfd: -1}
	c.file, _ = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if filepath.Base(path) == "memory.oom_control" {
		c.eventfd, _ = NewEventFD(path, "")
	}
	return c
}

// EventFD returns a descriptor that is readable from a notification until the
// next Count, or -1.
func (c *OOMCounter) EventFD() int { return c.eventfd }

// Count returns the number of kills. Where the kernel does not count them, it is
// the number of calls that found a new notification.
func (c *OOMCounter) Count() (kills uint64, known bool) {
	if c.file < 0 {
		return 0, false
	}
	if c.eventfd >= 0 {
		// A group is also notified when an ancestor runs out of memory.
		if _, err := unix.Read(c.eventfd, c.buffer[:8]); err == nil && c.reachedLimit() {
			c.notified++
		}
	}
	n, err := unix.Pread(c.file, c.buffer[:], 0)
	if err != nil {
		return 0, false
	}
	if kills, ok := parseOOMKills(c.buffer[:n]); ok {
		// One kill can have several notifications.
		return max(kills, min(c.notified, 1)), true
	}
	return c.notified, c.eventfd >= 0
}

func parseOOMKills(text []byte) (uint64, bool) {
	for line := range bytes.Lines(text) {
		if value, ok := bytes.CutPrefix(line, []byte("oom_kill ")); ok {
			return parseNumber(value)
		}
	}
	return 0, false
}

func parseNumber(text []byte) (uint64, bool) {
	n, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 64)
	return n, err == nil
}

// reachedLimit allows a tenth for the charge that was refused.
func (c *OOMCounter) reachedLimit() bool {
	read := func(name string) uint64 {
		text, _ := os.ReadFile(filepath.Join(c.dir, name))
		n, _ := parseNumber(text)
		return n
	}
	return read("memory.max_usage_in_bytes") >= read("memory.limit_in_bytes")/10*9
}

// Close releases the descriptors.
func (c *OOMCounter) Close() {
	for _, fd := range []*int{&c.file, &c.eventfd} {
		if *fd >= 0 {
			unix.Close(*fd)
			*fd = -1
		}
	}
}
