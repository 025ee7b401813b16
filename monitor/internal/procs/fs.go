package procs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// procFS reads a mounted /proc through one buffer. Its pids are that mount's.
type procFS struct {
	fd   int
	self int
	// depth is how many PID namespaces ours lies below the mount's. Unless it
	// is zero, the mount's pids mean nothing to system calls.
	depth int
	// scanned holds every process's children where the kernel has no such file.
	scanned map[int][]int

	buffer keyed.Buffer
	path   []byte
	names  []string
	dirent []byte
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
	fd, err := unix.Open(root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: root, Err: err}
	}
	f := &procFS{fd: fd, self: self}
	if status, err := f.read(self, "status"); err == nil {
		f.depth = max(len(bytes.Fields(keyed.Line(status, "NSpid:")))-1, 0)
	}
	if self != os.Getpid() {
		f.depth = max(f.depth, 1) // NSpid came with Linux 4.1
	}
	if _, err := f.threadChildren(nil, self, link); err != nil {
		f.scanned = map[int][]int{}
	}
	return f, nil
}

func (f *procFS) close() { unix.Close(f.fd) }

// open opens one of a process's files. The caller's own wait for nothing, and are
// most of an idle sample, so calls on them are raw: see keyed.Buffer.
func (f *procFS) open(pid int, names ...string) (int, error) {
	f.path = strconv.AppendInt(f.path[:0], int64(pid), 10)
	for _, name := range names {
		f.path = append(append(f.path, '/'), name...)
	}
	f.buffer.Raw = pid == f.self
	for {
		var fd int
		var err error
		if f.buffer.Raw {
			f.path = append(f.path, 0)
			fd, err = rawOpen(f.fd, f.path)
		} else {
			fd, err = unix.Openat(f.fd, string(f.path), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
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
	defer rawClose(fd)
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
	defer rawClose(fd)
	return f.list(fd, f.buffer.Raw)
}

// list returns the names in a directory, valid until the next list.
func (f *procFS) list(fd int, raw bool) ([]string, error) {
	read := unix.ReadDirent
	if raw {
		read = rawReadDirent
	}
	if f.dirent == nil {
		f.dirent = make([]byte, 4096)
	}
	for f.names = f.names[:0]; ; {
		n, err := read(fd, f.dirent)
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
	fd, err := f.open(pid, "task", tid, "children")
	if err != nil {
		return pids, err
	}
	defer rawClose(fd)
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
	if _, err := unix.Seek(f.fd, 0, io.SeekStart); err != nil {
		return err
	}
	names, err := f.list(f.fd, false)
	for _, name := range names {
		if pid, ok := keyed.Uint([]byte(name)); ok {
			if s, _, err := f.stat(int(pid)); err == nil {
				f.scanned[s.parent] = append(f.scanned[s.parent], int(pid))
			}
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
	status, _ := f.read(pid, "status")
	pids := bytes.Fields(keyed.Line(status, "NSpid:"))
	if len(pids) <= f.depth {
		return 0, false
	}
	local, ok := keyed.Uint(pids[f.depth])
	return int(local), ok
}
