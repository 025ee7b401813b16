package disk

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// reason is why a sample is taken.
type reason int

const (
	noReason  reason = iota
	taskRan          // it may have a new peak, or writes that a neighbour's deletions hide
	mayBeOver        // free space, or the last sample, suggests an overrun
	scheduled
	final
)

// Cross-checks get a part of the CPU budget.
const (
	suspicionShare   = 1.0 / 10 // after names came or went
	crossCheckShare  = 1.0 / 200
	crossCheckPeriod = time.Hour
)

// One sample makes up to maxAttempts at confirmation while they are cheap, and
// minAttempts whatever they cost: that many are needed for very many changing files.
// It stops once maxUnder in a row have come out under the limit.
const (
	minAttempts, maxAttempts = 4, 48
	maxUnder                 = 4
	cheapAttempts            = 200 * time.Millisecond
)

// sampler takes samples by the cheapest method that is right.
type sampler struct {
	config   Config
	pace     *pacer
	walker   *walker
	tree     *tree    // the walker's
	watches  *watches // likewise
	quota    *quota   // nil without a project quota of the task's own
	activity *activity
	polling  polling
	peak     *peak

	started bool
	used    int64     // by the latest sample
	open    openFiles // by the latest search
	static  bool      // that search found nothing that can change while the task sleeps

	sampledAt int64 // when the latest sample began, by fileClock
	lastWalk  cost
}

func newSampler(config Config, peak *peak) (*sampler, error) {
	pace := &pacer{budget: config.CPUBudget}
	walker, err := newWalker(config.Dir, config.Volumes, pace, config.Log)
	if err != nil {
		return nil, err
	}
	s := &sampler{config: config, pace: pace, walker: walker, tree: walker.tree, watches: walker.watches, peak: peak}
	s.polling.ranAt, s.polling.movedAt = time.Now(), time.Now()
	if config.LimitBytes > 0 {
		walker.large = largeFiles{max(1, config.LimitBytes/notableFile), map[uint64]fileRef{}}
	}
	s.activity = newActivity(s.tree.fd, config.PIDs)
	s.quota = findQuota(walker, config)
	pace.urgent = s.urgent
	return s, nil
}

func (s *sampler) close() {
	s.dropQuota()
	s.walker.close()
}

func (s *sampler) dropQuota() {
	if s.quota != nil && s.quota.rest != nil {
		s.quota.rest.close()
	}
	s.quota = nil
}

func (s *sampler) over(bytes int64) bool {
	return s.config.LimitBytes > 0 && bytes > s.config.LimitBytes
}

func (s *sampler) headroom() int64 { return max(0, s.config.LimitBytes-s.used) }

// urgent says whether a sample that is about to pause should hurry instead. That
// takes two of three signs, as each can mislead or be missing: free space moves with
// the neighbours; the task's writes may go elsewhere, and leave out fallocate and a
// journal's new directories; and the pass may not have reached what grew.
func (s *sampler) urgent() bool {
	if s.config.LimitBytes == 0 {
		return false
	}
	lost := s.activity.spaceLost() > s.headroom()
	grew := s.tree.bytes+s.open.deletedBytes-s.used > s.notableChange()
	return s.over(s.tree.bytes) || lost && grew || (lost || grew) && s.activity.taskWrote(s.headroom())
}

// sample fails if ctx ends or the directory itself cannot be read.
func (s *sampler) sample(ctx context.Context, why reason) (Reading, error) {
	asked := time.Now()
	s.pace.begin(ctx, !s.started || why == final)
	defer s.pace.end()
	ran := !s.started || s.taskRan()
	s.started = true
	s.watches.allowed = why != final
	if err := s.pace.waitForCredit(); err != nil {
		return Reading{}, err
	}

	began := s.pace.used()
	lost := s.activity.spaceLost()
	now, heldDeleted := fileClock(), len(s.open.deleted) > 0
	s.walker.since, s.walker.sawChange = s.sampledAt, false
	reading, err := s.measure(why, ran)
	if err != nil {
		return Reading{}, err
	}
	s.activity.account(lost)
	reading.CPU, reading.Duration = s.pace.used()-began, time.Since(asked)
	s.noteSample(reading, why, reading.CPU)
	changed := s.walker.sawChange || heldDeleted || len(s.open.deleted) > 0 || reading.Method == MethodQuota
	s.peak.add(reading, s.activity.written, changed)
	s.used, s.sampledAt, reading.Peak = reading.UsedBytes, now, s.peak.get()
	if reading.Overrun {
		reading.Largest = s.tree.largest(s.open.deletedBytes)
		reading.LargestFiles = s.walker.large.largest(s.tree, s.open.deleted)
	}
	return reading, nil
}

func (s *sampler) measure(why reason, ran bool) (Reading, error) {
	s.polling.unconfirmed = false
	if s.walker.updateRoots() {
		s.dropQuota() // it would take a directory that was moved aside for the executor's
	}
	if s.quota != nil {
		if used, ok := s.quota.taskBytes(); ok {
			s.activity.listTask()
			s.static = false
			if s.over(used) {
				return s.confirmQuota()
			}
			return Reading{UsedBytes: used, Method: MethodQuota}, nil
		}
	}
	if why == scheduled && s.crossCheckDue() {
		s.watches.needWalk = true
	}
	// A task that has not run holds the files that it held. Others may have
	// deleted some of them, but that shows in the total.
	idle := why != final && s.static && !ran
	s.walker.changing.keepAll = s.config.LimitBytes > 0 && s.smallTree()
	reading, err := s.pass(!idle, nil)
	if err == nil && idle && reading.UsedBytes != s.used {
		method := reading.Method
		reading, err = s.pass(true, nil)
		reading.Method = method
	}
	if err != nil || !s.over(reading.UsedBytes) {
		return reading, err
	}
	return s.confirm()
}

// smallTree says whether to list every changing file from the start. In a large
// tree the largest of them are usually enough.
func (s *sampler) smallTree() bool { return s.tree.entries < s.watches.minWeight }

func (s *sampler) crossCheckDue() bool {
	if s.watches.suspect {
		return s.pace.affords(s.lastWalk, suspicionShare)
	}
	return time.Since(s.lastWalk.ended) >= crossCheckPeriod && s.pace.affords(s.lastWalk, crossCheckShare)
}

// pass brings the tree up to date. Open files come first, so that one which is
// deleted meanwhile is not counted both by name and by descriptor.
func (s *sampler) pass(search bool, c *confirmation) (Reading, error) {
	var written []location
	if search {
		s.static = false
		open, err := findOpenFiles(s.walker, s.activity.listTask(), s.open)
		if err != nil {
			return Reading{}, err
		}
		s.open, written = open, open.written
		s.static = len(open.deleted) == 0 && len(written) == 0 && !open.incomplete
	}
	began := s.pace.used()
	whole, err := s.walker.update(written, c)
	if err != nil {
		return Reading{}, err
	}
	for _, file := range s.open.deleted {
		s.walker.changing.add(nil, []byte(file.link), &file.inode)
		if c != nil {
			c.count(s.walker, nil, nil, &file.inode)
		}
	}
	s.watches.suspect = s.watches.suspect || s.open.misplaced
	reading := Reading{
		UsedBytes:  s.tree.bytes + s.open.deletedBytes,
		Method:     MethodIncremental,
		LowerBound: len(s.tree.unreadable) > 0 || s.open.incomplete,
	}
	if whole {
		reading.Method, s.lastWalk = MethodWalk, s.pace.since(began)
	}
	return reading, nil
}

// confirm follows a pass that came out over the limit. One that comes out under
// it does not end the attempts at once, as a pass can also miss a moving file.
func (s *sampler) confirm() (reading Reading, err error) {
	s.pace.hurry()
	defer s.walker.changing.take()
	c := &confirmation{}
	defer c.close()
	began, under := s.pace.used(), 0
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		if err := c.begin(s.walker, &s.walker.changing); err != nil {
			return Reading{}, err
		}
		s.walker.changing.keepAll = attempt > 1 || s.smallTree()
		if reading, err = s.pass(true, c); err != nil {
			return Reading{}, err
		}
		missed, certain := c.missedBytes()
		switch certain += reading.UsedBytes - c.uncertain; {
		case s.over(certain):
			reading.UsedBytes = max(reading.UsedBytes, certain)
			reading.Overrun, s.polling.unconfirmed = true, false
			return reading, nil
		case s.over(reading.UsedBytes + missed):
			reading.UsedBytes, reading.LowerBound = max(0, certain), true
			under, s.polling.unconfirmed = 0, true
		default:
			under++
		}
		if under == maxUnder || s.pace.used()-began > cheapAttempts && (under > 0 || attempt >= minAttempts) {
			break
		}
	}
	return reading, nil
}

// confirmQuota follows a quota figure over the limit. The kernel's count is
// never fooled by moves, but may include files elsewhere; a walk has the
// opposite faults. An overrun needs both.
func (s *sampler) confirmQuota() (Reading, error) {
	s.pace.hurry()
	reading, err := s.pass(true, nil)
	if err != nil {
		return Reading{}, err
	}
	used, ok := s.quota.taskBytes()
	switch {
	case ok && !s.over(used):
		return Reading{UsedBytes: used, Method: MethodQuota}, nil
	case !s.over(reading.UsedBytes):
		if ok && used-reading.UsedBytes > quotaTolerance {
			s.config.Log.Info("the project quota counts more than the task's directory holds; walking it from now on",
				zap.Int64("quota_bytes", used), zap.Int64("directory_bytes", reading.UsedBytes))
			s.dropQuota()
		}
		return reading, nil
	case !ok:
		return s.confirm()
	}
	reading.Overrun = true
	return reading, nil
}
