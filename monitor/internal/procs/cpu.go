package procs

import "time"

// CPU is processor time.
type CPU struct{ User, System time.Duration }

// Total returns the sum of both kinds.
func (c CPU) Total() time.Duration { return c.User + c.System }

// Add returns the sum of two times.
func (c CPU) Add(other CPU) CPU { return CPU{c.User + other.User, c.System + other.System} }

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

// ledger totals the CPU time of a changing set of processes.
//
// When a process is reaped its time moves to its reaper's count of children. A
// walk reads a reaper before the processes below it, so it can miss time that
// is on the move but never sees it twice. The floor makes up for that: the dead
// have used at least what they were last seen with.
type ledger struct {
	live   CPU // of the living themselves, in this walk
	reaped CPU // of the children that the living have reaped, in this walk
	lost   CPU // of the dead that nobody will account for
	floor  CPU
	total  CPU
}

func (l *ledger) count(p *process) {
	l.live = l.live.Add(p.cpu)
	l.reaped = l.reaped.Add(p.stat.reaped)
}

// bury notes that p is gone. The kernel credits nobody with the time of a
// process whose parent ignores SIGCHLD.
func (l *ledger) bury(p *process, uncredited bool) {
	l.floor = l.floor.Add(p.cpu)
	if uncredited {
		l.lost = l.lost.Add(p.cpu).Add(p.stat.reaped)
	}
}

// settle ends a walk, given the time of those reaped from outside the set.
func (l *ledger) settle(outside CPU) CPU {
	l.floor = l.floor.Advance(l.reaped.Add(l.lost).Add(outside))
	l.total = l.total.Advance(l.live.Add(l.floor))
	l.live, l.reaped = CPU{}, CPU{}
	return l.total
}
