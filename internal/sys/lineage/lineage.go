// Package lineage marks each run of a task's process, so that its descendants
// can be told from the others' after any number of forks and setsid calls.
//
// The mark is the soft RLIMIT_RSS. Linux has ignored that limit since 2.6, but
// children inherit it, exec keeps it, and /proc/PID/stat shows it (rsslim),
// even for a zombie. Marks are huge values just below the hard limit, so a
// program that reads the limit sees no practical bound. A program that resets
// its limits, as su and sudo do, drops the mark. So a mark may say whose a process
// is, but the lack of one says nothing.
package lineage

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	processBits = 16
	runBits     = 10
	marks       = 1 << (processBits + runBits)

	// MaxProcesses is how many processes of one task can be told apart.
	MaxProcesses = 1 << processBits
)

// Mark identifies a run. The zero Mark is no mark.
type Mark uint32

// Executor is the mark of the executor, and so of what it starts for itself, such
// as health checks. Its Process is beyond those of any valid task.
const Executor Mark = marks

// New returns the mark for a run of the process with the given index in its
// task. Run numbers wrap around, so only nearby runs have different marks.
func New(process, run int) Mark {
	return Mark(1 + process + (run%(1<<runBits))<<processBits)
}

// Process returns the index that New was given.
func (m Mark) Process() int { return int(m-1) % MaxProcesses }

// Scheme maps marks to limits. Processes that share a hard limit, as an
// executor and its runner do, share a Scheme.
type Scheme struct {
	hard uint64
}

// Current returns the calling process's Scheme.
func Current() Scheme {
	var limit unix.Rlimit
	if runtime.GOOS != "linux" || unix.Getrlimit(unix.RLIMIT_RSS, &limit) != nil || limit.Max <= 2*marks {
		return Scheme{}
	}
	return Scheme{hard: limit.Max}
}

// Usable reports whether marks work here: they do on Linux, unless the hard limit is tiny.
func (s Scheme) Usable() bool { return s.hard != 0 }

// top keeps marks positive for programs that hold limits in signed integers.
func (s Scheme) top() uint64 { return min(s.hard, 1<<62) }

// Read returns the mark that an rsslim value stands for, or zero.
func (s Scheme) Read(rssLimit uint64) Mark {
	if rssLimit >= s.top() || s.top()-rssLimit > marks {
		return 0
	}
	return Mark(s.top() - rssLimit)
}

// Set gives the calling process the mark, which the children that it starts
// next inherit. The zero Mark clears it.
func (s Scheme) Set(m Mark) error {
	if !s.Usable() {
		return errors.ErrUnsupported
	}
	limit := unix.Rlimit{Cur: s.hard, Max: s.hard}
	if m != 0 {
		limit.Cur = s.top() - uint64(m)
	}
	return unix.Setrlimit(unix.RLIMIT_RSS, &limit)
}
