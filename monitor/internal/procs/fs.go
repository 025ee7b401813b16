package procs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// procFS reads a mounted /proc through one buffer. Pids are as that mount
// shows them.
type procFS struct {
	library procfs.FS // for what is not read at every sample
	fd      int
	self    int
	// depth is how many PID namespaces ours lies below the mount's. Unless it
	// is zero, the mount's pids mean nothing to system calls.
	depth int
	// scanned holds every process's children where the kernel has no such file.
	scanned map[int][]int

	buffer keyed.Buffer
	names  []string
	dirent [4096]byte
}

func openProcFS(root string) (*procFS, error) {
	link, err := os.Readlink(root + "/self")
	if err != nil {
		return nil, fmt.Errorf("%s is not mounted, or shows a PID namespace that this process is not in: %w", root, err)
	}
	self, err := strconv.Atoi(link)
	if err != nil {
		return nil, fmt.Errorf("%s/self: %w", root, err)
	}
	library, err := procfs.NewFS(root)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: root, Err: err}
	}
	f := &procFS{library: library, fd: fd, self: self}
	f.depth = max(len(f.namespacePIDs(self))-1, 0)
	if self != os.Getpid() {
		f.depth = max(f.depth, 1)
	}
	if _, err := f.threadChildren(nil, self, link); err != nil {
		f.scanned = map[int][]int{}
	}
	return f, nil
}

func (f *procFS) close() { unix.Close(f.fd) }

// open opens one of a process's files.
func (f *procFS) open(pid int, name string) (int, error) {
	for {
		fd, err := unix.Openat(f.fd, strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// read returns one of a process's files, valid until the next read.
func (f *procFS) read(pid int, name string) ([]byte, error) {
	fd, err := f.open(pid, name)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return f.buffer.Record(fd)
}

func (f *procFS) stat(pid int) (s stat, name []byte, err error) {
	text, err := f.read(pid, "stat")
	if err != nil {
		return stat{}, nil, err
	}
	s, name, ok := parseStat(text)
	if !ok {
		return stat{}, nil, fmt.Errorf("cannot parse the stat file of process %d: %.200q", pid, text)
	}
	// A process in this state has already been added to its reaper's time.
	if s.state == 'X' {
		return stat{}, nil, unix.ESRCH
	}
	return s, name, nil
}

// gone reports whether an error means only that a process ended, or that a
// mount option hides it from us.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, os.ErrPermission)
}

// threads returns the ids of a process's threads, valid until the next call.
func (f *procFS) threads(pid int) ([]string, error) {
	fd, err := f.open(pid, "task")
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for f.names = f.names[:0]; ; {
		n, err := unix.ReadDirent(fd, f.dirent[:])
		if err != nil || n == 0 {
			return f.names, err
		}
		_, _, f.names = unix.ParseDirent(f.dirent[:n], -1, f.names)
	}
}

// children appends the pids of a process's children to pids. The kernel lists
// each under the thread that started it.
func (f *procFS) children(pids []int, pid int, threads uint64) ([]int, error) {
	if f.scanned != nil {
		return append(pids, f.scanned[pid]...), nil
	}
	if threads <= 1 {
		return f.threadChildren(pids, pid, strconv.Itoa(pid))
	}
	tids, err := f.threads(pid)
	if err != nil {
		return pids, err
	}
	for _, tid := range tids {
		if pids, err = f.threadChildren(pids, pid, tid); err != nil && !gone(err) {
			return pids, err
		}
	}
	return pids, nil
}

func (f *procFS) threadChildren(pids []int, pid int, tid string) ([]int, error) {
	fd, err := f.open(pid, "task/"+tid+"/children")
	if err != nil {
		return pids, err
	}
	defer unix.Close(fd)
	text, err := f.buffer.List(fd)
	for field := range bytes.FieldsSeq(text) {
		if child, ok := keyed.Uint(field); ok {
			pids = append(pids, int(child))
		}
	}
	return pids, err
}

// scan prepares for children, if the kernel does not list them itself.
func (f *procFS) scan() error {
	if f.scanned == nil {
		return nil
	}
	clear(f.scanned)
	all, err := f.library.AllProcs()
	for _, proc := range all {
		if s, _, err := f.stat(proc.PID); err == nil {
			f.scanned[s.parent] = append(f.scanned[s.parent], proc.PID)
		}
	}
	return err
}

// sameProgram reports whether a process runs our own executable.
func (f *procFS) sameProgram(pid int) (bool, error) {
	var ours, theirs unix.Stat_t
	if err := unix.Fstatat(f.fd, strconv.Itoa(f.self)+"/exe", &ours, 0); err != nil {
		return false, err
	}
	if err := unix.Fstatat(f.fd, strconv.Itoa(pid)+"/exe", &theirs, 0); err != nil {
		return false, err
	}
	return ours.Dev == theirs.Dev && ours.Ino == theirs.Ino, nil
}

// localPID returns a process's pid in our PID namespace, if it has one.
func (f *procFS) localPID(pid int) (int, bool) {
	if f.depth == 0 {
		return pid, true
	}
	if pids := f.namespacePIDs(pid); len(pids) > f.depth {
		return int(pids[f.depth]), true
	}
	return 0, false
}

// namespacePIDs returns a process's pid in each PID namespace that it is in,
// from the mount's downwards. It returns none before Linux 4.1.
func (f *procFS) namespacePIDs(pid int) []uint64 {
	proc, err := f.library.Proc(pid)
	if err != nil {
		return nil
	}
	status, _ := proc.NewStatus()
	return status.NSpids
}
