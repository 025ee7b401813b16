package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestCountsBlocksAndEachInodeOnce(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		grow(t, dir+"/a/file", mib)
		grow(t, dir+"/b/sparse", 1)
		must(t, os.Truncate(dir+"/b/sparse", 1<<40))
		must(t, unix.Mkfifo(dir+"/fifo", 0o644))
		s := open(Config{Dir: dir})
		before := agree(t, s, nil)
		must(t, os.Link(dir+"/a/file", dir+"/b/link"))
		if after := agree(t, s, nil); after.UsedBytes != before.UsedBytes || after.UsedBytes > 2*mib {
			t.Errorf("%d bytes before the link, %d after", before.UsedBytes, after.UsedBytes)
		}
		grow(t, dir+"/b/link", mib)
		must(t, os.Truncate(dir+"/b/link", 2*mib)) // gives back what XFS has lent, which du counts
		must(t, os.Remove(dir+"/b/link"))
		agree(t, s, nil)
		grow(t, dir+"/a/file", mib)
		must(t, os.Truncate(dir+"/a/file", 3*mib))
		agree(t, s, nil)
	})
}

func TestSkipsSymlinksAndVolumes(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir, outside := t.TempDir(), t.TempDir()
		grow(t, outside+"/big", mib)
		must(t, os.Symlink(outside, dir+"/out"))
		grow(t, dir+"/mnt/data/big", mib)
		grow(t, dir+"/data/counted", 8*kib)
		held, err := os.Open(dir + "/mnt/data/big")
		must(t, err)
		defer held.Close()
		s := open(Config{Dir: dir, Volumes: []string{dir + "/mnt/data/", outside}, PIDs: self})
		for range 2 {
			agree(t, s, func() int64 { return -du(t, dir+"/mnt/data") })
			_ = os.Remove(held.Name())
			grow(t, dir+"/mnt/data/more", mib)
		}
	})
}

func TestExcludedPathHoldsWhateverLiesThere(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		s := open(Config{Dir: dir, Volumes: []string{dir + "/.own"}})
		for range 3 {
			grow(t, dir+"/.own/records", mib)
			agree(t, s, func() int64 { return -du(t, dir+"/.own") })
			must(t, os.RemoveAll(dir+"/aside"))
			must(t, os.Rename(dir+"/.own", dir+"/aside"))
			agree(t, s, nil)
		}
	})
}

func TestSkipsMountsOfTheSameDevice(t *testing.T) {
	if withOwnMounts(t) {
		testSkipsMounts(t)
	}
}

func testSkipsMounts(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	grow(t, outside+"/big", mib)
	want := du(t, dir)
	for _, name := range []string{"/bound", "/other"} {
		must(t, os.Mkdir(dir+name, 0o755))
	}
	mount(t, outside, dir+"/bound", "", unix.MS_BIND)
	mount(t, "tmpfs", dir+"/other", "tmpfs", 0)
	grow(t, dir+"/other/big", mib)
	pids, run := shell(t, dir, nil)
	run("exec 3>other/gone; rm other/gone; head -c 1M /dev/zero >&3")
	for _, noStatx := range []bool{false, true} {
		s := testSampler(t, Config{Dir: dir, PIDs: pids})
		if noStatx && s.walker.tree.isOverlay() { // it has no handles to tell mounts by
			continue
		}
		s.walker.stat.noStatx = noStatx
		if got := take(t, s).UsedBytes; got >= want+mib {
			t.Errorf("noStatx=%v: got %d bytes, want about %d", noStatx, got, want)
		}
	}
}

func TestDoesNotFollowASymlinkOutOfTheSandbox(t *testing.T) {
	base, outside := t.TempDir(), t.TempDir()
	grow(t, base+"/task/file", 8*kib)
	grow(t, outside+"/big", mib)
	s := testSampler(t, Config{Dir: base + "/task"})
	must(t, os.Rename(base+"/task", base+"/moved"))
	must(t, os.Symlink(outside, base+"/task"))
	if got, want := take(t, s).UsedBytes, du(t, base+"/moved"); got != want {
		t.Errorf("got %d bytes, want %d", got, want)
	}
	must(t, os.RemoveAll(base+"/moved"))
	if got := take(t, s).UsedBytes; got > 4*kib {
		t.Errorf("got %d bytes for a directory that has gone", got)
	}
}

func TestCountsDeletedFilesOfTheDirectoryOnly(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir, outside := t.TempDir(), t.TempDir()
		grow(t, dir+"/gone", mib)
		grow(t, outside+"/gone", 2*mib)
		file, err := os.Open(dir + "/gone")
		must(t, err)
		size := allocated(t, file)
		must(t, file.Close())
		pids, run := shell(t, dir, nil)
		s := open(Config{Dir: dir, PIDs: pids})
		agree(t, s, nil)
		run(fmt.Sprintf("exec 3<gone 4>>gone 5<%[1]s/gone; rm gone %[1]s/gone", outside))
		agree(t, s, func() int64 { return size })
		run("exec 3<&- 4>&-")
		agree(t, s, nil)
	})
}

func TestCountsDeletedFilesInAnotherMountNamespace(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	dir, elsewhere := t.TempDir(), t.TempDir()
	grow(t, dir+"/sandbox/sub/gone", mib)
	pids, run := shell(t, "/", &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS})
	run(fmt.Sprintf("mount --bind %s %[2]s && cd %[2]s/sandbox && exec 3<sub/gone && rm sub/gone", dir, elsewhere))
	agree(t, testSampler(t, Config{Dir: dir + "/sandbox", PIDs: pids}), func() int64 { return mib })
}

func TestCountsWhatIsWrittenThroughAMapping(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		name := dir + "/sub/two  spaces\nand a line"
		grow(t, name, 0)
		must(t, os.Truncate(name, 4*mib))
		file, err := os.OpenFile(name, os.O_RDWR, 0)
		must(t, err)
		pages, err := unix.Mmap(int(file.Fd()), 0, 4*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must(t, err)
		defer func() { must(t, unix.Munmap(pages)) }()
		must(t, file.Close())
		s := open(Config{Dir: dir, PIDs: self})
		empty := agree(t, s, nil).UsedBytes

		clear(pages)
		full := agree(t, s, nil).UsedBytes
		if full < empty+4*mib {
			t.Fatalf("%d bytes before the writes, %d after", empty, full)
		}

		must(t, os.Remove(name))
		got := take(t, s)
		if got.UsedBytes < empty+4*mib && !got.LowerBound {
			t.Errorf("got %+v once the file was only mapped, want %d bytes", got, full)
		}
	})
}

func TestNestingBeyondPathAndDescriptorLimits(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir, name := t.TempDir(), strings.Repeat("n", 40)
		fd, err := openDir(unix.AT_FDCWD, dir)
		must(t, err)
		for range 400 {
			must(t, unix.Mkdirat(fd, name, 0o755))
			must(t, unix.Mkdirat(fd, "beside", 0o755))
			inner, err := openDir(fd, name)
			must(t, err)
			must(t, unix.Close(fd))
			fd = inner
		}
		defer unix.Close(fd)

		var limit unix.Rlimit
		must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: limit.Max}))
		defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
		s := open(Config{Dir: dir})
		agree(t, s, nil)
		grow(t, fdPath(fd)+"/deep", mib)
		if reading := agree(t, s, nil); reading.LowerBound {
			t.Errorf("got %+v", reading)
		}
	})
}

// asNobody gives up root's right to read everything, on this thread.
func asNobody(t *testing.T) (restore func()) {
	if os.Geteuid() != 0 {
		return func() {}
	}
	runtime.LockOSThread()
	must(t, unix.Setfsuid(65534))
	return func() {
		must(t, unix.Setfsuid(0))
		runtime.UnlockOSThread()
	}
}

func TestUnreadableDirectoryGivesALowerBound(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		grow(t, dir+"/locked/sub/big", mib)
		grow(t, dir+"/small", 8*kib)
		s := open(Config{Dir: dir})
		defer asNobody(t)()
		chmod := func(mode os.FileMode) {
			done := make(chan error)
			go func() { done <- os.Chmod(dir+"/locked", mode) }()
			must(t, <-done)
		}
		defer chmod(0o755)
		whole := take(t, s)
		for _, mode := range []os.FileMode{0, 0o444} {
			chmod(mode)
			for range 2 {
				if got := take(t, s); !got.LowerBound || got.UsedBytes < 8*kib || got.UsedBytes > mib {
					t.Errorf("mode %v: got %+v", mode, got)
				}
			}
			chmod(0o755)
			if got := take(t, s); got.LowerBound || got.UsedBytes != whole.UsedBytes {
				t.Errorf("got %+v once readable again, want %+v", got, whole)
			}
		}
	})
}

func TestExitedProcessHidesNothing(t *testing.T) {
	cmd := exec.Command(testenv.Program(t, "true"))
	must(t, cmd.Start())
	defer func() { must(t, cmd.Wait()) }()
	must(t, unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	s := testSampler(t, Config{Dir: t.TempDir(), PIDs: func() []int { return []int{cmd.Process.Pid} }})
	defer asNobody(t)()
	if got := take(t, s); got.LowerBound {
		t.Errorf("got %+v", got)
	}
}

func TestLargestSaysWhereTheSpaceWent(t *testing.T) {
	dir := t.TempDir()
	grow(t, dir+"/a/b/c/core", 8*mib)
	must(t, os.Link(dir+"/a/b/c/core", dir+"/a/b/c/core2"))
	for i := range 40 {
		grow(t, filepath.Join(dir, "cache", fmt.Sprint(i), "part"), 100*kib)
	}
	grow(t, dir+"/tiny/file", kib)
	grow(t, dir+"/top", mib)
	grow(t, dir+"/gone", 2*mib)
	pids, run := shell(t, dir, nil)
	run("exec 3<gone; rm gone")

	got := take(t, testSampler(t, Config{Dir: dir, LimitBytes: mib, PIDs: pids}))
	core, cache := du(t, dir+"/a/b/c"), du(t, dir+"/cache")
	want := []Place{{"a/b/c", core}, {"cache", cache}, {DeletedFiles, 2 * mib}, {".", du(t, dir) - core - cache}}
	if diff := cmp.Diff(want, got.Largest); diff != "" || !got.Overrun {
		t.Errorf("got %+v\n%s", got, diff)
	}
}

func TestNoLimitIsNeverOverrun(t *testing.T) {
	testenv.Program(t, "du")
	dir := t.TempDir()
	grow(t, dir+"/file", mib)
	if got := agree(t, testSampler(t, Config{Dir: dir}), nil); got.Overrun || got.Largest != nil {
		t.Errorf("got %+v", got)
	}
}

func TestParseMappingAgreesWithProcfs(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/mapped file")
	must(t, err)
	defer file.Close()
	pages, err := unix.Mmap(int(file.Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(pages)) }()
	must(t, os.Remove(file.Name()))

	var got, want []mapping
	text, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	for line := range strings.SplitSeq(string(text), "\n") {
		if m, ok := parseMapping([]byte(line)); ok && m.path == file.Name() {
			got = append(got, m)
		}
	}
	process, err := procfs.Self()
	must(t, err)
	all, err := process.ProcMaps()
	must(t, err)
	for _, m := range all {
		if m.Pathname == file.Name()+deletedSuffix {
			want = append(want, mapping{fmt.Sprintf("%x-%x", m.StartAddr, m.EndAddr), m.Inode, file.Name(), true, m.Perms.Write && m.Perms.Shared})
		}
	}
	if len(got) != 1 || !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLargestFilesAreNamed(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		pids, run := shell(t, dir, nil)
		s := open(Config{Dir: dir, LimitBytes: 10 * mib, PIDs: pids})
		grow(t, dir+"/old/quiet", 3*mib)
		grow(t, dir+"/old/tiny", kib)
		grow(t, dir+"/removed", 5*mib)
		take(t, s)
		grow(t, dir+"/core", 8*mib)
		grow(t, dir+"/spool", 2*mib)
		run("mv old new; rm removed; exec 3<spool; rm spool")
		want := []Place{{"core", 8 * mib}, {"new/quiet", 3 * mib}, {"spool (deleted)", 2 * mib}}
		if diff := cmp.Diff(want, take(t, s).LargestFiles); diff != "" {
			t.Error(diff)
		}
	})
}

// outliveMainThread holds a deleted file open and another mapped, as a C program
// may after main has called pthread_exit.
func outliveMainThread() {
	go func() {
		for _, name := range []string{"open", "mapped"} {
			fd, err := unix.Open(name, unix.O_RDWR|unix.O_CREAT, 0o644)
			check(errors.Join(err, unix.Fallocate(fd, 0, 0, mib), unix.Unlink(name)))
			if name == "mapped" {
				_, err := unix.Mmap(fd, 0, mib, unix.PROT_READ, unix.MAP_SHARED)
				check(errors.Join(err, unix.Close(fd)))
			}
		}
		fmt.Println()
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
}

func TestCountsDeletedFilesOnceTheMainThreadHasExited(t *testing.T) {
	dir := t.TempDir()
	pids, _, out := play(t, "threads", dir)
	_, err := fmt.Fscanln(out)
	must(t, err)
	process, err := procfs.NewProc(pids()[0])
	must(t, err)
	testenv.Until(t, "the main thread to exit", func() bool {
		stat, err := process.Stat()
		return err == nil && stat.State == "Z"
	})
	got := take(t, testSampler(t, Config{Dir: dir, LimitBytes: mib / 2, PIDs: pids}))
	want := du(t, dir) + 2*mib
	if got.LowerBound { // a file that is only mapped takes a privilege to measure
		want -= mib
	}
	if !got.Overrun || got.UsedBytes != want {
		t.Errorf("got %+v, want %d bytes", got, want)
	}
}
