// Package cgroup reads the counters and limits of the calling process's control
// groups at each sample, if the groups are its own.
//
// This is the one job that containerd/cgroups is not used for. Its Stat opens
// every file anew (see BenchmarkCgroupReader), gives zero for a figure that is missing,
// and has neither the CPU quota nor v1's shared memory. The first and last
// samples are read here too, so that all of a task's samples mean the same.
package cgroup

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/monitor/internal/keyed"
)

const unified = cgroupfs.Unified

// The sources that a figure can have.
const (
	V1 = "cgroup1"
	V2 = "cgroup2"
)

// CPU is a group's processor time. Total is exact; User and System are only
// sampled, and give its proportions.
type CPU struct {
	Source              string
	Total, User, System time.Duration
}

// Memory is what is charged to a group. Resident is anonymous and shared
// memory, and Cache the pages of files.
type Memory struct {
	Source                    string
	ResidentBytes, CacheBytes uint64
	// KernelBytes is the kernel's own memory for the task. It may be zero.
	KernelBytes uint64
	// InodeBytes is the part of that which caches inodes and names, and can be
	// dropped. Only v2 tells it apart.
	InodeBytes uint64
	// BufferBytes is the most of KernelBytes that pipes and sockets can hold. Only
	// v1 needs it.
	BufferBytes uint64
	// FaultedBytes is the total that page faults have brought in. In v1 a huge page
	// counts as a small one.
	FaultedBytes uint64
	// SharedBytes is the part of ResidentBytes that is shared memory.
	SharedBytes uint64
}

// Stats is one reading. What is nil is unknown, or for a limit, not set.
type Stats struct {
	CPU                       *CPU
	Cores                     *float64 // the quota
	ThrottledSecs             *float64
	Periods, ThrottledPeriods *uint64

	Memory                          *Memory
	PeakBytes, LimitBytes, OOMKills *uint64

	PIDs, PIDsLimit       *uint64
	ReadBytes, WriteBytes *uint64

	CPUPressureSecs, MemoryPressureSecs, IOPressureSecs *float64
}

// Group reads the groups that are the task's own. It keeps their files open, so
// that a reading is one system call a file. Read is not safe for concurrent use.
type Group struct {
	own    map[string]cgroupfs.Group
	shared error
	files  map[file]int // a descriptor, or -1 for a file that does not exist
	buffer keyed.Buffer
	oom    *cgroupfs.OOMCounter // nil until it is first needed

	buffers buffers
}

type file struct{ dir, name string }

// Open returns those of the groups that are the owner's, which may be none.
func Open(byController map[string]cgroupfs.Group, owner Owner) *Group {
	own, refused := owner.selectOwn(byController)
	g := &Group{own: own, files: map[file]int{}}
	g.shared = cmp.Or(refused["memory"], refused["cpuacct"], refused[unified])
	if len(byController) == 0 {
		g.shared = errors.New("no cgroup file system is mounted")
	}
	return g
}

// Shared returns the reason why a group that counts CPU or memory is not the
// task's own, or nil.
func (g *Group) Shared() error { return g.shared }

// OOMCounterPath returns the file for cgroupfs.OpenOOMCounter, or "". It may be
// called at any time.
func (g *Group) OOMCounterPath() string {
	for _, f := range []file{
		{g.own["memory"].Dir, "memory.oom_control"},
		{g.own[unified].Dir, "memory.events"},
		{g.container(), "memory.events"},
	} {
		if path := filepath.Join(f.dir, f.name); f.dir != "" && unix.Access(path, unix.R_OK) == nil {
			return path
		}
	}
	return ""
}

// CountsIO reports whether Read has storage I/O. Only v2 does: v1 leaves out
// buffered writes, and shows zero for devices that it does not throttle.
func (g *Group) CountsIO() bool {
	_, ok := g.readUnified("io.stat")
	return ok
}

// Read takes a reading, limits included, since the agent changes them.
func (g *Group) Read() Stats {
	s := g.ReadMemory()
	g.readV2(&s)
	g.readV1(&s)
	return s
}

// ReadMemory reads only the figures on memory, and the count of pids.
func (g *Group) ReadMemory() Stats {
	var s Stats
	// In both, the high-water mark is read first: cache that grows between the two
	// readings must not seem to be memory that came and went.
	g.readMemoryV2(&s)
	g.readMemoryV1(&s)
	s.OOMKills = known(g.oomCounter().Count())
	return s
}

func (g *Group) oomCounter() *cgroupfs.OOMCounter {
	if g.oom == nil {
		g.oom = cgroupfs.OpenOOMCounter(g.OOMCounterPath())
	}
	return g.oom
}

// Close closes the files.
func (g *Group) Close() {
	for _, fd := range g.files {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	clear(g.files)
	if g.oom != nil {
		g.oom.Close()
	}
}

// read returns a file's text, valid until the next read. It avoids os.File,
// because Go's poller would wake for every event on memory.events.
func (g *Group) read(dir, name string) (text []byte, ok bool) {
	if dir == "" {
		return nil, false
	}
	fd, opened := g.files[file{dir, name}]
	if !opened {
		var err error
		fd, err = unix.Open(filepath.Join(dir, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, false
		}
		g.files[file{dir, name}] = fd
	}
	if fd < 0 {
		return nil, false
	}
	read := g.buffer.Record
	if name == "io.stat" {
		read = g.buffer.List
	}
	text, err := read(fd)
	return text, err == nil
}

// text is like read, where an empty file is as good as a missing one.
func (g *Group) text(dir, name string) []byte {
	text, _ := g.read(dir, name)
	return text
}

func known(n uint64, ok bool) *uint64 {
	if !ok {
		return nil
	}
	return new(n)
}

// limit parses a limit. None is "max", -1, or in v1 a number near 2^63.
func limit(text []byte) *uint64 {
	n, ok := keyed.Uint(text)
	return known(n, ok && n < 1<<62)
}

// throttling reads cpu.stat, whose time has a different key and unit in each version.
func (s *Stats) throttling(text []byte, key string, unit time.Duration) {
	if n, ok := keyed.Value(text, key); ok {
		s.ThrottledSecs = new(float64(n) * unit.Seconds())
		s.Periods = known(keyed.Value(text, "nr_periods "))
		s.ThrottledPeriods = known(keyed.Value(text, "nr_throttled "))
	}
}

// memory reads what both versions have in memory.stat, under keys that differ.
// Shared memory is counted there among the cache.
func memory(source string, text []byte, anonKey, cacheKey, faultsKey string, shmem uint64) *Memory {
	anon, hasAnon := keyed.Value(text, anonKey)
	cache, hasCache := keyed.Value(text, cacheKey)
	if !hasAnon || !hasCache {
		return nil
	}
	return &Memory{
		Source: source, ResidentBytes: anon + shmem, SharedBytes: shmem, CacheBytes: cache - min(shmem, cache),
		FaultedBytes: total(text, faultsKey) * uint64(os.Getpagesize()),
	}
}

// total adds up the values of those of the keys that are there.
func total(text []byte, keys ...string) (sum uint64) {
	for _, key := range keys {
		n, _ := keyed.Value(text, key)
		sum += n
	}
	return sum
}
