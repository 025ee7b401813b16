package dirfd

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func open(t *testing.T) *Dir {
	t.Helper()
	d, err := Open(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func TestNothingReachesOutThroughAName(t *testing.T) {
	for kind, plant := range map[string]func(victim, name string) error{
		"symlink":           os.Symlink,
		"hard link":         os.Link,
		"link to directory": func(victim, name string) error { return os.Symlink(filepath.Dir(victim), name) },
		"FIFO":              func(_, name string) error { return syscall.Mkfifo(name, 0o666) },
	} {
		t.Run(kind, func(t *testing.T) {
			d, victim := open(t), filepath.Join(t.TempDir(), "victim")
			testenv.Must(t, os.WriteFile(victim, []byte("intact"), 0o600))
			testenv.Must(t, plant(victim, filepath.Join(d.Path(), "file")))
			testenv.Must(t, plant(victim, filepath.Join(d.Path(), "dir")))

			if _, err := d.OpenFile("file", os.O_RDWR); err == nil {
				t.Error("opened it as a file")
			}
			if _, err := d.Sub("dir"); err == nil {
				t.Error("opened it as a directory")
			}
			sub, err := d.Mkdir(0o755, "dir")
			testenv.Must(t, err)
			defer sub.Close()
			for dir, name := range map[*Dir]string{d: "file", sub: "victim"} {
				file, err := dir.Create(name, os.O_WRONLY, 0o644)
				testenv.Must(t, err)
				_, err = file.WriteString("overwritten")
				testenv.Must(t, errors.Join(err, file.Close()))
			}
			if text, err := os.ReadFile(victim); string(text) != "intact" {
				t.Errorf("the victim holds %q: %v", text, err)
			}
		})
	}
}

func TestANameIsOneLevel(t *testing.T) {
	d := open(t)
	testenv.Must(t, os.MkdirAll(filepath.Join(d.Path(), "a/b"), 0o755))
	for _, name := range []string{"..", "a/b", "/tmp", ""} {
		if _, err := d.Sub(name); err == nil {
			t.Errorf("opened %q", name)
		}
	}
}

func TestWhatIsCreatedGoesToTheOwner(t *testing.T) {
	testenv.Root(t)
	d := open(t)
	testenv.Must(t, os.Mkdir(filepath.Join(d.Path(), "old"), 0o755))
	sub, err := d.WithOwner(&syscall.Credential{Uid: 1234, Gid: 1234}).Mkdir(0o755, "old", "new")
	testenv.Must(t, err)
	defer sub.Close()
	file, err := sub.Create("file", os.O_WRONLY, 0o644)
	testenv.Must(t, err)
	file.Close()
	for path, want := range map[string]uint32{"old": 0, "old/new": 1234, "old/new/file": 1234} {
		var stat syscall.Stat_t
		testenv.Must(t, syscall.Stat(filepath.Join(d.Path(), path), &stat))
		if stat.Uid != want || stat.Gid != want {
			t.Errorf("%s belongs to %d:%d", path, stat.Uid, stat.Gid)
		}
	}
}
