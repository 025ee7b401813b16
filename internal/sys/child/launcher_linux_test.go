//go:build amd64 || arm64

package child

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// launchers returns two Launchers with one receipt, as a runner and its successor have.
func launchers(t *testing.T) (first, second *Launcher) {
	t.Helper()
	reaper(t) // which reaps their children
	file, err := NewReceipt()
	testenv.Must(t, err)
	again, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), os.O_RDWR, 0)
	testenv.Must(t, err)
	first, err = NewLauncher(file)
	testenv.Must(t, err)
	second, err = NewLauncher(again)
	testenv.Must(t, err)
	return first, second
}

// launched returns what c prints.
func launched(t *testing.T, l *Launcher, c Command) string {
	t.Helper()
	out, err := newCapture()
	testenv.Must(t, err)
	c.Files = []*os.File{nil, out.in, os.Stderr}
	pid, err := l.Start(1, c, 1000)
	testenv.Must(t, err)
	testenv.Until(t, "its end", func() bool { return !isChild(pid) })
	return string(out.finish())
}

func TestTheReceiptNamesTheLastChild(t *testing.T) {
	first, second := launchers(t)
	if _, ok := second.Forked(0); ok {
		t.Error("a new receipt has a child")
	}
	for key := range uint64(100) {
		go runtime.GC() // which must not mind a child on its stack
		pid, err := first.Start(key, shell("true"), 0)
		testenv.Must(t, err)
		if got, ok := second.Forked(key); !ok || got != pid {
			t.Fatalf("the receipt has %d, %t, want %d", got, ok, pid)
		}
		if _, ok := second.Forked(key - 1); ok {
			t.Fatal("it has the child before, too")
		}
	}
}

func TestAStartThatFailsLeavesNoReceipt(t *testing.T) {
	first, second := launchers(t)
	for want, c := range map[syscall.Errno]Command{
		syscall.ENOENT:  {Argv: []string{"/no/such"}},
		syscall.EACCES:  {Argv: []string{"/"}},
		syscall.ENOTDIR: {Argv: []string{"/bin/sh"}, Dir: "/dev/null"},
		syscall.EINVAL:  {Argv: []string{"/bin/sh", "a\x00b"}},
	} {
		if _, err := first.Start(1, c, 0); !errors.Is(err, want) {
			t.Errorf("%q: %v, want %v", c.Argv, err, want)
		}
		if pid, ok := second.Forked(1); ok {
			t.Errorf("%q: the receipt has %d", c.Argv, pid)
		}
	}
}

func TestWhatALaunchedChildIsGiven(t *testing.T) {
	l, _ := launchers(t)
	c := shell(`echo $ONLY; pwd; [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leader; cat /proc/$$/oom_score_adj; readlink /proc/$$/fd/0; ls /proc/$$/fd; exec grep ^Sig[BI] /proc/self/status`)
	c.Env, c.Dir = []string{"ONLY=this"}, "/dev"
	want := "this\n/dev\nleader\n1000\n/dev/null\n0\n1\n2\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"
	if got := launched(t, l, c); got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	script := filepath.Join(t.TempDir(), "script")
	testenv.Must(t, os.WriteFile(script, []byte("echo $1"), 0o755))
	if got := launched(t, l, Command{Argv: []string{script, "no first line"}, ShellFallback: true}); got != "no first line\n" {
		t.Errorf("a script printed %q", got)
	}
}

func TestALaunchedChildOfAnotherUser(t *testing.T) {
	testenv.Root(t)
	l, _ := launchers(t)
	c := shell(`id -ru; id -u; id -G; cat /proc/$$/oom_score_adj; echo 900 > /proc/$$/oom_score_adj && echo lowered`)
	c.Dir, c.User = "/", &syscall.Credential{Uid: 70001, Gid: 70002, Groups: []uint32{70003, 70004}}
	if got, want := launched(t, l, c), "70001\n70001\n70002 70003 70004\n1000\nlowered\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
