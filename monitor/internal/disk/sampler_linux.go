package disk

import (
	"context"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/sys/threads"
)

// reason is why a sample is taken.
type reason int

const (
	noReason  reason = iota
	look             // a new peak or the limit may be near, and the sample is cheap
	mayBeOver        // the signs, or the last sample, suggest an overrun
	scheduled
	final
)

const (
	// crossCheckEvery is how many scheduled samples of a writing task may pass
	// without a walk, which finds what raises no event.
	crossCheckEvery = 15
	// lastRestTime is how long the last sample waits for the rest of the sandbox.
	lastRestTime = 250 * time.Millisecond
)

// sampler takes samples by the cheapest method that is right.
type sampler struct {
	config   Config
	pace     *pacer
	walker   *walker
	rest     *walker // of the rest of the sandbox, or nil
	quota    *quota  // nil without a project quota of the task's own
	activity *activity
	peak     *peak

	// Of the latest sample:
	started     bool
	finished    bool
	used        int64
	restBytes   *int64
	open        openFiles
	unconfirmed bool // it may have been over the limit
	suspected   bool // it began with signs that the task had taken itself over
	climbing    bool // it raised the peak by a good part of what is now left

	overwrites    bool // the task has written more than it had left, and hardly grown
	hasNeighbours bool // as much free space has gone, and a large tree was measured in vain

	movedAt   time.Time // when the figure last moved
	listedAt  time.Time // when a paused sample last counted the task's writes
	wrote     bool      // since the last scheduled sample
	unchecked int       // scheduled samples that followed writes, since the last walk
}

func newSampler(config Config, peak *peak) (*sampler, error) {
	pace := newPacer(config.CPUBudget)
	walker, err := newWalker(config.Dir, config.Volumes, pace, config.Log)
	if err != nil {
		return nil, err
	}
	walker.limitBytes = config.LimitBytes
	s := &sampler{config: config, pace: pace, walker: walker, peak: peak, movedAt: time.Now()}
	s.activity, pace.urgent = newActivity(walker.tree, config.PIDs), s.urgent
	if config.Sandbox != "" {
		if s.rest, err = newWalker(config.Sandbox, nil, pace, zap.NewNop()); err != nil {
			config.Log.Warn("the rest of the sandbox will not be measured", zap.Error(err))
		} else {
			s.rest.watchLimit = maxWatches / 8
		}
	}
	s.quota = findQuota(walker.tree, s.rest)
	return s, nil
}

func (s *sampler) close() {
	s.walker.close()
	if s.rest != nil {
		s.rest.close()
	}
}

// dropLimit ends the hurrying, borrowing and confirming, which only a limit causes.
func (s *sampler) dropLimit() { s.config.LimitBytes, s.walker.limitBytes = 0, 0 }

func (s *sampler) over(bytes int64) bool {
	return s.config.LimitBytes > 0 && bytes > s.config.LimitBytes
}

// sampleWeight is about what a look would cost now, in stats.
func (s *sampler) sampleWeight() int {
	if s.quota != nil && s.rest != nil {
		return s.rest.pendingWeight()
	} else if s.quota != nil {
		return 0
	}
	return s.walker.pendingWeight() + s.open.weight
}

// sample fails if ctx ends or the directory itself cannot be read.
func (s *sampler) sample(ctx context.Context, why reason) (Reading, error) {
	asked := time.Now()
	s.pace.begin(ctx, !s.started || why == final)
	defer s.pace.end()
	defer func() { s.walker.pass = pass{} }() // frees its lists
	began := threads.CPUTime()
	s.suspected = s.activity.ran && s.mayBeOver()
	if err := s.pace.waitForCredit(); err != nil {
		return Reading{}, err
	}

	written, lost := s.activity.written, s.activity.lost
	idle := !s.activity.restart() && s.finished && why != final
	s.wrote = s.wrote || written > 0
	first := !s.started
	s.started, s.finished, s.unconfirmed = true, false, false
	reading, err := s.measure(why, idle)
	if err != nil {
		return Reading{}, err
	}
	if reading.Method != MethodQuota && !reading.Overrun {
		s.measureRestIfDue(why, idle)
	}

	reading.CPU, reading.Duration = threads.CPUTime()-began, time.Since(asked)
	if why == look {
		s.pace.chargeLook(reading.CPU)
	}
	// A pass that the signs prompted may have missed a file as it was renamed.
	change := reading.UsedBytes - s.used
	if max(change, -change) > notableChange(s.peak.get().Bytes) || s.suspected {
		s.movedAt = time.Now()
	}
	// Btrfs counts its own metadata among the writes, so those of a tree that grows fast can be many times its growth.
	s.overwrites = s.overwrites || written > s.headroom() && change <= min(written/2, s.used/8)
	s.hasNeighbours = s.hasNeighbours || lost > s.headroom() && change < lost/2 && s.walker.last.weight >= watchWeight
	// A neighbour's deletions can hide the rest of a climb. Only a new peak counts, so that
	// a task can cause few such samples in all.
	rise := reading.UsedBytes - s.peak.get().Bytes
	s.climbing = !first && rise > max(0, s.config.LimitBytes-reading.UsedBytes)/8
	s.peak.add(reading)
	s.used, s.finished = reading.UsedBytes, true
	reading.Peak, reading.RestBytes = s.peak.get(), s.restBytes
	return reading, nil
}

// measure is told whether the task has slept since a complete sample began.
func (s *sampler) measure(why reason, idle bool) (Reading, error) {
	if s.walker.tree.updateRoots() {
		s.walker.needWalk = true
		s.quota = nil // it would take a directory that was moved aside for the executor's
	}
	if used, ok := s.readQuota(); ok {
		if s.over(used) {
			return s.confirmQuota()
		}
		return Reading{UsedBytes: used, Method: MethodQuota}, nil
	}
	if why == scheduled {
		if idle && s.walker.isCostly() && !s.over(s.used) {
			return s.reading(s.walker.last), nil
		}
		s.walker.dropUselessWatches()
		s.planCrossCheck()
	}
	// A task that has not run holds the files that it held. Others may have
	// deleted some of them, but that shows in the total.
	skipSearch := idle && len(s.open.deleted) == 0 && !s.open.incomplete
	var first *confirmation
	if s.config.LimitBytes > 0 && (why == look || why == mayBeOver) {
		first = s.withoutSweeps()
	}
	reading, err := s.pass(!skipSearch, first)
	if err == nil && skipSearch && reading.UsedBytes < s.used {
		first = nil
		reading, err = s.pass(true, nil)
	}
	if err != nil || !s.over(reading.UsedBytes) {
		return reading, err
	}
	if first != nil && s.settles(first, reading) {
		return s.overrun(reading, first), nil
	}
	return s.confirm(reading)
}

func (s *sampler) planCrossCheck() {
	if s.wrote || s.walker.pendingWeight() > 0 {
		s.unchecked++
	}
	s.wrote = false
	s.walker.needWalk = s.walker.needWalk || s.unchecked > crossCheckEvery
}

// pass measures the tree. Open files come first, so that one which is deleted
// meanwhile is not counted both by name and by descriptor.
func (s *sampler) pass(search bool, c *confirmation) (Reading, error) {
	if search {
		open, err := findOpenFiles(s.walker, s.config.PIDs(), s.open.written)
		if err != nil {
			return Reading{}, err
		}
		s.open = open
	}
	found, err := s.walker.measure(c)
	if err != nil {
		return Reading{}, err
	}
	if found.whole {
		s.unchecked = 0
	}
	for _, file := range s.open.deleted {
		s.walker.changing.add(file.ref())
		if c != nil {
			c.count(nil, nil, &file.inode)
		}
	}
	return s.reading(found), nil
}

func (s *sampler) reading(found totals) Reading {
	reading := Reading{
		UsedBytes:  found.bytes + s.open.deletedBytes,
		Method:     MethodIncremental,
		LowerBound: found.incomplete || s.open.incomplete,
	}
	if found.whole {
		reading.Method = MethodWalk
	}
	return reading
}

// measureRestIfDue keeps a large rest, such as a fetched archive, to the schedule.
func (s *sampler) measureRestIfDue(why reason, idle bool) {
	if s.rest == nil {
		return
	}
	cheap := s.rest.pendingWeight() < watchWeight
	if why == final {
		ctx, cancel := context.WithTimeout(s.pace.ctx, lastRestTime)
		defer cancel()
		s.pace.ctx = ctx
	}
	if cheap || why == final || why == scheduled && !idle {
		s.measureRest()
	}
}

// measureRest leaves out the directories that count as the task's. It says whether it
// has measured all the others.
func (s *sampler) measureRest() bool {
	defer func() { s.rest.pass = pass{} }()
	sandbox, _ := os.Readlink(fdPath(s.rest.tree.fd)) // without it, only the given paths are beneath
	paths := slices.Concat(s.config.Volumes, []string{s.config.Dir}, s.walker.tree.rootPaths())
	excluded := append(allBeneath(sandbox, paths), allBeneath(s.config.Sandbox, paths)...)
	if !slices.Equal(excluded, s.rest.tree.volumes) {
		s.rest.tree.setVolumes(excluded)
		s.rest.needWalk = true
	}
	found, err := s.rest.measure(nil)
	if err != nil {
		return false
	}
	s.restBytes = &found.bytes
	return !found.incomplete
}
