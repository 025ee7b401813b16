package disk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// never is a weight that no tree reaches.
	never = 1 << 30
)

// mountsVariable is set in a test binary that has its own mount namespace.
const mountsVariable = "DEWAR_TEST_OWN_MOUNTS"

// roleVariable makes the test binary play a task instead of running tests.
const roleVariable = "DEWAR_TEST_DISK_ROLE"

// Only during init can the main goroutine be sure of the main thread.
func init() {
	if os.Getenv(roleVariable) == "threads" {
		runtime.LockOSThread()
	}
}

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "threads":
		outliveMainThread()
	case "writers":
		runWriters()
	case "churner":
		runChurner()
	case "unpacker":
		runUnpacker()
	default:
		goleak.VerifyTestMain(m)
	}
}

// play starts the test binary in a role. It runs until the test ends.
func play(t testing.TB, role, dir string, args ...string) (pids func() []int, in io.Writer, out io.Reader) {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), roleVariable+"="+role), os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err = cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			t.Errorf("the task ended by itself: %v", cmd.ProcessState)
		}
	})
	return func() []int { return []int{cmd.Process.Pid} }, in, out
}

// check is must for a process that plays a task.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// failer is what testing.TB and rapid.T share.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func self() []int { return []int{os.Getpid()} }

// du runs the real one, and takes its figure even if it could not read everything. It
// has no -x, with which it skips the files of some overlays.
func du(t failer, dir string, options ...string) int64 {
	t.Helper()
	out, err := exec.Command("du", append(options, "-sB1", dir)...).Output()
	figure, _, _ := strings.Cut(string(out), "\t")
	used, parseErr := strconv.ParseInt(figure, 10, 64)
	if parseErr != nil {
		t.Fatalf("du printed %q: %v", out, err)
	}
	return used
}

func grow(t failer, path string, size int) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(t, err)
	_, err = file.Write(bytes.Repeat([]byte{1}, size))
	must(t, err)
	must(t, file.Close())
}

// populate makes empty files, named dN/fM.
func populate(t failer, root string, dirs, filesEach int) {
	t.Helper()
	for d := range dirs {
		dir := filepath.Join(root, fmt.Sprint("d", d))
		must(t, os.MkdirAll(dir, 0o755))
		fd, err := openDir(unix.AT_FDCWD, dir)
		must(t, err)
		for f := range filesEach {
			must(t, unix.Mknodat(fd, fmt.Sprint("f", f), unix.S_IFREG|0o644, 0))
		}
		must(t, unix.Close(fd))
	}
}

func allocated(t failer, file *os.File) int64 {
	t.Helper()
	info, err := statFD(int(file.Fd()))
	must(t, err)
	return info.bytes
}

// testSampler is unpaced unless config has a budget.
func testSampler(t testing.TB, config Config) *sampler {
	t.Helper()
	if config.CPUBudget == 0 {
		config.CPUBudget = 100
	}
	c := New(config)
	if c.sampler == nil {
		t.Fatalf("cannot open %s", config.Dir)
	}
	t.Cleanup(c.sampler.close)
	return c.sampler
}

// eachMethod runs a test by walking, and again with every directory watched.
func eachMethod(t *testing.T, test func(t *testing.T, open func(Config) *sampler)) {
	for method, weight := range map[string]int{MethodWalk: never, MethodIncremental: 0} {
		t.Run(method, func(t *testing.T) {
			test(t, func(config Config) *sampler {
				s := testSampler(t, config)
				s.walker.watchFrom = weight
				return s
			})
		})
	}
}

// take samples as a poll would, which never adds a cross-check.
func take(t failer, s *sampler) Reading {
	t.Helper()
	reading, err := s.sample(context.Background(), mayBeOver)
	must(t, err)
	return reading
}

func takeScheduled(t failer, s *sampler) Reading {
	t.Helper()
	reading, err := s.sample(context.Background(), scheduled)
	must(t, err)
	return reading
}

// agree samples, and compares with du plus extra. Writeback can add a block to
// a file at any time, so it waits until du is the same before and after.
func agree(t failer, s *sampler, extra func() int64) Reading {
	t.Helper()
	want := func() int64 {
		if extra == nil {
			return du(t, s.config.Dir)
		}
		return du(t, s.config.Dir) + extra()
	}
	for {
		before, reading := want(), take(t, s)
		if reading.UsedBytes == before {
			return reading
		}
		if want() == before {
			t.Fatalf("got %+v, want %d bytes (off by %d)", reading, before, reading.UsedBytes-before)
		}
	}
}

func wantMethod(t failer, reading Reading, method string) {
	t.Helper()
	if reading.Method != method {
		t.Fatalf("got %+v, want method %s", reading, method)
	}
}

// age waits until what has been done so far is in the past of the file clock.
func age(t testing.TB) {
	now := time.Now().UnixNano()
	testenv.Until(t, "the file clock to move", func() bool { return fileClock() > now })
}

// running starts a Collector, and returns its readings.
func running(t testing.TB, config Config) (_ <-chan Reading, stop func()) {
	return start(t, New(config))
}

func start(t testing.TB, c *Collector) (_ <-chan Reading, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	readings, done := make(chan Reading, 1000), make(chan struct{})
	go func() {
		defer close(done)
		c.Run(ctx, func(r Reading) {
			select {
			case readings <- r:
			case <-ctx.Done():
			}
		})
	}()
	stop = func() {
		cancel()
		<-done
		c.Close()
	}
	t.Cleanup(stop)
	return readings, stop
}

func await(t testing.TB, readings <-chan Reading, want func(Reading) bool) Reading {
	t.Helper()
	for timeout := time.After(testenv.Timeout); ; {
		select {
		case reading := <-readings:
			if want(reading) {
				return reading
			}
		case <-timeout:
			t.Fatal("gave up waiting for a reading")
		}
	}
}

func anyReading(Reading) bool  { return true }
func isOverrun(r Reading) bool { return r.Overrun }

// shell starts a process that runs each line given to the function, which
// returns when the line has finished and the process is idle.
func shell(t testing.TB, dir string, attr *unix.SysProcAttr) (pids func() []int, run func(string)) {
	cmd := exec.Command(testenv.Program(t, "sh"))
	cmd.Dir, cmd.SysProcAttr, cmd.Stderr = dir, attr, os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	run = func(line string) {
		t.Helper()
		_, err := fmt.Fprintf(in, "%s; echo $?\n", line)
		must(t, err)
		var status int
		if _, err := fmt.Fscanln(out, &status); err != nil || status != 0 {
			t.Fatalf("%s: status %d, %v", line, status, err)
		}
		testenv.Until(t, "the shell to sleep", func() bool {
			stat, _ := os.ReadFile(fmt.Sprint("/proc/", cmd.Process.Pid, "/stat"))
			return bytes.Contains(stat, []byte(") S "))
		})
	}
	run(":")
	return func() []int { return []int{cmd.Process.Pid} }, run
}

// withOwnMounts runs the test again in a new mount namespace, and returns true there.
func withOwnMounts(t *testing.T, flags ...string) bool {
	if os.Getenv(mountsVariable) != "" {
		return true
	}
	testenv.Root(t)
	cmd := exec.Command("/proc/self/exe", append(flags, "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), mountsVariable+"=1")
	cmd.SysProcAttr = &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); cmd.ProcessState == nil {
		testenv.Lacks(t, "needs a mount namespace: %v", err)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	} else {
		t.Logf("%s", out)
	}
	return false
}

func mount(t *testing.T, source, target, kind string, flags uintptr) {
	t.Helper()
	must(t, unix.Mount(source, target, kind, flags, ""))
	t.Cleanup(func() { must(t, unix.Unmount(target, unix.MNT_DETACH)) })
}
