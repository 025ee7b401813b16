//go:build amd64 || arm64

package child

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Launcher starts children that can be found again if the caller is killed, even
// in the middle of a fork. The kernel itself writes each child's pid to a receipt,
// a file that another process holds too, before the child runs.
//
// It is for one goroutine's use.
type Launcher struct {
	receipt   *receipt
	openFiles unix.Rlimit
}

// receipt is the content of the file. It describes the newest fork.
type receipt struct {
	key   uint64
	pid   int32
	errno syscall.Errno // why the child could not exec
}

// CheckKernel fails if no Launcher can work here.
func CheckKernel() error {
	receipt, err := NewReceipt()
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return errors.New("memfd_create is missing or forbidden here: Dewar needs Linux 3.17 or later, and a seccomp profile that allows that call")
	}
	receipt.Close() // any other failure may pass, and is reported with the task
	return nil
}

// NewReceipt returns an empty receipt, for one Launcher after another.
func NewReceipt() (*os.File, error) {
	fd, err := unix.MemfdCreate("receipt", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "receipt")
	if _, err := file.Write(make([]byte, unsafe.Sizeof(receipt{}))); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// NewLauncher takes over a file from NewReceipt. A process can call it only once.
func NewLauncher(file *os.File) (*Launcher, error) {
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, int(unsafe.Sizeof(receipt{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the receipt: %w", err)
	}
	return &Launcher{receipt: (*receipt)(unsafe.Pointer(&memory[0])), openFiles: inheritedOpenFiles()}, nil
}

// inheritedOpenFiles returns the limit on open files that the process started
// with, which is the one for its children. Go raises it at start-up, and shows the
// original only by restoring it for an exec. These calls fail only on bad arguments.
func inheritedOpenFiles() unix.Rlimit {
	var raised, inherited unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &inherited)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return inherited
}

// Forked returns the pid of the child that was started with key, if that was the
// last Start with this receipt, in any process, and it made a child.
func (l *Launcher) Forked(key uint64) (pid int, ok bool) {
	return int(l.receipt.pid), l.receipt.key == key && l.receipt.pid != 0
}

// Start is the package's Start, except that c has no Enter. The child's
// oom_score_adj is oomScoreAdj, unless the kernel refuses that.
func (l *Launcher) Start(key uint64, c Command, oomScoreAdj int) (pid int, err error) {
	c.statPaths()
	pid, err = l.start(key, c, oomScoreAdj)
	if shell, needed := c.inShell(err); needed {
		pid, err = l.start(key, shell, oomScoreAdj)
	}
	if err != nil {
		return 0, c.startError(err)
	}
	return pid, nil
}

func (l *Launcher) start(key uint64, c Command, oomScoreAdj int) (pid int, err error) {
	args, err := newForkArgs(c, oomScoreAdj, l.openFiles)
	if err != nil {
		return 0, err
	}
	defer args.close()

	// In this order, so that the last child's pid is never seen under the new key.
	atomic.StoreInt32(&l.receipt.pid, 0)
	l.receipt.key, l.receipt.errno = key, 0
	if pid, err = args.start(l.receipt); err != nil {
		return 0, err
	}
	if errno := l.receipt.errno; errno != 0 {
		atomic.StoreInt32(&l.receipt.pid, 0)
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
		if args.dirFailed {
			return 0, fmt.Errorf("%w %s: %w", ErrDir, c.Dir, errno)
		}
		return 0, errno
	}
	return pid, nil
}
