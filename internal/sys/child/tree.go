package child

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/sys/lineage"
)

// Stat identifies a process, by PID and Start, and says where it belongs.
type Stat struct {
	PID    int
	Start  uint64 // clock ticks after boot
	Parent int
	Group  int
	State  byte // as ps shows it: R, S, D, T, Z
	Mark   lineage.Mark
}

// Visible reports whether /proc shows the caller's own PID namespace. If it
// does not, its numbers are other processes', and no Stat is ever returned.
func Visible() bool { return visible() }

var visible = sync.OnceValue(func() bool {
	self, err := os.Readlink("/proc/self")
	return err == nil && self == strconv.Itoa(os.Getpid())
})

// Inspect returns a process's Stat, or false if there is no such process.
func Inspect(pid int) (Stat, bool) {
	if !Visible() {
		return Stat{}, false
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Stat{}, false
	}
	stat, err := proc.Stat()
	if err != nil || stat.State == "" {
		return Stat{}, false
	}
	return Stat{
		PID:    pid,
		Start:  stat.Starttime,
		Parent: stat.PPID,
		Group:  stat.PGRP,
		State:  stat.State[0],
		Mark:   lineage.Current().Read(stat.RSSLimit),
	}, true
}

// Exists reports whether the process is still there, if only as a zombie.
func (s Stat) Exists() bool {
	now, ok := Inspect(s.PID)
	return ok && now.Start == s.Start
}

// Children returns the children of a process, but for those that skip names.
// While processes are exiting the kernel's list can miss one, so a caller that
// must find all of them looks again.
func Children(parent int, skip func(pid int) bool) []Stat {
	var children []Stat
	for _, pid := range candidates(parent) {
		if skip != nil && skip(pid) {
			continue
		}
		if stat, ok := Inspect(pid); ok && stat.Parent == parent {
			children = append(children, stat)
		}
	}
	return children
}

// WithDescendants appends to roots all that descend from them, parents first.
func WithDescendants(roots []Stat) []Stat {
	for i := 0; i < len(roots); i++ {
		roots = append(roots, Children(roots[i].PID, nil)...)
	}
	return roots
}

var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/self/task/" + strconv.Itoa(os.Getpid()) + "/children")
	return err == nil
})

// candidates returns pids that include parent's children: exactly those where
// the kernel lists them, otherwise all. Errors mean that a process has gone.
func candidates(parent int) (pids []int) {
	if !Visible() {
		return nil
	}
	if !listsChildren() {
		all, _ := procfs.AllProcs()
		for _, proc := range all {
			pids = append(pids, proc.PID)
		}
		return pids
	}
	dir := "/proc/" + strconv.Itoa(parent) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
