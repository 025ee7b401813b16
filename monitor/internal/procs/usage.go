package procs

import (
	"slices"
	"strings"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// Share is what a set of processes uses. Its CPU time includes that of members
// that have exited, and never decreases.
type Share struct {
	CPU                CPU
	ResidentBytes      uint64
	Processes, Threads uint64
	// State is the letter that ps shows for the most active live member, or zero.
	State byte
}

// Usage is what the whole tree uses. Time, memory and I/O include the caller's
// and its runner's, as a cgroup's would; the counts of processes do not.
type Usage struct {
	Share
	// ReadBytes and WriteBytes are storage I/O, if HasIO.
	ReadBytes, WriteBytes uint64
	HasIO                 bool
	// Faults counts page faults, those of reaped children included.
	Faults uint64
	// Shares are by the index in each process's lineage mark.
	Shares []Share
}

// Measure walks the tree. reaped holds, for each share, the time of those of
// its processes that were reaped by a process outside it; the caller must have
// gathered that before this call. The result is valid until the next one.
func (t *Tree) Measure(reaped []CPU) (*Usage, error) {
	if err := t.walk(); err != nil {
		return nil, err
	}
	t.measureMemory()

	last := t.usage
	u := &t.usage
	*u = Usage{Shares: slices.Grow(last.Shares[:0], len(t.shares))[:len(t.shares)]}
	clear(u.Shares)
	for _, p := range t.order {
		t.whole.count(p)
		u.count(p)
		if p.share != noShare {
			t.shares[p.share].count(p)
			u.Shares[p.share].count(p)
		}
		u.Faults += p.stat.faults
		u.ReadBytes += p.io.readBytes
		u.WriteBytes += p.io.writeBytes
		u.HasIO = u.HasIO || p.io.known
	}
	u.CPU = t.whole.endWalk(CPU{})
	for i := range t.shares {
		u.Shares[i].CPU = t.shares[i].endWalk(reaped[i])
	}
	// Like CPU time, these pass to the reaper, and can be missed on the way.
	u.Faults = max(u.Faults, last.Faults)
	u.ReadBytes, u.WriteBytes = max(u.ReadBytes, last.ReadBytes), max(u.WriteBytes, last.WriteBytes)
	return u, nil
}

// statesByActivity are traced, stopped, sleeping, waiting for a disk, and running.
const statesByActivity = "tTSDR"

func (s *Share) count(p *process) {
	s.ResidentBytes += p.memory.resident()
	if !p.isDewar && !p.stat.zombie() {
		s.Processes++
		s.Threads += p.stat.threads
		if strings.IndexByte(statesByActivity, p.stat.state) > strings.IndexByte(statesByActivity, s.State) {
			s.State = p.stat.state
		}
	}
}

// needsReading reports whether to read a process's memory and I/O again: when its
// counters move, and now and then regardless, since the kernel can swap out a
// sleeper and a small write moves no counter.
func (t *Tree) needsReading(p *process) bool {
	return p.changed == t.walks || (t.walks+uint64(p.pid))%walksPerRefresh == 0
}

// storageIO is the I/O of a process and of the children that it has reaped.
type storageIO struct {
	readBytes, writeBytes uint64
	known                 bool
}

// readIO belongs in the walk, before p's children are listed, so that no child
// is counted both as itself and in its reaper.
func (t *Tree) readIO(p *process) {
	if !t.WithIO || !t.needsReading(p) {
		return
	}
	if text, err := t.fs.read(p.pid, "io"); err == nil {
		read, hasRead := keyed.Value(text, "read_bytes:")
		written, hasWritten := keyed.Value(text, "write_bytes:")
		p.io = storageIO{read, written, hasRead && hasWritten}
	}
}
