package sandbox

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// role is made up; no host needs to have it.
func role() *User {
	return &User{Name: "web", UID: 4321, GID: 4322, Group: "webs", Groups: []int{4322}}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o644))
}

func prepare(t *testing.T, cfg Config) *Sandbox {
	t.Helper()
	s, err := Prepare(cfg)
	testenv.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func wantDir(t *testing.T, path string, uid int, mode os.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	testenv.Must(t, err)
	if got := int(info.Sys().(*syscall.Stat_t).Uid); got != uid || info.Mode() != os.ModeDir|mode {
		t.Errorf("%s is %v and of user %d, want %v and %d", path, info.Mode(), got, os.ModeDir|mode, uid)
	}
}

func TestOwnerGetsBothDirectories(t *testing.T) {
	owner := CurrentUser()
	if owner.UID == 0 {
		owner = role()
	}
	dir := t.TempDir()
	testenv.Must(t, os.Chmod(dir, 0o750))
	s := prepare(t, Config{Sandbox: dir, Directory: dir, Owner: owner})
	if want := dir + "/sandbox"; s.WorkDir != want || s.InnerDir != want || s.Root != "" {
		t.Errorf("got %+v", s)
	}
	wantDir(t, dir, owner.UID, 0o750)
	wantDir(t, s.WorkDir, owner.UID, 0o700)
	called := false
	testenv.Must(t, s.Enter(func() { called = true }))
	if !called {
		t.Error("Enter did not call its function")
	}
}

func TestWorkDirSwappedForLink(t *testing.T) {
	testenv.Root(t)
	dir, outside := t.TempDir(), t.TempDir()
	testenv.Must(t, os.Chmod(outside, 0o755))
	testenv.Must(t, os.Symlink(outside, dir+"/sandbox"))
	s := prepare(t, Config{Sandbox: dir, Owner: role()})
	wantDir(t, s.WorkDir, role().UID, 0o700)
	wantDir(t, outside, 0, 0o755)
}

func TestDocker(t *testing.T) {
	testenv.Root(t)
	dir, host := t.TempDir(), t.TempDir()+"/slaves/runs/latest"
	testenv.Must(t, os.Chmod(dir, 0o750))
	cfg := Config{Sandbox: dir, Directory: host, Docker: true, Owner: role()}
	for range 2 { // the second time the link is there
		s := prepare(t, cfg)
		if s.WorkDir != dir+"/sandbox" || s.InnerDir != host+"/sandbox" || !dirfd.SameFile(s.WorkDir, s.InnerDir) {
			t.Errorf("got %+v", s)
		}
	}
	wantDir(t, dir, role().UID, 0o755)
	wantDir(t, dir+"/sandbox", role().UID, 0o700)

	cfg.Directory = t.TempDir()
	_, err := Prepare(cfg)
	testenv.WantError(t, err, "is already something else")
}

func TestBadSandbox(t *testing.T) {
	_, err := Prepare(Config{})
	testenv.WantError(t, err, "MESOS_SANDBOX")
	_, err = Prepare(Config{Sandbox: t.TempDir() + "/missing"})
	testenv.WantError(t, err, "no such file")
}
