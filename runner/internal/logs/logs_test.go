package logs

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func newStore(t *testing.T, retain int) (*Store, string) {
	t.Helper()
	dir := t.TempDir()
	work, err := dirfd.Open(dir)
	testenv.Must(t, err)
	t.Cleanup(func() { work.Close() })
	return NewStore(work, ".logs", retain), filepath.Join(dir, ".logs", "p")
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testenv.Must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // empty for a directory
		files[entry.Name()] = string(text)
	}
	return files
}

// rotating opens run 0, and returns a function that passes text through its stderr.
func rotating(t *testing.T, store *Store, backups int) func(string) {
	t.Helper()
	outputs, err := store.Open("p", 0, Policy{File: true, RotateBytes: 4, Backups: backups})
	testenv.Must(t, err)
	pump := store.NewPump(outputs[1].Spec, outputs[1].Pipe, func(err error) { t.Error(err) })
	t.Cleanup(func() {
		outputs[0].Release()
		outputs[0].Pipe.Close()
		outputs[1].Release()
		pump.Run()
	})
	return func(text string) {
		_, err := outputs[1].File.WriteString(text)
		testenv.Must(t, err)
		pump.Flush()
	}
}

func TestRotationFollowsTheWriteThatFillsAFile(t *testing.T) {
	store, dir := newStore(t, 10)
	write := rotating(t, store, 2)
	for _, text := range []string{"gone", "ab", "cdef", "ghij", "k"} {
		write(text)
	}
	want := map[string]string{"stdout": "", "stderr": "k", "stderr.1": "ghij", "stderr.2": "abcdef"}
	if diff := cmp.Diff(want, contents(t, dir+"/0")); diff != "" {
		t.Error(diff)
	}
	if got := store.LastErrors("p", 0); got != "ghijk" {
		t.Errorf("last errors: %q", got)
	}
}

func TestAnInterruptedRotationLosesNoBackup(t *testing.T) {
	store, dir := newStore(t, 10)
	write := rotating(t, store, 2)
	testenv.Must(t, os.WriteFile(dir+"/0/stderr", []byte("full"), 0o644))
	testenv.Must(t, os.WriteFile(dir+"/0/stderr.2", []byte("moved"), 0o644))
	write("x")
	want := map[string]string{"stdout": "", "stderr": "x", "stderr.1": "full", "stderr.2": "moved"}
	if diff := cmp.Diff(want, contents(t, dir+"/0")); diff != "" {
		t.Error(diff)
	}
}

func TestRotationSurvivesTheRemovalOfTheLogs(t *testing.T) {
	store, dir := newStore(t, 10)
	write := rotating(t, store, 1)
	write("a")
	testenv.Must(t, os.RemoveAll(filepath.Dir(dir)))
	write("bcd")
	write("e")
	if got := contents(t, dir+"/0")["stderr"]; got != "e" {
		t.Errorf("stderr: %q", got)
	}
}

func TestARemovedCopyStaysAwayUntilReopened(t *testing.T) {
	store, dir := newStore(t, 10)
	outputs, err := store.Open("p", 0, Policy{File: true, Copy: true, RotateBytes: 4, Backups: 1})
	testenv.Must(t, err)
	defer outputs[1].Release()
	defer outputs[1].Pipe.Close()
	pump := store.NewPump(outputs[0].Spec, outputs[0].Pipe, func(err error) { t.Error(err) })
	defer pump.Run()
	defer outputs[0].Release()
	write := func(text string) {
		_, err := outputs[0].File.WriteString(text)
		testenv.Must(t, err)
		pump.Flush()
	}
	write("a")
	testenv.Must(t, os.RemoveAll(dir))
	write("bcdefghij")
	held, err := pump.file.Stat()
	testenv.Must(t, err)
	if _, err := os.Stat(dir); err == nil || held.Size() > 4 {
		t.Errorf("the directory is back, or the removed file has grown to %d bytes", held.Size())
	}
	pump.Reopen()
	write("k")
	if got := contents(t, dir+"/0")["stdout"]; got != "k" {
		t.Errorf("stdout: %q", got)
	}
}

// A runner that dies between making a run's pipes and forking leaves them to its
// successor, which opens the same run again.
func TestAnUnusedPipeLeavesTheFilesAlone(t *testing.T) {
	testenv.Linux(t)
	store, dir := newStore(t, 10)
	outputs, err := store.Open("p", 0, Policy{File: true, RotateBytes: 4, Backups: 1})
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(dir+"/0/stdout"))
	testenv.Must(t, os.WriteFile(dir+"/0/stderr", []byte("full"), 0o644))
	for _, out := range outputs {
		out.Release()
		store.NewPump(out.Spec, out.Pipe, func(err error) { t.Error(err) }).Run()
	}
	if diff := cmp.Diff(map[string]string{"stderr": "full"}, contents(t, dir+"/0")); diff != "" {
		t.Error(diff)
	}
}

func TestOldRunsLoseTheirLogs(t *testing.T) {
	store, dir := newStore(t, 2)
	for run := range 4 {
		outputs, err := store.Open("p", run, Policy{File: true})
		testenv.Must(t, err)
		outputs[0].Release()
		outputs[1].Release()
	}
	if diff := cmp.Diff(map[string]string{"2": "", "3": ""}, contents(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestLastErrorsAreShortPlainText(t *testing.T) {
	store, dir := newStore(t, 10)
	testenv.Must(t, os.MkdirAll(dir+"/0", 0o755))
	testenv.Must(t, os.WriteFile(dir+"/0/stderr", []byte(strings.Repeat("old\n", 1000)+"1\n2\r\n3\n4\n\x1b[2J\xff\n\x1b[0m\n"), 0o644))
	if got, want := store.LastErrors("p", 0), "1\n2\n3\n4\n\\xff"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for text, want := range map[string]string{
		"no space\n" + strings.Repeat("\r\x1b[32m 50%\x1b[0m", 500): "no space\n 50%",
		strings.Repeat("\x1b[38;5;196m", 10000) + "red":             "red",
		strings.Repeat("€", 30000):                                  strings.Repeat("€", 341),
	} {
		testenv.Must(t, os.WriteFile(dir+"/0/stderr", []byte(text), 0o644))
		if got := store.LastErrors("p", 0); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	testenv.Must(t, os.Remove(dir+"/0/stderr"))
	testenv.Must(t, syscall.Mkfifo(dir+"/0/stderr", 0o644))
	testenv.Must(t, os.Symlink("/etc/passwd", dir+"/0/stderr.1"))
	if got := store.LastErrors("p", 0); got != "" {
		t.Errorf("read %q through a FIFO or a link", got)
	}
}
