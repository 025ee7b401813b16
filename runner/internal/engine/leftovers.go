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
// signal. They are polled for as long as there are any.
const (
	pollInterval = 5 * time.Millisecond
	// idleTimeout bounds the time that a finished run's group has to become idle.
	idleTimeout = 500 * time.Millisecond
	// orphanGrace is the time between SIGTERM and SIGKILL for what is left at the end.
	orphanGrace = time.Second
	// killTimeout bounds the wait for a process that SIGKILL does not end:
	// one stuck in the kernel, or now another user's.
	killTimeout = 3 * time.Second
)

// leftoverGroup is the process group of a run that has ended.
//
// Thermos kills that group too, but up to a second later, and tasks rely on
// the gap: "setsid server &" as a last command has yet to leave the group, and
// the tee of "exec > >(tee log)" has yet to write. So the group is killed as
// soon as all of it is asleep, or after idleTimeout.
type leftoverGroup struct {
	run       *run
	since     time.Duration
	idleSince idleSince
}

// idleSince is when some processes were first seen all asleep, or zero.
type idleSince time.Duration

// observe reports whether the processes are idle. They must be asleep in two
// polls in a row, since one may wake another during a poll.
func (since *idleSince) observe(processes []proctree.Stat, now time.Duration) bool {
	if slices.ContainsFunc(processes, func(s proctree.Stat) bool { return s.State == 'R' || s.State == 'D' }) {
		*since = 0
	} else if *since == 0 {
		*since = idleSince(now)
	}
	return *since != 0 && now-time.Duration(*since) >= pollInterval
}

func groupExists(id int) bool { return !errors.Is(syscall.Kill(-id, 0), syscall.ESRCH) }

// killLeftovers kills the groups that are due, and forgets those that have gone.
func (e *engine) killLeftovers() {
	if len(e.leftovers) == 0 {
		return
	}
	groups, now := e.leftoverMembers(), journal.Now()
	var ended []*run
	e.leftovers = slices.DeleteFunc(e.leftovers, func(l *leftoverGroup) bool {
		gone := !groupExists(l.run.pid) || e.killIfDue(l, groups[l.run.pid], now)
		if gone {
			ended = append(ended, l.run)
		}
		return gone
	})
	for _, r := range ended {
		e.release(r)
	}
	if len(e.leftovers) > 0 {
		e.wakeAt(now + pollInterval)
	}
}

// leftoverMembers returns the members of each group in e.leftovers.
func (e *engine) leftoverMembers() map[int][]proctree.Stat {
	groups := map[int][]proctree.Stat{}
	for _, l := range e.leftovers {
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
	collect(e.orphansExcept(func(pid int) bool {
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

// killIfDue kills a group that is idle or out of time, and reports whether to give up on it.
func (e *engine) killIfDue(l *leftoverGroup, members []proctree.Stat, now time.Duration) (giveUp bool) {
	if !proctree.Visible() {
		_ = syscall.Kill(-l.run.pid, syscall.SIGKILL)
		return true
	}
	// The leader is reaped, so the group id may have been reused. A member's mark shows that it has not.
	ours := slices.ContainsFunc(members, func(s proctree.Stat) bool { return s.Mark == l.run.mark || s.Mark == 0 })
	stopping := e.stage() == checkpoint.TaskCleaning && e.spec.Processes[l.run.process].Rules.Once || e.inGrace(l.run.process)
	if ours && e.killAt == 0 && stopping {
		return false // the whole group has had SIGTERM, and has until the deadline
	}
	if idle := l.idleSince.observe(members, now); ours && (idle || now-l.since >= idleTimeout) {
		_ = syscall.Kill(-l.run.pid, syscall.SIGKILL)
	}
	return now-l.since >= idleTimeout+killTimeout || (!ours && now-l.since >= idleTimeout)
}

// orphans returns the task's processes whose parents have died.
func (e *engine) orphans() []proctree.Stat { return e.orphansExcept(nil) }

// orphansExcept leaves out the pids for which unwanted, which may be nil, is true.
func (e *engine) orphansExcept(unwanted func(pid int) bool) []proctree.Stat {
	skip := func(pid int) bool { return e.running[pid] != nil || (unwanted != nil && unwanted(pid)) }
	var found []proctree.Stat
	if !child.Childless() {
		found = proctree.Children(os.Getpid(), skip)
	}
	return append(found, e.inheritedOrphans(skip)...)
}

// terminateOrphans sends SIGTERM to each orphan that has not had it.
func (e *engine) terminateOrphans() {
	if e.spec.LeavesRest {
		return
	}
	// What is still in a finished run's group is about to be killed with it.
	leftover := map[int]bool{}
	for _, l := range e.leftovers {
		leftover[l.run.pid] = true
	}
	// A service's orphans are stopped with it, in its turn.
	waits := func(s proctree.Stat) bool {
		process := s.Mark.Process()
		return e.killAt == 0 && s.Mark != 0 && process < len(e.spec.Processes) && e.spec.Processes[process].Service
	}
	e.signalOnce(slices.DeleteFunc(e.orphans(), func(s proctree.Stat) bool { return leftover[s.Group] || waits(s) }), syscall.SIGTERM)
}

// signalOnce asks those to stop that have not been asked.
func (e *engine) signalOnce(orphans []proctree.Stat, sig syscall.Signal) {
	for _, stat := range orphans {
		if start, done := e.terminated[stat.PID]; done && start == stat.Start {
			continue
		}
		e.terminated[stat.PID] = stat.Start
		stat.Signal(sig)
		stat.Signal(syscall.SIGCONT)
	}
}

// killRemaining is the last stage: it ends whatever is left of the task, and reports
// whether the last process has gone. With LeavesRest that is only for a command that outlasts its grace period.
func (e *engine) killRemaining() (over bool) {
	now := journal.Now()
	if e.spec.LeavesRest && e.killAt == 0 && len(e.running)+len(e.delayed) == 0 {
		return true
	}
	if e.killAt == 0 {
		e.killAt = now + orphanGrace
		e.abandonDelayed()
		// A run that outlasts finalization_wait or the last final process is killed at once.
		for _, r := range e.running {
			r.signalGroup(syscall.SIGKILL)
		}
	}
	e.killAt = min(e.killAt, max(now, e.deadline()))
	orphans := e.orphans()
	if len(e.running)+len(e.leftovers)+len(e.draining)+len(orphans) == 0 && (child.Childless() || !proctree.Visible()) {
		return true
	}
	if now < e.killAt {
		e.terminateOrphans()
	} else {
		child.KillTrees(orphans)
	}
	if now < e.killAt+killTimeout {
		e.wakeAt(now + pollInterval)
		return false
	}
	for _, r := range e.running {
		e.journal.Lost(e.spec.Processes[r.process].Name)
	}
	e.warn(fmt.Errorf("%d processes did not end on SIGKILL", len(e.running)+len(orphans)))
	return true
}
