//go:build kernel && linux

package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// mesosSandbox lays out a sandbox as Mesos's disk/xfs isolator does, on the XFS
// that DEWAR_TEST_XFS names, and returns the task's directory inside it.
func mesosSandbox(t *testing.T, limitBytes uint64) string {
	testenv.Root(t)
	xfs := os.Getenv("DEWAR_TEST_XFS")
	if xfs == "" {
		testenv.Lacks(t, "needs DEWAR_TEST_XFS, an XFS mounted with prjquota")
	}
	sandbox, err := os.MkdirTemp(xfs, "sandbox")
	must(t, err)
	must(t, os.Chmod(sandbox, 0o755))
	t.Cleanup(func() {
		must(t, os.RemoveAll(sandbox))
		unix.Sync()
	})
	info, err := statAt(unix.AT_FDCWD, sandbox, 0)
	must(t, err)
	project := uint32(info.ino) + uint32(time.Now().UnixMilli()%1e6) // one that no earlier test is still emptying
	setProject(t, sandbox, project, limitBytes)
	grow(t, sandbox+"/stderr", 3*mib)
	grow(t, sandbox+"/checkpoints/runner", 20*kib)
	grow(t, sandbox+"/sandbox/a/file", mib)
	return sandbox + "/sandbox"
}

func setProject(t *testing.T, dir string, project uint32, limitBytes uint64) {
	const iocSetXattr, setProjectQuota, blockLimits = 0x401c5820, 0x800008<<8 | 2, 1
	fd, err := openDir(unix.AT_FDCWD, dir)
	must(t, err)
	defer unix.Close(fd)
	must(t, ioctl(fd, iocSetXattr, unsafe.Pointer(&fsxattr{flags: projectInherit, project: project})))
	limits := dqblk{hardLimit: limitBytes / kib, softLimit: limitBytes / kib, valid: blockLimits}
	if _, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(fd), setProjectQuota,
		uintptr(project), uintptr(unsafe.Pointer(&limits)), 0, 0); errno != 0 {
		t.Fatalf("setting the project's limits: %v", errno)
	}
}

// withoutPrivilege drops this thread's capabilities, as for an executor that
// runs as the task's user. The thread ends with the test.
func withoutPrivilege(t *testing.T) {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	must(t, unix.Capget(&header, &sets[0]))
	sets[0].Effective &^= 1 << unix.CAP_SYS_ADMIN
	must(t, unix.Capset(&header, &sets[0]))
}

// wantReading compares with a walk, which other tests hold to du: busybox's du
// counts in whole KiB only.
func wantReading(t *testing.T, s *sampler, method string) Reading {
	t.Helper()
	unix.Sync()
	walker := testSampler(t, Config{Dir: s.config.Dir, Volumes: s.config.Volumes, PIDs: self})
	walker.quota = nil
	got, want := take(t, s), take(t, walker)
	if wantMethod(t, got, method); got.UsedBytes != want.UsedBytes || got.UsedBytes < mib {
		t.Fatalf("got %+v, but a walk gives %+v", got, want)
	}
	return got
}

func TestQuotaCountsTheTaskAlone(t *testing.T) {
	for _, test := range []struct {
		limit      uint64
		privileged bool
		method     string
	}{
		{50 * mib, true, MethodQuota},
		{50 * mib, false, MethodQuota},
		{0, true, MethodQuota},
		{0, false, MethodWalk},
	} {
		t.Run(fmt.Sprintf("limit %d privileged %v", test.limit, test.privileged), func(t *testing.T) {
			dir := mesosSandbox(t, test.limit)
			if !test.privileged {
				withoutPrivilege(t)
			}
			s := testSampler(t, Config{Sandbox: filepath.Dir(dir), Dir: dir, LimitBytes: 6 * mib, PIDs: self})
			wantReading(t, s, test.method)

			grow(t, dir+"/../stdout", 8*mib)
			grow(t, dir+"/gone", 2*mib)
			must(t, os.Link(dir+"/a/file", dir+"/link"))
			held, err := os.Open(dir + "/gone")
			must(t, err)
			defer held.Close()
			must(t, os.Remove(held.Name()))
			if got := wantReading(t, s, test.method); got.Overrun || got.UsedBytes < 3*mib {
				t.Fatalf("got %+v", got)
			}

			grow(t, dir+"/out/big", 10*mib)
			if got := wantReading(t, s, MethodWalk); !got.Overrun || got.Largest[0].Path != "out" {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestQuotaThatIsUsedUpIsNotTakenFromStatfs(t *testing.T) {
	dir := mesosSandbox(t, 50*mib)
	setProject(t, dir+"/..", projectOf(unix.AT_FDCWD, dir), 2*mib)
	withoutPrivilege(t)
	wantReading(t, testSampler(t, Config{Sandbox: filepath.Dir(dir), Dir: dir}), MethodWalk)
}

func TestQuotaWithFilesElsewhereIsNoOverrun(t *testing.T) {
	dir := mesosSandbox(t, 50*mib)
	layer := mesosSandbox(t, 0)
	setProject(t, layer, projectOf(unix.AT_FDCWD, dir), 50*mib)
	grow(t, layer+"/big", 10*mib)
	s := testSampler(t, Config{Sandbox: filepath.Dir(dir), Dir: dir, LimitBytes: 5 * mib})
	if got := wantReading(t, s, MethodWalk); got.Overrun || s.quota != nil {
		t.Errorf("got %+v, and quota %+v", got, s.quota)
	}
}

func TestQuotaIsUsedOnlyIfItIsTheTasksOwn(t *testing.T) {
	dir := mesosSandbox(t, 50*mib)
	wantReading(t, testSampler(t, Config{Sandbox: filepath.Dir(dir), Dir: dir + "/a"}), MethodWalk)
	grow(t, dir+"/volume/big", mib)
	wantReading(t, testSampler(t, Config{Sandbox: filepath.Dir(dir), Dir: dir, Volumes: []string{dir + "/volume"}}), MethodWalk)
}
