package procs

import (
	"bytes"
	"time"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// tick is the unit of times in /proc (USER_HZ) on every architecture of Go's.
const tick = 10 * time.Millisecond

// stat is what is needed of /proc/PID/stat. procfs.Proc.Stat leaves out the
// ignored signals, and is slower: see BenchmarkStat.
type stat struct {
	state     byte
	parent    int
	forked    bool   // it has not called exec since its fork
	faults    uint64 // its own and its reaped children's
	own       CPU
	reaped    CPU
	threads   uint64
	started   uint64
	rssPages  uint64
	rssLimit  uint64
	stack     uint64 // set by exec and kept by fork; zero if we may not know
	autoReaps bool   // it ignores SIGCHLD
}

// parseStat also returns the command's name, which may hold any byte.
func parseStat(text []byte) (s stat, name []byte, ok bool) {
	const (
		forkNoExec = 0x40
		sigchld    = 1 << (17 - 1)
	)
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || end < open || len(text) < end+3 {
		return stat{}, nil, false
	}
	rest := text[end+2:]
	s.state = rest[0]

	// Indexed as in proc(5). Those that can be negative are not used.
	var field [34]uint64
	for i := 3; i < len(field); i++ {
		blank := bytes.IndexByte(rest, ' ')
		if blank < 0 {
			return stat{}, nil, false
		}
		if i > 3 && rest[0] != '-' {
			if field[i], ok = keyed.Uint(rest[:blank]); !ok {
				return stat{}, nil, false
			}
		}
		rest = rest[blank+1:]
	}
	s.parent = int(field[4])
	s.forked = field[9]&forkNoExec != 0
	s.faults = field[10] + field[11] + field[12] + field[13]
	s.own = CPU{time.Duration(field[14]) * tick, time.Duration(field[15]) * tick}
	s.reaped = CPU{time.Duration(field[16]) * tick, time.Duration(field[17]) * tick}
	s.threads, s.started = field[20], field[22]
	s.rssPages, s.rssLimit, s.stack = field[24], field[25], field[28]
	s.autoReaps = field[33]&sigchld != 0
	return s, text[open+1 : end], true
}

// zombie reports whether every thread has exited. The state alone is the first
// thread's, which may end long before the others.
func (s stat) zombie() bool { return s.state == 'Z' && s.threads <= 1 }
