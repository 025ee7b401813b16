package child

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/dewar/dewar/internal/sys/proctree"
)

// Reaper is the one caller of wait in a process whose goroutines start children.
type Reaper struct {
	// mu is held from a fork until its pid is in started, and from a Peek until
	// its Reap. So an exit is never taken for an orphan's, and under mu a pid
	// in started cannot have been reused. Only a slow fork breaks this rule.
	mu       sync.Mutex
	started  map[int]*Process
	onOrphan func(Orphan)
	// slowForks counts the forks that have released mu before they returned. While
	// there are any, each orphan's exit is also kept in unclaimed: it may be theirs.
	slowForks int
	unclaimed map[int]Code
}

// slowFork is how long a fork may hold up the Reaper. One hangs with the file
// system of its directory or program.
const slowFork = time.Second

// Orphan is the end of a child that the Reaper did not start.
type Orphan struct {
	Stat proctree.Stat
	Code Code
	CPU  CPU
}

// Shared returns the process's Reaper, and on first use starts it and calls
// Adopt. There can be only one, since wait is process-wide. From then on the
// process cannot use os/exec.
func Shared() (*Reaper, error) { return shared() }

var shared = sync.OnceValues(func() (*Reaper, error) {
	if err := Adopt(); err != nil {
		return nil, err
	}
	r := &Reaper{started: map[int]*Process{}, unclaimed: map[int]Code{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go r.run(exits)
	return r, nil
})

func (r *Reaper) run(exits <-chan os.Signal) {
	for ; ; <-exits {
		for r.reapOne() {
		}
	}
}

func (r *Reaper) reapOne() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	exit, ok := Peek()
	if !ok {
		return false
	}
	if p := r.started[exit.PID]; p != nil {
		// The zombie still holds the group's number, so no other group can have it.
		_ = syscall.Kill(p.target, syscall.SIGKILL)
		Reap(exit.PID)
		delete(r.started, exit.PID)
		p.code = exit.Code
		close(p.done)
		return true
	}
	stat, _ := proctree.Inspect(exit.PID)
	stat.PID = exit.PID
	cpu := Reap(exit.PID)
	forks.Add(1)
	if r.slowForks > 0 {
		r.unclaimed[exit.PID] = exit.Code
	}
	if r.onOrphan != nil {
		r.onOrphan(Orphan{Stat: stat, Code: exit.Code, CPU: cpu})
	}
	return true
}

// OnOrphan sets the function that is told of each orphan's end. It must not
// block or call the Reaper.
func (r *Reaper) OnOrphan(report func(Orphan)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onOrphan = report
}

// Orphans calls view with the children that the Reaper did not start. Nothing
// is reaped meanwhile, so every orphan is either among them or has been reported.
func (r *Reaper) Orphans(view func([]proctree.Stat)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	view(proctree.Children(os.Getpid(), func(pid int) bool { return r.started[pid] != nil }))
}

// KillOrphans kills the orphans and their descendants, and returns when they
// are gone or the timeout has passed.
func (r *Reaper) KillOrphans(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); !Childless() && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		var orphans []proctree.Stat
		r.Orphans(func(found []proctree.Stat) { orphans = found })
		if len(orphans) == 0 {
			return
		}
		KillTrees(orphans)
	}
}

// KillTrees kills the processes and their descendants.
func KillTrees(roots []proctree.Stat) {
	for _, stat := range proctree.WithDescendants(roots) {
		stat.Signal(syscall.SIGKILL)
	}
}

// Process is a child that a Reaper started. When it ends, so does its group,
// unless that is spared.
type Process struct {
	PID    int
	target int // for kill: the group, or the process alone
	reaper *Reaper
	done   chan struct{}
	code   Code
}

// Start starts c. If that hangs, the Reaper serves its other callers meanwhile,
// and may report c as an orphan too.
func (r *Reaper) Start(c Command) (*Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	unlock := time.AfterFunc(slowFork, func() {
		r.slowForks++
		r.mu.Unlock()
	})
	pid, err := Start(c)
	if !unlock.Stop() {
		r.mu.Lock()
		if r.slowForks--; r.slowForks == 0 {
			defer clear(r.unclaimed)
		}
	}
	if err != nil {
		return nil, err
	}
	p := &Process{PID: pid, target: -pid, reaper: r, done: make(chan struct{})}
	if c.SpareGroup {
		p.target = pid
	}
	// If the pid is still a child's, the exit was that of an orphan that had it before.
	if code, ok := r.unclaimed[pid]; ok && !isChild(pid) {
		// A group's number is not reused while it has members. Without any, it is
		// another group's only if a new process has the pid.
		if !c.SpareGroup && syscall.Kill(pid, 0) == syscall.ESRCH {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
		p.code = code
		close(p.done)
		return p, nil
	}
	r.started[pid] = p
	return p, nil
}

// Wait returns how the process ended, once it has.
func (p *Process) Wait() Code {
	<-p.done
	return p.code
}

// Kill ends the process, unless it has already ended.
func (p *Process) Kill() {
	p.reaper.mu.Lock()
	defer p.reaper.mu.Unlock()
	if p.reaper.started[p.PID] == p {
		_ = syscall.Kill(p.target, syscall.SIGKILL)
	}
}
