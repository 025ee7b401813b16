package cgroup

import (
	"time"

	"github.com/dewar/dewar/monitor/internal/keyed"
)

// readV1 fills in what v1 counts. On a hybrid machine its figures replace
// v2's, which then has no controllers.
func (g *Group) readV1(s *Stats) {
	const tick = 10 * time.Millisecond
	cpuacct := g.own["cpuacct"].Dir
	if nanos, ok := keyed.Uint(g.text(cpuacct, "cpuacct.usage")); ok {
		text := g.text(cpuacct, "cpuacct.stat")
		user, hasUser := keyed.Value(text, "user ")
		system, hasSystem := keyed.Value(text, "system ")
		if hasUser && hasSystem {
			s.CPU = &CPU{V1, time.Duration(nanos), time.Duration(user) * tick, time.Duration(system) * tick}
		}
	}

	cpu := g.own["cpu"].Dir
	s.throttling(g.text(cpu, "cpu.stat"), "throttled_time ", time.Nanosecond)
	if quota := limit(g.text(cpu, "cpu.cfs_quota_us")); quota != nil {
		if period, _ := keyed.Uint(g.text(cpu, "cpu.cfs_period_us")); period > 0 {
			s.Cores = new(float64(*quota) / float64(period))
		}
	}

	if dir := g.own["pids"].Dir; dir != "" {
		s.PIDsLimit = limit(g.text(dir, "pids.max"))
	}
}

func (g *Group) readMemoryV1(s *Stats) {
	if dir := g.own["memory"].Dir; dir != "" {
		s.PeakBytes = known(keyed.Uint(g.text(dir, "memory.max_usage_in_bytes")))
		if s.Memory = memoryV1(g.text(dir, "memory.stat")); s.Memory != nil {
			s.Memory.KernelBytes, _ = keyed.Uint(g.text(dir, "memory.kmem.usage_in_bytes"))
			s.Memory.BufferBytes = g.bufferBytes(s.Memory.KernelBytes)
		}
		s.LimitBytes = limit(g.text(dir, "memory.limit_in_bytes"))
	}
	if dir := g.own["pids"].Dir; dir != "" {
		s.PIDs = known(keyed.Uint(g.text(dir, "pids.current")))
	}
}

func memoryV1(text []byte) *Memory {
	shmem, ok := keyed.Value(text, "total_shmem ")
	if !ok {
		// Before Linux 4.12, shared memory is the cache that is on neither list of
		// file pages. So are locked pages, which cannot be dropped either.
		cache := total(text, "total_cache ")
		shmem = cache - min(cache, total(text, "total_active_file ", "total_inactive_file "))
	}
	return memory(V1, text, "total_rss ", "total_cache ", "total_pgfault ", shmem)
}
