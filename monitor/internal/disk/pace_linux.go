package disk

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The pacer saves up at most this long a time's budget, and borrows at
	// most that long a time's.
	savingsPeriod = 10 * time.Second
	loanPeriod    = 5 * time.Minute
	// shortestPause keeps a paced walk from spending its budget on waking up.
	shortestPause = 250 * time.Millisecond
	// stepsPerCheck is about half a millisecond of work.
	stepsPerCheck = 256
	// longestTurn is well under the runtime's 10 ms.
	longestTurn = 5 * time.Millisecond
	// The thread's clock misses what the runtime's other threads do for it: a
	// part in proportion to the work, and a part for each waking.
	runtimeOverhead = 8 // one part in this many
	wakingCost      = 200 * time.Microsecond
)

// pacer holds samples to a CPU budget. Credit accrues with time and is spent by
// the thread's CPU clock; a sample that runs out pauses. One that is in a hurry
// borrows instead, and half of later income repays the loan.
type pacer struct {
	budget float64
	urgent func() bool // asked before each pause

	credit, loan time.Duration
	accrued      time.Time     // when credit was last brought up to date
	charged      time.Duration // the CPU clock at that time

	// The sample in progress.
	ctx           context.Context
	free, hurried bool
	steps         int
	yielded       time.Time
	ioLowered     bool
	ioPriority    uintptr // to restore
}

// cost is what some work cost, and when.
type cost struct {
	cpu   time.Duration
	ended time.Time
}

// begin starts a sample, which is neither paced nor charged if it is free. The
// goroutine keeps its thread until end: the clock and I/O priority are a thread's.
func (p *pacer) begin(ctx context.Context, free bool) {
	runtime.LockOSThread()
	p.ctx, p.free, p.hurried, p.steps = ctx, free, false, 0
	p.charged, p.yielded = p.used()-wakingCost, time.Now()
	if p.accrued.IsZero() {
		p.accrued = time.Now()
	}
}

func (p *pacer) end() {
	p.account()
	p.restoreIO()
	runtime.UnlockOSThread()
}

// hurry lets the rest of this sample borrow.
func (p *pacer) hurry() {
	p.hurried = true
	p.restoreIO()
}

// step counts work, in units of one stat. It may pause, and fails once the
// sample's context has ended.
func (p *pacer) step(work int) error {
	if p.steps += work; p.steps < stepsPerCheck {
		return nil
	}
	p.steps = 0
	p.yield()
	if !p.free && !p.hurried {
		p.lowerIO()
	}
	return p.waitForCredit()
}

// yield ends the goroutine's turn before the runtime does. After each turn that
// the runtime ends in a system call, its monitor thread goes back to polling every
// 20 µs, at the walk's cost.
func (p *pacer) yield() {
	if time.Since(p.yielded) > longestTurn {
		runtime.Gosched()
		p.yielded = time.Now()
	}
}

// waitForCredit pauses until any debt worth a pause is paid.
func (p *pacer) waitForCredit() error {
	for p.ctx.Err() == nil {
		p.account()
		if p.free || -p.credit < p.income(shortestPause) {
			return nil
		}
		if !p.hurried && p.urgent() {
			p.hurry()
			continue
		}
		select {
		case <-time.After(shortestPause):
			p.charged -= wakingCost
		case <-p.ctx.Done():
		}
	}
	return p.ctx.Err()
}

func (p *pacer) account() {
	now, used := time.Now(), p.used()
	income := p.income(now.Sub(p.accrued))
	repaid := min(p.loan, income/2)
	p.loan -= repaid
	p.credit = min(p.credit+income-repaid, p.income(savingsPeriod))
	if !p.free {
		spent := used - p.charged
		p.credit -= spent + spent/runtimeOverhead
	}
	if p.hurried && p.credit < 0 {
		borrowed := min(-p.credit, p.income(loanPeriod)-p.loan)
		p.loan += borrowed
		p.credit += borrowed
	}
	p.accrued, p.charged = now, used
}

func (p *pacer) income(d time.Duration) time.Duration {
	return time.Duration(float64(d) * p.budget)
}

// affords says whether doing some work again now keeps it to a share of the budget.
func (p *pacer) affords(last cost, share float64) bool {
	return float64(time.Since(last.ended))*p.budget*share >= float64(last.cpu)
}

// used reads the thread's CPU clock.
func (*pacer) used() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // every kernel that Go runs on has this clock
	return time.Duration(now.Nano())
}

func (p *pacer) since(used time.Duration) cost {
	return cost{cpu: p.used() - used, ended: time.Now()}
}

// From linux/ioprio.h. With a zero id, "process" means the calling thread.
const (
	ioprioWhoProcess = 1
	ioprioIdle       = 3 << 13
)

// lowerIO lets the task's own reads go first. It is a courtesy, so a refusal is ignored.
func (p *pacer) lowerIO() {
	if p.ioLowered {
		return
	}
	before, _, errno := unix.RawSyscall(unix.SYS_IOPRIO_GET, ioprioWhoProcess, 0, 0)
	if errno == 0 {
		p.ioPriority, p.ioLowered = before, setIOPriority(ioprioIdle)
	}
}

func (p *pacer) restoreIO() {
	// Old kernels describe "none set" with a value that they refuse to take back.
	if p.ioLowered && !setIOPriority(p.ioPriority) {
		setIOPriority(0)
	}
	p.ioLowered = false
}

func setIOPriority(priority uintptr) bool {
	_, _, errno := unix.RawSyscall(unix.SYS_IOPRIO_SET, ioprioWhoProcess, 0, priority)
	return errno == 0
}
