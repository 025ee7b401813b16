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
	taskRan          // a neighbour's deletions can hide the task's writes
	spaceLost        // the file system lost more than the task's headroom
	scheduled
	final
)

// Work that may well find nothing gets a part of the CPU budget.
const (
	taskRanShare    = 1.0 / 4   // walks because the task ran
	openFilesShare  = 1.0 / 8   // searches for open files because the task ran
	suspicionShare  = 1.0 / 10  // cross-checks after names came or went
	crossCheckShare = 1.0 / 200 // other cross-checks
)

const (
	crossCheckPeriod = time.Hour
	// confirmAttempts bounds the passes that one sample spends on confirmation.
	confirmAttempts = 3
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

	started bool
	used    int64     // by the latest sample
	open    openFiles // by the latest search
	static  bool      // that search found nothing that can change while the task sleeps

	lastSample, lastWalk, lastSearch cost
}

func newSampler(config Config) (*sampler, error) {
	pace := &pacer{budget: config.CPUBudget}
	walker, err := newWalker(config.Dir, config.Volumes, pace, config.Log)
	if err != nil {
		return nil, err
	}
	s := &sampler{config: config, pace: pace, walker: walker, tree: walker.tree, watches: walker.watches}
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

// poll says whether to sample ahead of the schedule.
func (s *sampler) poll() reason {
	// The clocks come first: a statfs may set the runtime's monitor thread polling.
	ran := (s.watches.inotify != nil || s.pace.affords(s.lastSample, taskRanShare)) && s.activity.taskRan()
	switch {
	case s.activity.spaceLost() > s.headroom():
		return spaceLost
	case ran:
		return taskRan
	}
	return noReason
}

// urgent says whether a sample that is about to pause should hurry instead.
// A neighbour's writes alone never make it so.
func (s *sampler) urgent() bool {
	if s.config.LimitBytes == 0 {
		return false
	}
	return s.over(s.tree.bytes) || s.activity.spaceLost() > s.headroom() && s.activity.taskWrote(s.headroom())
}

// sample fails if ctx ends or the directory itself cannot be read.
func (s *sampler) sample(ctx context.Context, why reason) (Reading, error) {
	s.pace.begin(ctx, !s.started || why == final)
	defer s.pace.end()
	s.started = true
	s.watches.allowed = why != final
	if err := s.pace.waitForCredit(); err != nil {
		return Reading{}, err
	}

	began := s.pace.used()
	lost := s.activity.spaceLost()
	reading, err := s.measure(why)
	if err != nil {
		return Reading{}, err
	}
	s.activity.lost -= lost // the reading accounts for it
	s.used = reading.UsedBytes
	s.lastSample = s.pace.since(began)
	if reading.Overrun {
		reading.Largest = s.tree.largest(s.open.deletedBytes)
	}
	return reading, nil
}

func (s *sampler) measure(why reason) (Reading, error) {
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
	idle := why != final && s.static && !s.activity.taskRan()
	reading, err := s.pass(!idle && (why != taskRan || s.pace.affords(s.lastSearch, openFilesShare)), nil)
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

func (s *sampler) crossCheckDue() bool {
	if s.watches.suspect {
		return s.pace.affords(s.lastWalk, suspicionShare)
	}
	return time.Since(s.lastWalk.ended) >= crossCheckPeriod && s.pace.affords(s.lastWalk, crossCheckShare)
}

// pass brings the tree up to date. Open files come first, so that one which is
// deleted meanwhile is not counted both by name and by descriptor.
func (s *sampler) pass(search bool, c *confirmation) (Reading, error) {
	var written []string
	if search {
		began := s.pace.used()
		s.static = false
		open, err := findOpenFiles(s.walker, s.activity.listTask(), s.open)
		if err != nil {
			return Reading{}, err
		}
		s.open, written, s.lastSearch = open, open.written, s.pace.since(began)
		s.static = open.deletedBytes == 0 && len(written) == 0 && !open.incomplete
	}
	began := s.pace.used()
	whole, err := s.walker.update(written, c)
	if err != nil {
		return Reading{}, err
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

// confirm follows a pass that came out over the limit. That alone shows
// nothing, as a pass can meet a moving file twice.
func (s *sampler) confirm() (reading Reading, err error) {
	s.pace.hurry()
	var certain int64
	for range confirmAttempts {
		c := newConfirmation()
		if reading, err = s.pass(true, c); err != nil || !s.over(reading.UsedBytes) {
			return reading, err
		}
		if certain = reading.UsedBytes - c.uncertain; s.over(certain) {
			reading.Overrun = true
			return reading, nil
		}
	}
	reading.UsedBytes, reading.LowerBound = max(0, certain), true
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
