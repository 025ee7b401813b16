// Package procs measures the calling process and its descendants from /proc.
//
// A process whose CPU clock has not moved cannot have forked, reaped or grown,
// so it costs one system call; only those that ran have their files read. That
// is why samples do not use package proctree: see BenchmarkWalk.
package procs

import (
	"time"

	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/lineage"
)

// noShare is the share of a process that belongs to none of the task's.
const noShare = -1

// walksPerRefresh is how often to read again what seems not to have changed.
const walksPerRefresh = 24

// process is what is remembered of a process from one walk to the next.
type process struct {
	pid      int
	stat     stat
	clock    time.Duration // when stat was read; zero if unknown
	cpu      CPU           // its own
	parent   *process
	children []*process
	share    int
	isDewar  bool // the executor or its runner
	memory   memory
	io       storageIO

	// The numbers of the last walks in which:
	seen    uint64 // it was found
	ran     uint64 // its clock had moved
	relist  uint64 // it or a descendant may have gained or lost children
	changed uint64 // its counters had moved
}

// Tree follows the calling process's descendants. It is not safe for
// concurrent use.
type Tree struct {
	// WithIO has Measure read each process's storage I/O.
	WithIO bool

	fs       *procFS
	marks    lineage.Scheme
	known    map[int]*process
	order    []*process // parents before their children
	previous []*process // the last walk's order
	pids     []int      // a stack of the children being visited
	walks    uint64
	err      error // the first in this walk

	// The caller runs at every walk, and has a list of children for each of its many
	// threads. So it counts as having run only if it may have forked.
	countForks func() (count uint64, complete bool)
	forks      uint64
	forked     bool

	whole   cpuAccount
	shares  []cpuAccount
	sharing sharing
	usage   Usage
}

// Open returns the calling process's tree, as the proc file system at root
// shows it, for a task with the given number of named processes.
func Open(root string, shares int) (*Tree, error) {
	fs, err := openProcFS(root)
	if err != nil {
		return nil, err
	}
	return &Tree{
		fs: fs, marks: lineage.Current(), known: map[int]*process{}, shares: make([]cpuAccount, shares), countForks: child.Forks,
	}, nil
}

// Close releases the file system.
func (t *Tree) Close() { t.fs.close() }

// Descendants returns the live descendants, by their pids in the file system.
func (t *Tree) Descendants() ([]int, error) {
	err := t.walk()
	var pids []int
	for _, p := range t.order {
		if p.pid != t.fs.self && !p.stat.zombie() {
			pids = append(pids, p.pid)
		}
	}
	return pids, err
}

// walk brings order up to date. After an error, such as a lack of descriptors,
// some of it is out of date, but later walks are right.
func (t *Tree) walk() error {
	t.walks++
	// A failed walk may have missed a child, and process 1 adopts the orphans of strangers.
	recheck := t.err != nil || t.walks%walksPerRefresh == 0
	t.err = t.fs.scan()
	t.previous, t.order = t.order, t.previous[:0]
	forks, complete := t.countForks()
	t.forks, t.forked = forks, recheck || !complete || forks != t.forks

	// A process that ran may have left orphans to any ancestor, which gains
	// them without running. So the ancestors' children are listed again, in the
	// next walk too, in case the orphans moved during this one.
	for _, p := range t.previous {
		if p.ran+1 >= t.walks || t.mayHaveForked(p) && t.hasRun(p) {
			for ; p != nil && p.relist != t.walks; p = p.parent {
				p.relist = t.walks
			}
		}
	}
	t.visit(t.fs.self, nil)

	// The kernel's list of children can skip some while others exit, and a
	// process can be between parents, so absence from the lists proves nothing.
	for _, p := range t.previous {
		if p.seen != t.walks && t.known[p.pid] == p {
			t.visit(p.pid, nil)
		}
	}
	for _, p := range t.previous {
		if p.seen != t.walks {
			t.forget(p)
		}
	}
	clear(t.previous)
	return t.err
}

func (t *Tree) clock(pid int) time.Duration {
	if t.fs.depth != 0 {
		return 0
	}
	return CPUClock(pid)
}

func (t *Tree) hasRun(p *process) bool { return p.clock == 0 || t.clock(p.pid) != p.clock }

func (t *Tree) mayHaveForked(p *process) bool { return p.pid != t.fs.self || t.forked || p.clock == 0 }

// visit adds a process and its descendants to the walk, and returns nil if it
// is gone or was there already. The parent is nil unless it listed the pid.
func (t *Tree) visit(pid int, parent *process) *process {
	p := t.known[pid]
	if p != nil && p.seen == t.walks {
		return nil
	}
	if p == nil || p.parent != parent || t.hasRun(p) {
		if p = t.refresh(pid, p); p == nil {
			return nil
		}
	}
	if p.relist != t.walks {
		t.keepSubtree(p)
		return p
	}
	p.seen = t.walks
	t.order = append(t.order, p)
	t.readIO(p)

	// The children are listed after the parent's stat is read, so none of them
	// is in its reaped time yet.
	base := len(t.pids)
	var err error
	if t.pids, err = t.fs.children(t.pids, pid, p.stat.threads); err != nil && !gone(err) {
		t.fail(p, err)
	}
	clear(p.children)
	p.children = p.children[:0]
	for i, end := base, len(t.pids); i < end; i++ {
		if found := t.visit(t.pids[i], p); found != nil {
			p.children = append(p.children, found)
		}
	}
	t.pids = t.pids[:base]
	return p
}

// keepSubtree adds a subtree in which nothing has run, as it was.
func (t *Tree) keepSubtree(p *process) {
	p.seen = t.walks
	t.order = append(t.order, p)
	t.readIO(p)
	for _, child := range p.children {
		if child.seen != t.walks && t.known[child.pid] == child {
			t.keepSubtree(child)
		}
	}
}

// refresh reads a process's stat into p, or into a new process if p is nil or
// has died and left its pid to another. It returns nil for a process that is
// not in the tree.
func (t *Tree) refresh(pid int, p *process) *process {
	clock := t.clock(pid)
	s, _, err := t.fs.stat(pid)
	if gone(err) {
		return nil
	}
	if err != nil {
		t.fail(p, err)
		return p
	}
	parent := t.known[s.parent]
	if parent != nil && (parent.seen != t.walks || pid == t.fs.self) {
		parent = nil
	}
	if p == nil || p.stat.started != s.started {
		if parent == nil && pid != t.fs.self {
			return nil
		}
		p = &process{pid: pid, share: noShare}
		t.known[pid] = p
	}
	if s.faults != p.stat.faults || s.rssPages != p.stat.rssPages || s.own != p.stat.own || p.seen == 0 {
		p.changed = t.walks
	}
	if t.mayHaveForked(p) {
		p.ran, p.relist = t.walks, t.walks
	}
	p.stat, p.clock, p.cpu, p.parent = s, clock, s.own, parent
	if clock != 0 {
		p.cpu = s.own.Scale(clock)
	}
	t.assignShare(p)
	return p
}

// assignShare decides, once, which share p belongs to. Its parent's share wins
// over its own mark, since a task may itself run Dewar, with other marks.
func (t *Tree) assignShare(p *process) {
	switch {
	case p.share != noShare:
		return
	case p.pid == t.fs.self:
		p.isDewar = true
	case p.stat.parent == t.fs.self:
		// The runner has a mark while it forks, and must not get that share.
		if same, err := t.fs.sameProgram(p.pid); err == nil {
			p.isDewar = same
		}
	}
	mark := t.marks.Read(p.stat.rssLimit)
	switch {
	case p.isDewar:
	case p.parent != nil && p.parent.share != noShare:
		p.share = p.parent.share
	case mark != 0 && mark.Process() < len(t.shares):
		p.share = mark.Process()
	}
}

// fail notes an error, and has the next walk read p again.
func (t *Tree) fail(p *process, err error) {
	if p != nil {
		p.clock = 0
	}
	if t.err == nil {
		t.err = err
	}
}

func (t *Tree) forget(p *process) {
	if t.known[p.pid] == p {
		delete(t.known, p.pid)
	}
	if self := t.known[t.fs.self]; self != nil {
		self.ran = t.walks // it may have gained p's orphans, and reaped p
	}
	autoReaped := p.parent != nil && p.parent.seen == t.walks && p.parent.stat.autoReaps
	t.whole.countExited(p, autoReaped)
	if p.share != noShare {
		t.shares[p.share].countExited(p, autoReaped)
	}
	t.sharing.outdated = t.sharing.outdated || p.memory.shares
}
