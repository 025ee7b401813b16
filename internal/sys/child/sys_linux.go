package child

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Self returns a path that starts the running binary again, even if a package
// upgrade has replaced the file since.
func Self() (string, error) {
	const path = "/proc/self/exe"
	if _, err := os.Stat(path); err != nil {
		return os.Args[0], nil
	}
	return path, nil
}

// Adopt makes the calling process the parent of its orphaned descendants, and
// stops its children from inheriting the descriptors and ignored signals that it did.
func Adopt() error {
	closeOnExec()
	catchIgnoredSignals()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a child subreaper: %w", err)
	}
	return nil
}

// Disown leaves orphans to init again, before an exec of a program that would not reap them.
func Disown() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) // if this fails, so did Adopt
}

func closeOnExec() {
	if unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC) == nil {
		return
	}
	entries, _ := os.ReadDir("/proc/self/fd") // before Linux 5.11; without /proc there is no other way
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
}

// catchIgnoredSignals swaps each ignored signal's disposition for a handler
// that does nothing: exec resets a handler, but keeps a signal ignored.
func catchIgnoredSignals() {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "SigIgn:\t")
	field, _, _ := strings.Cut(rest, "\n")
	ignored, _ := strconv.ParseUint(field, 16, 64) // unreadable means none known
	for number := 1; ignored != 0; number, ignored = number+1, ignored>>1 {
		switch {
		case ignored&1 == 0:
		case number >= 32 && number <= 34:
			// These are the C library's, so Go will not catch them; yet glibc's
			// posix_spawn leaves them ignored. Nobody sends them, so the default is safe.
			var byDefault [4]uint64 // a zero struct sigaction
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
		default:
			signal.Notify(make(chan os.Signal, 1), syscall.Signal(number))
		}
	}
}

// unblockSignals empties the thread's signal mask, which a child inherits,
// until the returned function is called.
func unblockSignals() (restore func()) { return maskSignals(&unix.Sigset_t{}) }

func maskSignals(mask *unix.Sigset_t) (restore func()) {
	runtime.LockOSThread()
	var old unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, mask, &old) // fails only on bad arguments
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		runtime.UnlockOSThread()
	}
}

// childInfo is the layout of a siginfo_t for SIGCHLD.
type childInfo struct {
	_, _, code int32
	_          [0]uintptr
	pid        int32
	_          uint32
	status     int32
}

// Peek returns a child that has ended, if any, and leaves it a zombie until
// Reap, so that its exit outlives a caller that dies before recording it.
func Peek() (exit Exit, ok bool) {
	const exited = 1 // CLD_EXITED
	var raw unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &raw, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	info := (*childInfo)(unsafe.Pointer(&raw))
	switch {
	case err != nil || info.pid == 0:
		return Exit{}, false
	case info.code == exited:
		return Exit{PID: int(info.pid), Code: Code(info.status)}, true
	}
	return Exit{PID: int(info.pid), Code: Code(-info.status)}, true
}

// Childless reports whether the caller has no children, living or not.
func Childless() bool { return !hasChild(unix.P_ALL, 0) }

func isChild(pid int) bool { return hasChild(unix.P_PID, pid) }

func hasChild(idType, id int) bool {
	var raw unix.Siginfo
	return !errors.Is(unix.Waitid(idType, id, &raw, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}
