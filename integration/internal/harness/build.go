// Package harness builds the dewar binary, and runs it for black-box tests: as
// a user would, or as an executor under the embedded agent. Whatever it starts
// it checks and ends when the test does.
package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// builds holds the binaries of this test run, by their tags.
var builds struct {
	sync.Mutex
	dir   string
	paths map[string]func() (string, error)
}

// Main is the body of TestMain.
func Main(m *testing.M) {
	m.Run()
	if builds.dir != "" {
		os.RemoveAll(builds.dir)
	}
}

// Race reports whether the tests, and so the binary, have the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Binary returns a dewar with those build tags, built once in a test run. It
// lies outside the checkout, and every user may run it. DEWAR_TEST_BINARY names
// one to take instead where no tag is asked for, such as an earlier release.
func Binary(t testing.TB, tags ...string) string {
	t.Helper()
	if path := os.Getenv("DEWAR_TEST_BINARY"); path != "" && len(tags) == 0 {
		return path
	}
	path, err := builder(strings.Join(tags, ","))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func builder(tags string) func() (string, error) {
	builds.Lock()
	defer builds.Unlock()
	if builds.paths == nil {
		dir, err := openTempDir()
		if err != nil {
			return func() (string, error) { return "", err }
		}
		builds.dir, builds.paths = dir, map[string]func() (string, error){}
	}
	if builds.paths[tags] == nil {
		path := filepath.Join(builds.dir, fmt.Sprint(len(builds.paths)), "dewar")
		builds.paths[tags] = sync.OnceValues(func() (string, error) { return path, build(path, tags) })
	}
	return builds.paths[tags]
}

func build(path, tags string) error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	// "go test" runs a test again only if something that it read has changed.
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	args, cgo := []string{"build", "-buildvcs=false", "-tags", tags, "-o", path}, "0"
	if Race() {
		args, cgo = append(args, "-race"), "1"
	}
	cmd := exec.Command("go", append(args, "./cmd/dewar")...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build dewar: %w\n%s", err, output)
	}
	if err := os.Chmod(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the tests must run inside the module")
}

// Source returns the absolute path of a file in the checkout.
func Source(t testing.TB, name ...string) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, filepath.Join(name...))
}

// openTempDir makes a directory that other users can enter, unlike t.TempDir.
func openTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "dewar-test-")
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
