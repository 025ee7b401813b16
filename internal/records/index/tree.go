package index

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/dewar/dewar/internal/records"
)

const (
	// settling is how long after a directory's change its time may not yet tell
	// the next change from it.
	settling = 2 * time.Second
	// launching is how long a new sandbox is looked at in every refresh for a
	// task to start in it. Other executors' sandboxes never get one.
	launching = 10 * time.Minute
)

// The levels of ROOT/slaves/*/frameworks/*/executors/*/runs/*.
const (
	levelAgents = iota
	levelFrameworks
	levelExecutors
	levelRuns
	levelSandbox
)

// node is a directory that lists the next level, or a sandbox.
type node struct {
	path     string
	level    int
	modified time.Time // when listed
	settled  bool
	children map[string]*node
	err      error

	follower *follower // of a sandbox that has a task
	unwanted bool      // the task is not the one sought
}

func (n *node) child(name string) *node {
	below := [...]string{levelAgents: "/frameworks", levelFrameworks: "/executors", levelExecutors: "/runs", levelRuns: ""}
	return &node{path: n.path + "/" + name + below[n.level], level: n.level + 1}
}

// list brings the children up to date, and reports whether they may have changed.
func (n *node) list(now time.Time) bool {
	info, err := os.Stat(n.path)
	if err == nil && n.settled && info.ModTime().Equal(n.modified) {
		return false
	}
	var entries []fs.DirEntry
	if err == nil {
		n.modified = info.ModTime()
		entries, err = readDir(n.path)
	}
	n.settled = err == nil && now.Sub(n.modified).Abs() > settling
	if n.err = records.IgnoreMissing(err); n.err != nil {
		return false // keep what was known
	}
	children := make(map[string]*node, len(entries))
	added := false
	for _, entry := range entries {
		// A link, as `latest` is, is not a directory here.
		if name := entry.Name(); !entry.IsDir() {
			continue
		} else if children[name] = n.children[name]; children[name] == nil {
			children[name], added = n.child(name), true
		}
	}
	changed := added || len(children) != len(n.children)
	n.children = children
	return changed
}

// readDir is os.ReadDir without the sorting.
func readDir(path string) ([]fs.DirEntry, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// identify looks for the task in a sandbox that has shown none so far.
func (n *node) identify(wanted func(id string) bool, summaryOnly bool) {
	id, err := taskIn(n.path)
	switch n.err = nil; {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		n.err = err
	case wanted == nil || wanted(id):
		n.follower = newFollower(n.path, id, summaryOnly)
	default:
		n.unwanted = true
	}
}

// dormant reports whether a list of runs is unlikely to change: it has been
// read, and every task in it ended a while ago.
func (n *node) dormant(now time.Time) bool {
	if !n.settled {
		return false
	}
	for _, sandbox := range n.children {
		if sandbox.follower == nil {
			if now.Sub(n.modified) < launching {
				return false
			}
		} else if t := sandbox.follower.snapshot.Load(); t.Active() || t.Abandoned && now.Sub(t.Ended) < launching {
			return false
		}
	}
	return true
}

func removed(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
