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
	taskRan          // a precaution: a neighbour's deletions can hide the task's writes
	spaceLost        // the file system lost more than the task's headroom
	scheduled
	final
)

// Work that is only a precaution gets a part of the CPU budget.
const (
	precautionShare = 1.0 / 4   // walks because the task ran
	openFilesShare  = 1.0 / 8   // searches for open files because the task ran
	suspicionShare  = 1.0 / 10  // cross-checks after names came or went
	crossCheckShare = 1.0 / 200 // other cross-checks
)

const (
	crossCheckPeriod = time.Hour
	// proofAttempts bounds the passes that one sample spends on confirmation.
	proofAttempts = 3
)

// sampler takes samples by the cheapest method that is right.
type sampler struct {
	config Config
	pace   *pacer
	tree   *tree
	quota  *quota // nil without a project quota of the task's own
	wire   *tripwire

	started bool
	used    int64     // by the latest sample
	open    openFiles // by the latest search
	settled bool      // that search found nothing that can change while the task sleeps

	lastSample, lastWalk, lastSearch expense
}

func newSampler(config Config) (*sampler, error) {
	pace := &pacer{budget: config.CPUBudget}
	tree, err := openTree(config.Dir, config.Volumes, pace, config.Log)
	if err != nil {
		return nil, err
	}
	s := &sampler{config: config, pace: pace, tree: tree, wire: newTripwire(tree.fd, config.PIDs)}
	s.quota = findQuota(tree, config)
	pace.urgent = s.urgent
	return s, nil
}

func (s *sampler) close() {
	s.dropQuota()
	s.tree.close()
}

func (s *sampler) dropQuota() {
	if s.quota != nil {
		s.quota.close()
		s.quota = nil
	}
}

func (s *sampler) over(bytes int64) bool {
	return s.config.LimitBytes > 0 && bytes > s.config.LimitBytes
}

func (s *sampler) headroom() int64 { return max(0, s.config.LimitBytes-s.used) }

// tripped says whether to sample ahead of the schedule.
func (s *sampler) tripped() reason {
	// The clocks come first: a statfs may set the runtime's monitor thread polling.
	ran := (s.tree.watcher != nil || s.pace.affords(s.lastSample, precautionShare)) && s.wire.taskRan()
	switch {
	case s.wire.lost() > s.headroom():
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
	return s.over(s.tree.bytes) || s.wire.lost() > s.headroom() && s.wire.taskWrote(s.headroom())
}

// sample fails if ctx ends or the directory itself cannot be read.
func (s *sampler) sample(ctx context.Context, why reason) (Reading, error) {
	s.pace.begin(ctx, !s.started || why == final)
	defer s.pace.end()
	s.started = true
	s.tree.mayWatch = why != final
	if err := s.pace.settle(); err != nil {
		return Reading{}, err
	}

	began := s.pace.used()
	var lost int64
	if s.config.LimitBytes > 0 {
		lost = s.wire.lost()
	}
	reading, err := s.measure(why)
	if err != nil {
		return Reading{}, err
	}
	s.wire.explain(lost)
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
			s.wire.listTask()
			s.settled = false
			if s.over(used) {
				return s.confirmQuota()
			}
			return Reading{UsedBytes: used, Method: MethodQuota}, nil
		}
	}
	if why == scheduled && s.crossCheckDue() {
		s.tree.distrust()
	}
	// A task that has not run holds the files that it held. Others may have
	// deleted some of them, but that shows in the total.
	idle := why != final && s.settled && !s.wire.taskRan()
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
	if s.tree.suspect {
		return s.pace.affords(s.lastWalk, suspicionShare)
	}
	return time.Since(s.lastWalk.ended) >= crossCheckPeriod && s.pace.affords(s.lastWalk, crossCheckShare)
}

// pass brings the tree up to date. Open files come first, so that one which is
// deleted meanwhile is not counted both by name and by descriptor.
func (s *sampler) pass(search bool, proof *proof) (Reading, error) {
	var written []string
	if search {
		began := s.pace.used()
		s.settled = false
		open, err := findOpenFiles(s.tree, s.wire.listTask(), s.open)
		if err != nil {
			return Reading{}, err
		}
		s.open, written, s.lastSearch = open, open.written, s.pace.since(began)
		s.settled = open.deletedBytes == 0 && len(written) == 0 && !open.incomplete
	}
	began := s.pace.used()
	whole, err := s.tree.update(written, proof)
	if err != nil {
		return Reading{}, err
	}
	s.tree.suspect = s.tree.suspect || s.open.misplaced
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
	var proven int64
	for range proofAttempts {
		proof := newProof()
		if reading, err = s.pass(true, proof); err != nil || !s.over(reading.UsedBytes) {
			return reading, err
		}
		if proven = reading.UsedBytes - proof.doubt; s.over(proven) {
			reading.Overrun = true
			return reading, nil
		}
	}
	reading.UsedBytes, reading.LowerBound = max(0, proven), true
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
