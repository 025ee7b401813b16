package child

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func reaper(t *testing.T) *Reaper {
	t.Helper()
	r, err := Shared()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.OnOrphan(nil)
		r.KillOrphans(testenv.Timeout)
	})
	return r
}

func shell(script string) Command {
	return Command{Argv: []string{"/bin/sh", "-c", script}, Env: os.Environ()}
}

func TestEachCallerGetsItsOwnExit(t *testing.T) {
	r := reaper(t)
	var callers sync.WaitGroup
	for code := 1; code <= 50; code++ {
		callers.Go(func() {
			out, err := r.Output(t.Context(), shell("echo out; echo err >&2; exit "+strconv.Itoa(code)))
			if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != Code(code) || exit.Output != "err" || string(out) != "out\n" {
				t.Errorf("exit %d: %q, %v", code, out, err)
			}
		})
	}
	callers.Wait()
	if _, err := r.Output(t.Context(), shell("kill -KILL $$")); err == nil || err.Error() != "was killed by signal 9 (SIGKILL)" {
		t.Errorf("a signal: %v", err)
	}
	if _, err := r.Output(t.Context(), Command{Argv: []string{"/no/such"}}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
}

func TestACancelledCommandLosesItsGroup(t *testing.T) {
	r, file := reaper(t), filepath.Join(t.TempDir(), "pid")
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := r.Output(ctx, shell("sleep 600 & echo $! > "+file+"; wait"))
		result <- err
	}()
	var sleeper proctree.Stat
	testenv.Until(t, "the child", func() (found bool) {
		text, _ := os.ReadFile(file)
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		sleeper, found = proctree.Inspect(pid)
		return found
	})
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("error: %v", err)
	}
	testenv.Until(t, "the child's end", func() bool { return !sleeper.Exists() })
}

func TestAnOrphanKeepsItsMarkToTheEnd(t *testing.T) {
	r, mark := reaper(t), lineage.New(65535, 1023)
	ended := make(chan Orphan, 8)
	r.OnOrphan(func(o Orphan) { ended <- o })
	if err := lineage.Current().Set(mark); err != nil {
		t.Fatal(err)
	}
	// The orphan holds stdout open, which must not keep Output from returning.
	script := shell(`setsid sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do sleep 0.01; done; cat pid`)
	script.Dir = t.TempDir()
	out, err := r.Output(t.Context(), script)
	if err := errors.Join(err, lineage.Current().Set(0)); err != nil {
		t.Fatal(err)
	}
	var orphan proctree.Stat
	r.Orphans(func(orphans []proctree.Stat) {
		if len(orphans) != 1 || strconv.Itoa(orphans[0].PID)+"\n" != string(out) {
			t.Fatalf("orphans %+v, want %s", orphans, out)
		}
		orphan = orphans[0]
	})

	// The same pid with another start time is another process.
	stranger := orphan
	stranger.Start++
	stranger.Signal(syscall.SIGKILL)
	orphan.Signal(syscall.SIGTERM)
	if end := <-ended; end.Code != -Code(syscall.SIGTERM) || end.Stat.Mark != mark || mark.Process() != 65535 {
		t.Errorf("the orphan's end: %+v", end)
	}
}

func TestOutputOutlastsAReaderThatIsLate(t *testing.T) {
	c, err := newCapture()
	if err != nil {
		t.Fatal(err)
	}
	// The reader's time is up before it has seen anything.
	if err := c.out.SetReadDeadline(time.Now()); err != nil {
		t.Fatal(err)
	}
	testenv.Until(t, "the reader to give up", func() bool { return len(c.done) > 0 })
	if _, err := c.in.WriteString("late"); err != nil {
		t.Fatal(err)
	}
	if text := c.finish(); string(text) != "late" {
		t.Errorf("captured %q", text)
	}
}

func TestExitErrorKeepsTheEndOfTheOutput(t *testing.T) {
	for _, script := range []string{
		"seq 1000 >&2; echo cause >&2; echo other",
		"seq 400000 >&2; echo cause >&2",
		"seq 400000; echo cause; echo >&2",
	} {
		out, err := reaper(t).Output(t.Context(), shell(script+"; exit 1"))
		exit, ok := errors.AsType[*ExitError](err)
		if !ok || !strings.HasSuffix(exit.Output, "000\ncause") || !strings.HasSuffix(err.Error(), "000\ncause") || len(err.Error()) > 600 {
			t.Errorf("%s: got %.40q", script, err)
		}
		if len(out) > maxOutputBytes || len(out) == maxOutputBytes && !strings.HasPrefix(string(out), "1\n2\n") {
			t.Errorf("%s: stdout has %d bytes, from %.9q", script, len(out), out)
		}
	}
}
