//go:build amd64 || arm64

package child

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file stands in for syscall.ForkExec, which can neither have the kernel
// store the child's pid in shared memory nor set the child's oom_score_adj.

// forkArgs is a Command in the kernel's terms. It is all made before the fork,
// since the child cannot allocate.
type forkArgs struct {
	path, root, dir *byte // root and dir may be nil
	argv, env       []*byte
	user            *syscall.Credential
	// files are copies with numbers from len(files), so that the child overwrites
	// none as it moves them down.
	files                []int
	openFiles            unix.Rlimit
	oomPath, oomScoreAdj []byte
	// dirFailed is set by a child that could not enter dir.
	dirFailed bool
}

func newForkArgs(c Command, oomScoreAdj int, openFiles unix.Rlimit) (a *forkArgs, err error) {
	a = &forkArgs{
		user:        c.User,
		openFiles:   openFiles,
		oomPath:     []byte("/proc/self/oom_score_adj\x00"),
		oomScoreAdj: []byte(strconv.Itoa(oomScoreAdj)),
	}
	if a.path, err = syscall.BytePtrFromString(c.program()); err != nil {
		return nil, err
	}
	if a.root, err = optionalPath(c.Root); err != nil {
		return nil, err
	}
	if a.dir, err = optionalPath(c.Dir); err != nil {
		return nil, err
	}
	if a.argv, err = syscall.SlicePtrFromStrings(c.Argv); err != nil {
		return nil, err
	}
	if a.env, err = syscall.SlicePtrFromStrings(c.Env); err != nil {
		return nil, err
	}
	for _, file := range c.Files {
		fd, err := copyDescriptor(file, len(c.Files))
		if err != nil {
			a.close()
			return nil, err
		}
		a.files = append(a.files, fd)
	}
	return a, nil
}

func optionalPath(path string) (*byte, error) {
	if path == "" {
		return nil, nil
	}
	return syscall.BytePtrFromString(path)
}

// copyDescriptor takes a nil file for the null device.
func copyDescriptor(file *os.File, lowest int) (fd int, err error) {
	if file == nil {
		if file, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
			return 0, err
		}
		defer file.Close()
	}
	defer runtime.KeepAlive(file)
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, lowest)
}

func (a *forkArgs) close() {
	for _, fd := range a.files {
		_ = unix.Close(fd) // the file is still open elsewhere
	}
}

// start returns once the child has called exec, or has set r.errno.
func (a *forkArgs) start(r *receipt) (pid int, err error) {
	// No handler of Go's may run in the child.
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	defer maskSignals(&all)()
	if pid = a.fork(r); pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, nil
}

// vfork is clone(2) for a child that shares the caller's stack. It returns what the
// kernel does: zero in the child, and in the parent the pid, or minus an errno.
//
//go:noescape
func vfork(flags uintptr, storePID *int32) int

// The child runs in the parent's memory, with no runtime behind it. So the functions
// below make only raw system calls, and neither grow the stack nor store a pointer.
// The child never returns from fork, and the parent does so at once.

//go:noinline
//go:nosplit
//go:norace
//go:nocheckptr
func (a *forkArgs) fork(r *receipt) int {
	const flags = unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PARENT_SETTID | uintptr(unix.SIGCHLD)
	if pid := vfork(flags, &r.pid); pid != 0 {
		return pid
	}
	r.errno = a.exec()
	for {
		_ = call(unix.SYS_EXIT, 127, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func (a *forkArgs) exec() (errno syscall.Errno) {
	if errno = call(unix.SYS_SETSID, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	// Opened while /proc is there and the file is ours. Written as the task's user,
	// since a value that root writes also becomes the lowest that the task may set.
	oom, _, oomErrno := syscall.RawSyscall6(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&a.oomPath[0])), unix.O_WRONLY|unix.O_CLOEXEC, 0, 0, 0)
	if a.root != nil {
		if errno = call(unix.SYS_CHROOT, uintptr(unsafe.Pointer(a.root)), 0, 0, 0); errno != 0 {
			return errno
		}
	}
	if errno = a.setUser(); errno != 0 {
		return errno
	}
	if oomErrno == 0 {
		_ = call(unix.SYS_WRITE, oom, uintptr(unsafe.Pointer(&a.oomScoreAdj[0])), uintptr(len(a.oomScoreAdj)), 0)
	}
	if a.dir != nil {
		if errno = call(unix.SYS_CHDIR, uintptr(unsafe.Pointer(a.dir)), 0, 0, 0); errno != 0 {
			a.dirFailed = true
			return errno
		}
	}
	for to, from := range a.files {
		if errno = call(unix.SYS_DUP3, uintptr(from), uintptr(to), 0, 0); errno != 0 {
			return errno
		}
	}
	// This fails if an operator has since lowered the hard limit, which then stands.
	_ = call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&a.openFiles)), 0)
	resetSignals()
	errno = call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(a.path)), uintptr(unsafe.Pointer(&a.argv[0])), uintptr(unsafe.Pointer(&a.env[0])), 0)
	return errno
}

//go:nosplit
//go:norace
//go:nocheckptr
func (a *forkArgs) setUser() (errno syscall.Errno) {
	if a.user == nil {
		return 0
	}
	if groups := a.user.Groups; !a.user.NoSetGroups {
		if errno = call(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0, 0); errno != 0 {
			return errno
		}
	}
	if errno = call(unix.SYS_SETGID, uintptr(a.user.Gid), 0, 0, 0); errno != 0 {
		return errno
	}
	errno = call(unix.SYS_SETUID, uintptr(a.user.Uid), 0, 0, 0)
	return errno
}

// resetSignals gives every signal its default action, and then unblocks them all.
// Only SIGKILL and SIGSTOP refuse.
//
//go:nosplit
//go:norace
//go:nocheckptr
func resetSignals() {
	const signals, setBytes = 64, 8
	var zero [4]uint64 // a struct sigaction, and an empty set
	for number := uintptr(1); number <= signals; number++ {
		_ = call(unix.SYS_RT_SIGACTION, number, uintptr(unsafe.Pointer(&zero)), 0, setBytes)
	}
	_ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&zero)), 0, setBytes)
}

// call keeps its callers' frames small enough for a build without optimizations.
//
//go:nosplit
//go:norace
func call(number, a1, a2, a3, a4 uintptr) (errno syscall.Errno) {
	_, _, errno = syscall.RawSyscall6(number, a1, a2, a3, a4, 0, 0)
	return errno
}
