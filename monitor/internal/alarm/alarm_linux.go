package alarm

import (
	"context"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Alarm is for one goroutine's use, but for Ring.
type Alarm struct {
	ctx     context.Context
	file    *os.File // nil if the kernel gave no timer
	release func() bool
	rung    atomic.Bool
}

// New returns an Alarm that works until ctx ends.
func New(ctx context.Context) *Alarm {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return &Alarm{ctx: ctx}
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	return &Alarm{ctx: ctx, file: file, release: context.AfterFunc(ctx, func() { file.Close() })}
}

// Close releases the timer.
func (a *Alarm) Close() {
	if a.file != nil {
		a.release()
		a.file.Close()
	}
}

// Ring ends the present Wait early, or else the next one. It has no effect if the
// kernel gave no timer.
func (a *Alarm) Ring() {
	if a.file == nil {
		return
	}
	a.rung.Store(true)
	if conn, err := a.file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { setTimer(fd, time.Nanosecond) }) // it fails once closed
	}
}

// Wait returns true once due has come or Ring is called, or false as soon as the
// context ends.
func (a *Alarm) Wait(due time.Time) bool {
	if a.file == nil || !a.waitOnTimerfd(due) {
		return sleep(a.ctx, due)
	}
	return a.ctx.Err() == nil
}

// waitOnTimerfd reports whether it waited until due. Setting the timer also
// resets its count, so the one raw call is all that it needs.
func (a *Alarm) waitOnTimerfd(due time.Time) (arrived bool) {
	conn, err := a.file.SyscallConn()
	if err != nil {
		return false
	}
	err = conn.Read(func(fd uintptr) (done bool) {
		left := time.Until(due)
		if left > 0 && !a.rung.Load() && !setTimer(fd, left) {
			return true
		}
		// This comes last, as setting the timer may have undone a Ring's setting.
		arrived = a.rung.Swap(false) || left <= 0
		return arrived
	})
	return arrived && err == nil
}

func setTimer(fd uintptr, after time.Duration) (ok bool) {
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
	return errno == 0
}
