package child

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/text/units"
)

// Code is how a process ended: its exit code, or minus the signal that killed it.
type Code int

// String completes a sentence about the process: "exited with code 3".
func (c Code) String() string { return units.Exit(int(c)) }

// Exit is the end of a child.
type Exit struct {
	PID  int
	Code Code
}

// CPU is the time used by a child and by the descendants that it waited for.
type CPU struct {
	User, System time.Duration
	// PeakBytes is the peak resident size of the largest of them. A child starts
	// out with its parent's peak, so anything less is unknown, and zero.
	PeakBytes uint64
}

// Reap releases a child that Peek has reported. Its pid may then be reused.
func Reap(pid int) CPU {
	var usage unix.Rusage
	// The only failure is that Peek had to reap it already.
	_, _ = unix.Wait4(pid, nil, unix.WNOHANG, &usage)
	cpu := CPU{User: time.Duration(usage.Utime.Nano()), System: time.Duration(usage.Stime.Nano())}
	var own unix.Rusage
	if runtime.GOOS == "linux" && unix.Getrusage(unix.RUSAGE_SELF, &own) == nil && usage.Maxrss > own.Maxrss {
		cpu.PeakBytes = uint64(usage.Maxrss) << 10
	}
	return cpu
}
