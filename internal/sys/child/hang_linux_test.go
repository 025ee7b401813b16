package child

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// output runs c in the background, and returns a function that waits for its
// stdout and error as one string.
func output(t *testing.T, r *Reaper, c Command) (wait func() string) {
	result := make(chan string, 1)
	go func() {
		out, err := r.Output(t.Context(), c)
		result <- fmt.Sprint(strings.TrimSpace(string(out)), ", ", err)
	}()
	return func() string {
		t.Helper()
		testenv.Until(t, "the end of "+strings.Join(c.Argv, " "), func() bool { return len(result) > 0 })
		return <-result
	}
}

func wantOthersServed(t *testing.T, r *Reaper) {
	t.Helper()
	if got := output(t, r, shell("echo other"))(); got != "other, <nil>" {
		t.Errorf("another command: %s", got)
	}
}

// A lease makes exec wait in the kernel, as a stuck file system does.
func TestAnExecThatHangsHoldsUpNoOtherCommand(t *testing.T) {
	// The forking thread keeps its processor, and would block a garbage collection.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	r, path := reaper(t), filepath.Join(t.TempDir(), "script")
	testenv.Must(t, os.WriteFile(path, []byte("#!/bin/sh\nexit 7\n"), 0o755))
	file, err := os.Open(path)
	testenv.Must(t, err)
	defer file.Close()
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		testenv.Lacks(t, "needs file leases: %v", err)
	}
	var forked atomic.Bool
	wait := output(t, r, Command{Argv: []string{path}, Enter: func(fork func()) { fork(); forked.Store(true) }})
	testenv.Until(t, "the exec", func() bool {
		lease, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
		return lease != unix.F_WRLCK
	})
	wantOthersServed(t, r)
	if forked.Load() {
		t.Error("the other command ran only when the kernel had broken the lease")
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	testenv.Must(t, err)
	if got := wait(); got != ", exited with code 7" {
		t.Errorf("the command that hung: %s", got)
	}
}

func TestAnExitIsKeptForAForkThatReturnsLate(t *testing.T) {
	r, reaped := reaper(t), make(chan Orphan, 8)
	r.OnOrphan(func(o Orphan) { reaped <- o })
	c := shell("sleep 600 >/dev/null 2>&1 & echo $!; exit 7")
	c.Enter = func(fork func()) {
		fork()
		<-reaped
	}
	member, err, _ := strings.Cut(output(t, r, c)(), ", ")
	if !strings.HasPrefix(err, "exited with code 7") {
		t.Errorf("error: %s", err)
	}
	testenv.Until(t, "the end of its group", func() bool { return len(reaped) > 0 })
	if end := <-reaped; strconv.Itoa(end.Stat.PID) != member || end.Code != -Code(syscall.SIGKILL) {
		t.Errorf("ended: %+v, want %s killed", end, member)
	}
}

// A FUSE mount without a server answers nothing until its device is closed.
func TestAStuckFileSystemDoesNotFreezeTheCaller(t *testing.T) {
	testenv.Root(t)
	for name, in := range map[string]func(dir string) Command{
		"directory": func(dir string) Command { return Command{Argv: []string{"/bin/true"}, Dir: dir} },
		"program":   func(dir string) Command { return Command{Argv: []string{dir + "/program"}} },
	} {
		t.Run(name, func(t *testing.T) {
			r, dir := reaper(t), t.TempDir()
			device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err != nil {
				testenv.Lacks(t, "needs /dev/fuse: %v", err)
			}
			c, mounted := in(dir), make(chan error)
			c.Enter = func(fork func()) {
				runtime.LockOSThread() // for good: the namespace ends with the thread
				err := unix.Unshare(unix.CLONE_NEWNS)
				if err == nil {
					err = unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, "")
				}
				if err == nil {
					err = unix.Mount("stuck", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device))
				}
				mounted <- err
				fork()
				_ = unix.Unmount(dir, unix.MNT_DETACH) // in case this is the main thread, which stays
			}
			wait := output(t, r, c)
			if err := <-mounted; err != nil {
				unix.Close(device)
				testenv.Lacks(t, "needs to mount FUSE: %v", err)
			}
			wantOthersServed(t, r)
			if forked := proctree.Children(os.Getpid(), nil); len(forked) > 0 {
				t.Error("a child hangs before its exec, so a garbage collection would never end")
				forked[0].Signal(syscall.SIGKILL)
			}
			runtime.GC()
			unix.Close(device)
			if got := wait(); !strings.Contains(got, syscall.ENOTCONN.Error()) {
				t.Errorf("the command that hung: %s", got)
			}
		})
	}
}
