package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/runner/internal/journal"
)

// The processes dealt with here are not all children, so their ends raise no
// signal. They are looked at on a timer, for as long as there are any.
const (
	lookEvery = 5 * time.Millisecond
	// settleFor bounds the time that a finished run's group has to come to rest.
	settleFor = 500 * time.Millisecond
	// orphanGrace is the time between SIGTERM and SIGKILL for what is left at the end.
	orphanGrace = time.Second
	// killPatience bounds the wait for a process that SIGKILL does not end:
	// one stuck in the kernel, or now another user's.
	killPatience = 3 * time.Second
)

// leftovers is the process group of a run that has ended.
//
// Thermos kills that group too, but up to a second later, and tasks rely on
// the gap: "setsid server &" as a last command has yet to leave the group, and
// the tee of "exec > >(tee log)" has yet to write. So the group is killed as
// soon as all of it is asleep, or after settleFor.
type leftovers struct {
	run   *run
	since time.Duration
	rest  rest
}

// rest is when some processes were first seen all asleep, or zero.
type rest time.Duration

// reached takes in a look at them. It wants two in a row, since one process may
// wake another in the course of a look.
func (r *rest) reached(processes []proctree.Stat, now time.Duration) bool {
	if slices.ContainsFunc(processes, func(s proctree.Stat) bool { return s.State == 'R' || s.State == 'D' }) {
		*r = 0
	} else if *r == 0 {
		*r = rest(now)
	}
	return *r != 0 && now-time.Duration(*r) >= lookEvery
}

func groupExists(id int) bool { return !errors.Is(syscall.Kill(-id, 0), syscall.ESRCH) }

func (e *engine) settle() {
	if len(e.settling) == 0 {
		return
	}
	groups, now := e.settlingGroups(), journal.Now()
	e.settling = slices.DeleteFunc(e.settling, func(l *leftovers) bool {
		gone := !groupExists(l.run.pid) || e.clear(l, groups[l.run.pid], now)
		if gone {
			for _, pump := range l.run.pumps {
				pump.Flush()
			}
			e.release(l.run)
		}
		return gone
	})
	if len(e.settling) > 0 {
		e.wakeAt(now + lookEvery)
	}
}

// settlingGroups returns the members of each group in e.settling.
func (e *engine) settlingGroups() map[int][]proctree.Stat {
	groups := map[int][]proctree.Stat{}
	for _, l := range e.settling {
		groups[l.run.pid] = nil
	}
	collect := func(orphans []proctree.Stat) {
		for _, stat := range proctree.WithDescendants(orphans) {
			if members, wanted := groups[stat.Group]; wanted {
				groups[stat.Group] = append(members, stat)
			}
		}
	}
	// Reading /proc for every orphan at the end of every run would be quadratic.
	collect(e.orphansBut(func(pid int) bool {
		group, _ := syscall.Getpgid(pid) // an error matches no group
		_, wanted := groups[group]
		return !wanted
	}))
	for id, members := range groups {
		if len(members) == 0 && groupExists(id) {
			// Its members may be the children of an orphan that has left it.
			collect(e.orphans())
			break
		}
	}
	return groups
}

// clear kills a group if its time has come, and reports whether to give up on it.
func (e *engine) clear(l *leftovers, members []proctree.Stat, now time.Duration) (giveUp bool) {
	if !proctree.Visible() {
		_ = syscall.Kill(-l.run.pid, syscall.SIGKILL)
		return true
	}
	// The leader is reaped, so only a member proves that the number is still its group's.
	ours := slices.ContainsFunc(members, func(s proctree.Stat) bool { return s.Mark == l.run.mark || s.Mark == 0 })
	if ours && e.sweep == nil && e.stage() == checkpoint.TaskCleaning && e.spec.Processes[l.run.process].Rules.Once {
		return false // the whole group has had SIGTERM, and has until the deadline
	}
	if atRest := l.rest.reached(members, now); ours && (atRest || now-l.since >= settleFor) {
		_ = syscall.Kill(-l.run.pid, syscall.SIGKILL)
	}
	return now-l.since >= settleFor+killPatience || (!ours && now-l.since >= settleFor)
}

// orphans returns the task's processes whose parents have died.
func (e *engine) orphans() []proctree.Stat { return e.orphansBut(nil) }

// orphansBut leaves out the pids that unwanted, if it is set, names.
func (e *engine) orphansBut(unwanted func(pid int) bool) []proctree.Stat {
	skip := func(pid int) bool { return e.running[pid] != nil || (unwanted != nil && unwanted(pid)) }
	var found []proctree.Stat
	if !child.Childless() {
		found = proctree.Children(os.Getpid(), skip)
	}
	if e.executor == 0 {
		return found
	}
	if os.Getppid() == e.executor {
		// The executor's own children, such as health checks, have no mark.
		inherited := slices.DeleteFunc(proctree.Children(e.executor, skip), func(s proctree.Stat) bool { return s.Mark == 0 })
		if unwanted == nil {
			e.inherited = inherited
		}
		return append(found, inherited...)
	}
	for _, last := range e.inherited {
		if now, ok := proctree.Inspect(last.PID); ok && now.Start == last.Start && now.State != 'Z' && !skip(now.PID) {
			found = append(found, now)
		}
	}
	return found
}

// terminateOrphans sends SIGTERM to each orphan that has not had it.
func (e *engine) terminateOrphans() {
	// What is still in a finished run's group is about to be killed with it.
	doomed := map[int]bool{}
	for _, l := range e.settling {
		doomed[l.run.pid] = true
	}
	for _, stat := range e.orphans() {
		if start, done := e.terminated[stat.PID]; doomed[stat.Group] || (done && start == stat.Start) {
			continue
		}
		e.terminated[stat.PID] = stat.Start
		stat.Signal(syscall.SIGTERM)
		stat.Signal(syscall.SIGCONT)
	}
}

// sweep is the last stage, after which nothing of the task is left.
type sweep struct {
	killAt time.Duration
}

// sweepUp reports whether the task's last process has gone.
func (e *engine) sweepUp() (over bool) {
	now := journal.Now()
	if e.sweep == nil {
		e.sweep = &sweep{killAt: min(now+orphanGrace, max(now, e.deadline()))}
		// What outstays finalization_wait, or the last final process, gets no more time.
		for _, r := range e.running {
			r.signalGroup(syscall.SIGKILL)
		}
	}
	e.sweep.killAt = min(e.sweep.killAt, max(now, e.deadline()))
	orphans := e.orphans()
	if len(e.running)+len(e.settling)+len(orphans) == 0 && (child.Childless() || !proctree.Visible()) {
		return true
	}
	if now < e.sweep.killAt {
		e.terminateOrphans()
	} else {
		for _, stat := range proctree.WithDescendants(orphans) {
			stat.Signal(syscall.SIGKILL)
		}
	}
	if now < e.sweep.killAt+killPatience {
		e.wakeAt(now + lookEvery)
		return false
	}
	for _, r := range e.running {
		e.journal.Lost(e.spec.Processes[r.process].Name)
	}
	e.warn(fmt.Errorf("%d processes did not end on SIGKILL", len(e.running)+len(orphans)))
	return true
}
