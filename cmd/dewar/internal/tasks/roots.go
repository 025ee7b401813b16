package tasks

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

// AgentRoot is where a Mesos agent keeps its sandboxes unless told otherwise.
const AgentRoot = "/var/lib/mesos"

// SharedRoot is where root's own runs go when the task's user cannot enter StateDir.
const SharedRoot = "/var/lib/dewar"

// StateDir returns the Mesos root of the user's own runs: dewar in
// $XDG_STATE_HOME, or else in ~/.local/state. It may not exist yet.
func StateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "dewar"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no state directory: %w; set it, or name a directory with --mesos-root", err)
	}
	return filepath.Join(home, ".local", "state", "dewar"), nil
}

// DefaultRoots returns StateDir, if the user has one, SharedRoot if the user's
// runs may have gone there, and AgentRoot.
func DefaultRoots() []string {
	var roots []string
	dir, err := StateDir()
	if err == nil {
		roots = append(roots, dir)
	}
	if os.Geteuid() == 0 && (err != nil || dirfd.PartLacking(dir, 0o111) != "") {
		roots = append(roots, SharedRoot)
	}
	return append(roots, AgentRoot)
}

// distinct makes roots absolute, and drops other names for the same directory.
func distinct(roots []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, root := range roots {
		if abs, err := filepath.Abs(root); err == nil {
			root = abs
		}
		target, err := filepath.EvalSymlinks(root)
		if err != nil {
			target = root // it may appear later
		}
		if !seen[target] {
			seen[target] = true
			kept = append(kept, root)
		}
	}
	return kept
}
