// Package index finds the tasks on a machine, Dewar's and Thermos's, and keeps
// up with what their executors write. It only reads, and never looks at a
// process: a task's pids belong to another namespace.
package index

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patrolSize is how many dormant executors one refresh looks at, in turn, for
// a second run or a removed one, and about how many of the others. A new or
// removed executor is noticed at once.
const patrolSize = 256

// Index holds the tasks beneath some Mesos roots. It is safe for concurrent
// use. It holds active tasks' files open, with at most half of the process's
// descriptors, until they end or it is garbage.
type Index struct {
	// SummariesOnly, set before the first Refresh, halves what an ended task
	// costs in memory: it has no Latest or Usage, and no paths in its Header.
	SummariesOnly bool

	roots  []string
	wanted func(id string) bool // nil wants all
	view   atomic.Pointer[view]

	mu      sync.Mutex // held by Refresh, for the rest
	trees   []*node
	awake   []*node     // the lists of runs that every refresh looks at
	dormant []*node     // the others, in the order of the patrol
	order   []*follower // newest first
	round   int
	unread  map[*node]error
}

// view is the result of a refresh.
type view struct {
	tasks []*Task
	at    time.Time
}

// New returns an empty index of the given roots, or of DefaultRoots if there
// are none. Refresh fills it.
func New(roots ...string) *Index {
	if len(roots) == 0 {
		roots = DefaultRoots()
	}
	x := &Index{roots: distinct(roots), unread: map[*node]error{}}
	for _, root := range x.roots {
		x.trees = append(x.trees, &node{path: filepath.Join(root, "slaves")})
	}
	x.view.Store(new(view))
	return x
}

// Roots returns the directories that are searched.
func (x *Index) Roots() []string { return slices.Clone(x.roots) }

// Tasks returns the tasks as of the last Refresh, the newest launch first. The
// slice is shared: clone it to sort it.
func (x *Index) Tasks() []*Task { return x.view.Load().tasks }

// Refreshed returns when the last Refresh ended, or the zero time.
func (x *Index) Refreshed() time.Time { return x.view.Load().at }

// Refresh finds new tasks, forgets removed ones, and reads what was appended to
// the files of active ones. An error, which is one line, tells of directories
// that could not be read; all others have been. A missing root is not an error.
func (x *Index) Refresh() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	now := time.Now()

	moved := false
	for _, tree := range x.trees {
		moved = x.listUpper(tree, now) || moved
	}
	if moved {
		x.regroup(now)
	}

	patrol := min(patrolSize, len(x.dormant))
	visits := slices.Concat(x.awake, x.dormant[:patrol])
	var followers []*follower
	x.round++
	turns := len(x.awake)/patrolSize + 1
	for i, runs := range visits {
		if i >= len(x.awake) || !runs.settled || (i+x.round)%turns == 0 {
			moved = runs.list(now) || moved
			x.note(runs)
		}
		for _, sandbox := range runs.children {
			if sandbox.follower == nil && !sandbox.unwanted {
				sandbox.identify(x.wanted, x.SummariesOnly)
				x.note(sandbox)
				moved = moved || sandbox.follower != nil
			}
			if sandbox.follower != nil && !sandbox.follower.resting(now) {
				followers = append(followers, sandbox.follower)
			}
		}
	}
	advance(followers)

	x.awake, x.dormant = nil, x.dormant[patrol:]
	for _, runs := range visits {
		x.file(runs, now)
	}
	x.publish(moved)
	return x.problem()
}

// listUpper lists the levels above the runs, and reports whether any changed.
func (x *Index) listUpper(n *node, now time.Time) bool {
	changed := n.list(now)
	x.note(n)
	if n.level < levelExecutors {
		for _, child := range n.children {
			changed = x.listUpper(child, now) || changed
		}
	}
	return changed
}

// regroup takes in new executors and drops removed ones. The patrol keeps its place.
func (x *Index) regroup(now time.Time) {
	present := make(map[*node]bool, len(x.awake)+len(x.dormant))
	x.each(levelRuns, func(runs *node) { present[runs] = true })
	x.dormant = slices.DeleteFunc(x.dormant, func(runs *node) bool {
		kept := present[runs]
		delete(present, runs)
		return !kept
	})
	x.awake = nil
	for runs := range present {
		x.file(runs, now)
	}
}

func (x *Index) file(runs *node, now time.Time) {
	if runs.dormant(now) {
		x.dormant = append(x.dormant, runs)
	} else {
		x.awake = append(x.awake, runs)
	}
}

// each visits the nodes of one level.
func (x *Index) each(level int, visit func(*node)) {
	var walk func(*node)
	walk = func(n *node) {
		if n.level == level {
			visit(n)
			return
		}
		for _, child := range n.children {
			walk(child)
		}
	}
	for _, tree := range x.trees {
		walk(tree)
	}
}

func (x *Index) publish(moved bool) {
	if moved {
		x.order = x.order[:0]
		x.each(levelSandbox, func(sandbox *node) {
			if sandbox.follower != nil {
				x.order = append(x.order, sandbox.follower)
			}
		})
	}
	tasks := make([]*Task, len(x.order))
	for i, f := range x.order {
		tasks[i] = f.snapshot.Load()
	}
	if !slices.IsSortedFunc(tasks, newestFirst) {
		slices.SortFunc(tasks, newestFirst)
		for i, t := range tasks {
			x.order[i] = t.follower
		}
	}
	x.view.Store(&view{tasks: tasks, at: time.Now()})
}

func newestFirst(a, b *Task) int {
	if order := b.Header.Launched.Compare(a.Header.Launched); order != 0 {
		return order
	}
	return cmp.Compare(a.Sandbox, b.Sandbox)
}

func (x *Index) note(n *node) {
	if n.err != nil {
		x.unread[n] = n.err
	} else {
		delete(x.unread, n)
	}
}

func (x *Index) problem() error {
	var first *node
	for n := range x.unread {
		if removed(n.path) {
			delete(x.unread, n)
		} else if first == nil || n.path < first.path {
			first = n
		}
	}
	switch len(x.unread) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("cannot look for tasks in %s: %w", first.path, first.err)
	}
	return fmt.Errorf("cannot look for tasks in %d directories, such as %s: %w", len(x.unread), first.path, first.err)
}
