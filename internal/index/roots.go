package index

import (
	"fmt"
	"os"
	"path/filepath"
)

// AgentRoot is where a Mesos agent keeps its sandboxes unless told otherwise.
const AgentRoot = "/var/lib/mesos"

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

// DefaultRoots returns StateDir, if the user has one, and AgentRoot.
func DefaultRoots() []string {
	if dir, err := StateDir(); err == nil {
		return []string{dir, AgentRoot}
	}
	return []string{AgentRoot}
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
