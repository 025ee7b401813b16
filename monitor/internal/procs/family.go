package procs

import "time"

// Family is the processes that may be in a cgroup that is the task's own: the
// caller, its descendants, and the launchers above it.
type Family struct {
	// PIDs are in the caller's PID namespace.
	PIDs map[int]bool
	// CPU is all the time that they and their reaped children have used.
	CPU time.Duration
}

// Family returns the caller's family. It ends below the first ancestor that is
// not a launcher: a Mesos agent is an ancestor too.
func (t *Tree) Family() (Family, error) {
	if err := t.walk(); err != nil {
		return Family{}, err
	}
	family := Family{PIDs: map[int]bool{}}
	add := func(pid int, s stat) {
		if local, ok := t.fs.localPID(pid); ok {
			family.PIDs[local] = true
		}
		family.CPU += s.own.Total() + s.reaped.Total()
	}
	for _, p := range t.order {
		add(p.pid, p.stat)
	}
	for pid := t.fs.self; pid != 0; {
		s, name, err := t.fs.stat(pid)
		if err != nil || pid != t.fs.self && !launcher(string(name)) {
			break
		}
		if pid != t.fs.self {
			add(pid, s)
		}
		pid = s.parent
	}
	return family, nil
}

// launcher reports whether a command's name, which the kernel cuts to 15 bytes,
// is that of a program that only starts another and waits for it.
func launcher(name string) bool {
	switch name {
	case "mesos-container", "lt-mesos-contai", "sh", "bash", "dash", "ash", "docker-init", "tini", "dumb-init":
		return true
	}
	return false
}
