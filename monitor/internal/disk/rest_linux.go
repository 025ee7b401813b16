package disk

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// restShare is the CPU budget for the rest, as a part of the task's.
	restShare = 1.0 / 10
	// restTimeout is how long a reading waits for its figure of the rest.
	restTimeout = 250 * time.Millisecond
)

// rest measures the part of the sandbox that does not count against the limit. That
// can be a huge fetched archive, so it has a sampler of its own, and enforcement
// does not wait for it. A nil *rest measures nothing.
type rest struct {
	collector *Collector
	excluded  []string // always; relative to the sandbox

	began   time.Time // the last measurement
	running atomic.Int32
	bytes   atomic.Pointer[int64]
}

func newRest(config Config) *rest {
	if config.Sandbox == "" {
		return nil
	}
	c := New(Config{
		Dir: config.Sandbox, Volumes: append(slices.Clone(config.Volumes), config.Dir),
		CPUBudget: config.CPUBudget * restShare, Log: config.Log,
	})
	if c.sampler == nil {
		return nil
	}
	return &rest{collector: c, excluded: c.sampler.tree.volumes}
}

// due says whether the task has run since the last measurement, which has ended.
func (r *rest) due(ranAt time.Time) bool {
	return r != nil && !ranAt.Before(r.began) && r.running.Load() == 0
}

// measure leaves out the directories that count as the task's. It may return
// before it has a figure.
func (r *rest) measure(ctx context.Context, why reason, roots []string) {
	if r == nil {
		return
	}
	r.began = time.Now()
	r.running.Add(1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.running.Add(-1)
		r.collector.use(func(s *sampler) {
			if r.collector.broken {
				return
			}
			r.exclude(s, roots)
			if reading, err := s.sample(ctx, why); err == nil {
				r.bytes.Store(&reading.UsedBytes)
			}
		})
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(restTimeout):
	}
}

func (r *rest) exclude(s *sampler, roots []string) {
	excluded := slices.Clone(r.excluded)
	sandbox, _ := os.Readlink(fdPath(s.tree.fd)) // without it nothing is beneath
	for _, root := range roots {
		if rel, ok := beneath(sandbox, root); ok {
			excluded = append(excluded, rel)
		}
	}
	if !slices.Equal(excluded, s.tree.volumes) {
		s.tree.setVolumes(excluded)
		s.watches.needWalk = true
	}
}

// figure is nil until there is one.
func (r *rest) figure() *int64 {
	if r == nil {
		return nil
	}
	return r.bytes.Load()
}

func (r *rest) close() {
	if r != nil {
		r.collector.Close()
	}
}
