package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/monitor/internal/keyed"
)

// Events passes on the kernel's notifications about a group's memory: that it has
// run out, that it is at its limit and must reclaim, and in v1 that its charge has
// moved. A nil Events has none.
//
// Reclaim is reported hundreds of times a second, and Go's poller would wake for
// each. So the descriptors are in an epoll set of their own, where one that has
// fired is silent until it is asked for again.
type Events struct {
	epoll   *os.File
	reclaim int // v1's eventfd, or v2's memory.events
	v2      bool

	reclaimFired, moveFired atomic.Bool
	moves                   chan uint64 // requests for watchMoves; nil in v2
}

// The sources, as epoll returns them.
const (
	sourceOOM = iota
	sourceReclaim
	sourceMove
)

// Events calls notify, on another goroutine, at each notification. It returns nil
// and no error if the task has no memory group.
func (g *Group) Events(notify func()) (*Events, error) {
	e := &Events{}
	dir := g.own["memory"].Dir
	var err error
	switch path := g.OOMCounterPath(); {
	case path == "":
		return nil, nil
	case dir != "":
		e.reclaim, err = cgroupfs.NewEventFD(filepath.Join(dir, "memory.pressure_level"), "low")
	default:
		// Reaching the limit is an event of the group that has the limit.
		if container := g.container(); container != "" {
			path = filepath.Join(container, "memory.events")
		}
		e.v2 = true
		e.reclaim, err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(e.reclaim))
	}
	err = unix.SetNonblock(fd, true)
	e.epoll = os.NewFile(uintptr(fd), "epoll")
	err = errors.Join(err, e.listenForReclaim(unix.EPOLL_CTL_ADD))
	if oom := g.oomCounter().EventFD(); oom >= 0 {
		err = errors.Join(err, e.control(unix.EPOLL_CTL_ADD, oom, sourceOOM, unix.EPOLLIN|unix.EPOLLET))
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	if !e.v2 {
		e.moves = make(chan uint64, 1)
		e.moveFired.Store(true)
		go e.watchMoves(filepath.Join(dir, "memory.usage_in_bytes"))
	}
	go e.receive(notify)
	return e, nil
}

func (e *Events) control(op, fd int, source int32, events uint32) error {
	conn, err := e.epoll.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(epoll uintptr) {
		err = unix.EpollCtl(int(epoll), op, fd, &unix.EpollEvent{Events: events, Fd: source})
	})
	return errors.Join(closed, err)
}

// receive runs until Close.
func (e *Events) receive(notify func()) {
	conn, err := e.epoll.SyscallConn()
	if err != nil {
		return
	}
	var ready [3]unix.EpollEvent
	_ = conn.Read(func(epoll uintptr) (done bool) {
		n, _ := unix.EpollWait(int(epoll), ready[:], 0)
		for _, event := range ready[:max(n, 0)] {
			switch event.Fd {
			case sourceReclaim:
				e.reclaimFired.Store(true)
			case sourceMove:
				e.moveFired.Store(true)
			}
			notify()
		}
		return false
	})
}

// ExpectReclaim asks for one notification, when the group next has to reclaim.
func (e *Events) ExpectReclaim() {
	if e != nil && e.reclaimFired.Swap(false) {
		_ = e.listenForReclaim(unix.EPOLL_CTL_MOD) // it changes an entry that exists
	}
}

// ExpectOOM makes sure of a notification when the group runs out of memory. Version 2
// has one source for that and for reclaim, and reports it at most every 10 ms.
func (e *Events) ExpectOOM() {
	if e != nil && e.v2 {
		e.ExpectReclaim()
	}
}

// listenForReclaim reads the descriptor first, which discards past events.
func (e *Events) listenForReclaim(op int) error {
	var discard [8]byte
	if e.v2 {
		_, _ = unix.Pread(e.reclaim, discard[:], 0)
		return e.control(op, e.reclaim, sourceReclaim, unix.EPOLLPRI|unix.EPOLLONESHOT)
	}
	_, _ = unix.Read(e.reclaim, discard[:])
	return e.control(op, e.reclaim, sourceReclaim, unix.EPOLLIN|unix.EPOLLONESHOT)
}

// ExpectMove asks for one notification, when the group's charge has risen or
// fallen by so many bytes. It does nothing, and returns false, in v2 and while an
// earlier request stands.
func (e *Events) ExpectMove(bytes uint64) (asked bool) {
	if e == nil || !e.moveFired.Swap(false) {
		return false
	}
	select {
	case e.moves <- bytes:
	default:
	}
	return true
}

// watchMoves has a goroutine to itself, because the kernel takes some tens of
// milliseconds to set a threshold. After a failure there are no more moves.
func (e *Events) watchMoves(usagePath string) {
	usage := func() uint64 {
		text, _ := os.ReadFile(usagePath)
		n, _ := keyed.Uint(text)
		return n
	}
	for bytes, open := <-e.moves; open; {
		from := usage()
		low, high := from-min(from, bytes), from+bytes
		fd, err := cgroupfs.NewEventFD(usagePath, strconv.FormatUint(high, 10))
		if err != nil {
			return
		}
		err = e.control(unix.EPOLL_CTL_ADD, fd, sourceMove, unix.EPOLLIN|unix.EPOLLONESHOT)
		if err == nil && cgroupfs.Notify(fd, usagePath, strconv.FormatUint(low, 10)) == nil {
			// A threshold that was crossed before it was set does not fire.
			if now := usage(); now < low || now >= high {
				_, _ = unix.Write(fd, []byte{0: 1, 7: 0})
			}
		}
		bytes, open = <-e.moves
		unix.Close(fd)
	}
}

// Close ends the notifications. It does not wait for the kernel.
func (e *Events) Close() {
	if e == nil {
		return
	}
	e.epoll.Close()
	unix.Close(e.reclaim)
	if e.moves != nil {
		close(e.moves)
	}
}
