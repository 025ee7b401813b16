package cgroup

import (
	"bytes"
	"path/filepath"
	"time"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// container returns the parent of Mesos's CONTAINER/leaf, which has the limits,
// or "" if there is none or only the leaf is mounted.
func (g *Group) container() string {
	at := g.own[unified]
	if at.Dir == at.Mount || filepath.Base(at.Dir) != "leaf" {
		return ""
	}
	return filepath.Dir(at.Dir)
}

// readUnified reads a file of the group's, or of the container's if the
// controller has not been passed down to the leaf.
func (g *Group) readUnified(name string) ([]byte, bool) {
	if text, ok := g.read(g.own[unified].Dir, name); ok {
		return text, true
	}
	return g.read(g.container(), name)
}

func (g *Group) readV2(s *Stats) {
	leaf := g.own[unified].Dir
	if leaf == "" {
		return
	}

	cpu := g.text(leaf, "cpu.stat")
	used, hasTotal := keyed.Value(cpu, "usage_usec ")
	user, hasUser := keyed.Value(cpu, "user_usec ")
	system, hasSystem := keyed.Value(cpu, "system_usec ")
	if hasTotal && hasUser && hasSystem {
		const unit = time.Microsecond
		s.CPU = &CPU{V2, time.Duration(used) * unit, time.Duration(user) * unit, time.Duration(system) * unit}
	}
	// Where the mount hides the parent, which may have the quota, the leaf's zero
	// says nothing.
	if leaf != g.own[unified].Mount {
		s.throttling(cpu, "throttled_usec ", time.Microsecond)
	}

	if devices, ok := g.readUnified("io.stat"); ok {
		s.ReadBytes, s.WriteBytes = new(sum(devices, "rbytes=")), new(sum(devices, "wbytes="))
	}
	s.CPUPressureSecs = pressure(g.text(leaf, "cpu.pressure"))
	s.MemoryPressureSecs = pressure(g.text(leaf, "memory.pressure"))
	s.IOPressureSecs = pressure(g.text(leaf, "io.pressure"))

	for _, dir := range []string{leaf, g.container()} {
		s.PIDsLimit = lower(s.PIDsLimit, limit(g.text(dir, "pids.max")))
		if cores := quota(g.text(dir, "cpu.max")); cores != nil && lower(s.Cores, cores) == cores {
			s.Cores = cores
			// Throttling is counted by the group whose quota causes it.
			s.throttling(g.text(dir, "cpu.stat"), "throttled_usec ", time.Microsecond)
		}
	}
}

func (g *Group) readMemoryV2(s *Stats) {
	leaf := g.own[unified].Dir
	if leaf == "" {
		return
	}
	text := func(name string) []byte {
		text, _ := g.readUnified(name)
		return text
	}
	s.PeakBytes = known(keyed.Uint(text("memory.peak")))
	s.Memory = memoryV2(text("memory.stat"))
	s.LimitBytes = lower(limit(g.text(leaf, "memory.max")), limit(g.text(g.container(), "memory.max")))
	s.PIDs = known(keyed.Uint(text("pids.current")))
}

func memoryV2(text []byte) *Memory {
	const hugePageBytes = 2 << 20
	m := memory(V2, text, "anon ", "file ", "pgfault ", total(text, "shmem "))
	if m != nil {
		m.InodeBytes = total(text, "slab_reclaimable ")
		// Only the total, which is new in Linux 5.18, has the pages of pipes and Unix sockets.
		parts := m.InodeBytes + total(text, "slab_unreclaimable ", "kernel_stack ", "pagetables ")
		m.KernelBytes = max(parts, total(text, "kernel ")) + total(text, "sock ")
		m.FaultedBytes += total(text, "thp_fault_alloc ") * hugePageBytes
	}
	return m
}

func lower[T uint64 | float64](a, b *T) *T {
	if a == nil || b != nil && *b < *a {
		return b
	}
	return a
}

// quota parses cpu.max, "QUOTA PERIOD", into cores.
func quota(text []byte) *float64 {
	first, second, _ := bytes.Cut(text, []byte(" "))
	allowed, limited := keyed.Uint(first)
	period, _ := keyed.Uint(second)
	if !limited || period == 0 {
		return nil
	}
	return new(float64(allowed) / float64(period))
}

// pressure returns the total of the "some" line, in seconds.
func pressure(text []byte) *float64 {
	_, total, _ := bytes.Cut(keyed.Line(text, "some "), []byte("total="))
	micros, ok := keyed.Uint(total)
	if !ok {
		return nil
	}
	return new(float64(micros) / 1e6)
}

// sum adds up one key of io.stat over the devices.
func sum(text []byte, key string) (sum uint64) {
	for field := range bytes.FieldsSeq(text) {
		sum += total(field, key)
	}
	return sum
}
