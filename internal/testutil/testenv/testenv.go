// Package testenv holds what tests in several packages need: privileges,
// programs, a way to wait for a condition, and checks of errors.
package testenv

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// Timeout bounds every wait in a test. It is reached only by a failing test.
const Timeout = 90 * time.Second

// Lacks ends a test that cannot run here: it is skipped, or in CI failed.
func Lacks(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must provide what this test needs: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Linux ends the test on any other system.
func Linux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		Lacks(t, "needs Linux")
	}
}

// Root ends the test unless it runs as root on Linux.
func Root(t testing.TB) {
	t.Helper()
	Linux(t)
	if os.Geteuid() != 0 {
		Lacks(t, "needs root")
	}
}

// Program returns the path of a program, or ends the test if it is missing.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, "needs %s: %v", name, err)
	}
	return path
}

// Until waits for done to report true, and fails the test if it never does.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
