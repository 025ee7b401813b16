package procs

import "time"

// CPU is processor time.
type CPU struct{ User, System time.Duration }

// Total returns the sum of both kinds.
func (c CPU) Total() time.Duration { return c.User + c.System }

// Add returns the sum of two times.
func (c CPU) Add(other CPU) CPU { return CPU{c.User + other.User, c.System + other.System} }

// Sub returns the difference of two times.
func (c CPU) Sub(other CPU) CPU { return CPU{c.User - other.User, c.System - other.System} }

// Scale divides an exact total in c's proportion. The kernel counts totals in
// nanoseconds, but tells user from system time only by sampling at its tick.
func (c CPU) Scale(total time.Duration) CPU {
	if c.Total() <= 0 {
		return CPU{User: total}
	}
	system := time.Duration(float64(total) * (float64(c.System) / float64(c.Total())))
	return CPU{total - system, system}
}

// Advance returns the value of a counter that stood at c and is now read as
// next: the larger total, divided so that neither kind goes backwards.
func (c CPU) Advance(next CPU) CPU {
	total := max(c.Total(), next.Total())
	user := min(max(next.User, c.User), total-c.System)
	return CPU{user, total - user}
}

// cpuAccount totals the CPU time of a changing set of processes.
//
// When a process is reaped, its time moves to its parent's total for children.
// A walk reads a parent before its children, so it can miss time that is moving
// but never counts it twice. To make up for that, processes that have exited
// count for at least the time that they were last seen with.
type cpuAccount struct {
	live       CPU // of the live processes, in this walk
	reaped     CPU // of the children that those have reaped, in this walk
	uncredited CPU // of exited processes whose time the kernel added to no parent
	exited     CPU // a lower bound for all that have exited
	total      CPU
}

func (a *cpuAccount) count(p *process) {
	a.live = a.live.Add(p.cpu)
	a.reaped = a.reaped.Add(p.stat.reaped)
}

// countExited notes that p is gone. The kernel credits nobody with the time of a
// process whose parent ignores SIGCHLD.
func (a *cpuAccount) countExited(p *process, autoReaped bool) {
	a.exited = a.exited.Add(p.cpu)
	if autoReaped {
		a.uncredited = a.uncredited.Add(p.cpu).Add(p.stat.reaped)
	}
}

// endWalk returns the total, given the time of members that a process outside
// the set has reaped.
func (a *cpuAccount) endWalk(outside CPU) CPU {
	a.exited = a.exited.Advance(a.reaped.Add(a.uncredited).Add(outside))
	a.total = a.total.Advance(a.live.Add(a.exited))
	a.live, a.reaped = CPU{}, CPU{}
	return a.total
}
