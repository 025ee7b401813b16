// Package child starts, finds, signals and reaps child processes.
//
// The executor and the runner are subreapers: orphans become their children,
// so each must wait for any child, and that steals exits from os/exec. All
// their waiting therefore goes through this package. The runner calls Peek and
// Reap from its one loop; the executor's goroutines share a Reaper.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Command describes a program to start.
type Command struct {
	// Argv[0] is the program's path, unless Path is set. No search is made.
	Argv []string
	Path string
	Env  []string
	// Root, if set, is the root directory. Dir and the program are within it.
	Root string
	Dir  string
	// User, if set, replaces the caller's ids.
	User *syscall.Credential
	// Files become descriptors 0, 1, 2 and so on. Nil is the null device.
	Files []*os.File
	// Enter, if set, is given the fork to call on a thread of its choice: one
	// in another mount namespace.
	Enter func(fork func())
	// SpareGroup keeps a Reaper from killing its group with it.
	SpareGroup bool
	// ShellFallback gives sh a script that has no "#!" line, as execvp does.
	ShellFallback bool
}

// Start starts c as the leader of a new session, with no signal blocked, and
// returns its pid once the program is running.
func Start(c Command) (pid int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	defer forks.Add(1)

	attr := &syscall.ProcAttr{
		Dir: c.Dir,
		Env: c.Env,
		Sys: &syscall.SysProcAttr{Setsid: true, Chroot: c.Root, Credential: c.User},
	}
	for _, file := range c.Files {
		if file == nil {
			file = null
		}
		attr.Files = append(attr.Files, file.Fd())
	}
	fork := func() {
		c.statPaths()
		defer unblockSignals()()
		pid, err = syscall.ForkExec(c.program(), c.Argv, attr)
		if shell, needed := c.inShell(err); needed {
			pid, err = syscall.ForkExec(shell.program(), shell.Argv, attr)
		}
	}
	if c.Enter != nil {
		c.Enter(fork)
	} else {
		fork()
	}
	runtime.KeepAlive(c.Files)
	if err != nil {
		return 0, c.startError(err)
	}
	return pid, nil
}

func (c *Command) program() string { return cmp.Or(c.Path, c.Argv[0]) }

// inShell returns the command that ShellFallback asks for, if c failed for lack of it.
func (c *Command) inShell(err error) (shell Command, needed bool) {
	if !c.ShellFallback || !errors.Is(err, syscall.ENOEXEC) {
		return shell, false
	}
	shell = *c
	shell.Path, shell.Argv = "", append([]string{"/bin/sh", c.program()}, c.Argv[1:]...)
	return shell, true
}

// ErrDir is in a Launcher's error if the command's Dir is at fault, and not its program.
var ErrDir = errors.New("cannot enter the directory")

func (c *Command) startError(err error) error {
	if errors.Is(err, ErrDir) {
		return err
	}
	return fmt.Errorf("%s: %w", c.program(), err)
}

// statPaths looks up what the child will. Until the child has called exec, Go
// cannot stop the forking thread, so the next garbage collection would freeze the
// whole process. If a file system hangs, it is better to wait here, in an ordinary
// system call.
func (c *Command) statPaths() {
	dir := filepath.Join(c.Root, c.Dir)
	_, _ = os.Stat(dir + "/.")
	if filepath.IsAbs(c.program()) {
		dir = c.Root
	}
	_, _ = os.Stat(filepath.Join(dir, c.program()))
}

// Shortage reports whether a start failed for lack of what other processes hold,
// and may give back: pids, memory, or the system's open files.
func Shortage(err error) bool {
	return errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENFILE)
}
