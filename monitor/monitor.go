// Package monitor measures a task from the inside: the calling process, its
// descendants and their working directory.
//
// Three collectors (CPU and memory, GPUs, disk) each run on a goroutine of
// their own and never wait for one another. A figure that cannot be read is
// absent, with the reason logged once; no failure here ends a task.
package monitor

import (
	"context"
	"runtime"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/procs"
	"github.com/dewar/dewar/proto/usage"
)

const (
	procRoot = "/proc"
	// lastWalk is how long the last disk sample may take. Stop waits stopTimeout
	// more for the collectors, and then as long again for the files.
	lastWalk    = time.Second
	stopTimeout = 250 * time.Millisecond
)

// Reservation is what a task was promised. Zero is no reservation.
type Reservation struct {
	CPUs      float64
	MemBytes  int64
	DiskBytes int64
	GPUs      int
	// ExecutorMemBytes is the caller's own share, beside MemBytes.
	ExecutorMemBytes int64
}

// Config describes a task, and how often to measure it.
type Config struct {
	// Sandbox must exist, or be empty for no files. RecordDir, an absolute path beneath
	// it, gets the usage file. Home, which is relative to it, gets usage.log.
	Sandbox, RecordDir, Home string
	// FileBytes, if set, is the most that those files may take. They never take over 4 MiB.
	FileBytes int64
	// Owner, if set, gets those files in place of the caller.
	Owner *syscall.Credential
	// WorkDir is the directory whose disk use counts, less Volumes, which are absolute
	// paths of directories or files and need not exist yet. It may be Sandbox itself.
	// If it lies beneath, the rest of Sandbox is measured too, but not enforced.
	WorkDir string
	Volumes []string
	// WritesElsewhere says that the task starts outside WorkDir, so that its disk use is
	// only a lower bound.
	WritesElsewhere bool

	Reservation Reservation
	// WarnOfOverrun logs the first overrun of the disk reservation, and delivers none.
	// The disk is then measured as if nothing were reserved.
	WarnOfOverrun bool
	// Processes names the task's processes, by the index in their marks.
	Processes []string
	// Members says that each of them is a task of its own: see MemberSummary.
	Members bool

	// A collector whose interval is zero does not exist.
	ProcessInterval, GPUInterval, DiskInterval time.Duration
	// DiskCPUBudget is the share of a core that the disk collector may use.
	DiskCPUBudget float64

	// Run runs a command, found on the PATH, and ends it when ctx ends. It is
	// needed only by a task that reserved GPUs.
	Run func(ctx context.Context, argv ...string) (stdout []byte, err error)
	// Log may be nil.
	Log *zap.Logger
}

// Monitor measures one task. Its methods are safe for concurrent use.
type Monitor struct {
	config  Config
	log     *zap.Logger
	started time.Time

	cgroups    func() (map[string]cgroupfs.Group, error) // by controller, the task's own or not
	group      func() *cgroup.Group
	cancel     context.CancelFunc
	collectors sync.WaitGroup
	recorder   *recorder // nil without collectors
	overrun    chan Overrun
	stop       func() (*usage.Summary, *Overrun)
	warned     sync.Map

	mu           sync.Mutex // never held over a system call
	reaped       []procs.CPU
	members      []memberPeaks // by process, with Config.Members
	largestChild uint64        // the peak resident size of the largest that was reaped
	meanRate     float64       // of CPU, since the task started
	latest       usage.Latest
	tally        sizing.Tally
	lastOverrun  *Overrun
	stopped      bool // a collector that was stuck may report after Stop
}

// Start begins measuring. Call it before any of the task's processes starts:
// it opens the directories, and looks at who else is in the caller's cgroups.
// The caller should be a child subreaper, or orphans will not be counted.
func Start(config Config) *Monitor {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Monitor{
		config:  config,
		log:     config.Log,
		started: time.Now(),
		cancel:  cancel,
		overrun: make(chan Overrun, 1),
		reaped:  make([]procs.CPU, len(config.Processes)),
	}
	if config.Members {
		m.members = make([]memberPeaks, len(config.Processes))
	}
	if m.log == nil {
		m.log = zap.NewNop()
	}
	m.cgroups = sync.OnceValues(func() (map[string]cgroupfs.Group, error) { return cgroupfs.Locate(procRoot) })
	m.group = sync.OnceValue(m.openGroup)
	m.stop = sync.OnceValues(m.finish)

	if runtime.GOOS != "linux" {
		m.log.Warn("the monitor needs Linux: nothing is measured, and the disk reservation is not enforced")
		return m
	}
	if config.DiskInterval <= 0 {
		m.log.Info("the disk collection interval is zero: disk use is neither measured nor enforced")
	}
	hasGPUs := config.GPUInterval > 0 && config.Reservation.GPUs > 0
	if config.ProcessInterval > 0 || config.DiskInterval > 0 || hasGPUs {
		m.recorder = startRecorder(config, m.warn)
	}
	if config.ProcessInterval > 0 {
		m.startCollector(ctx, usage.CollectorProcess, m.processCollector)
	}
	if config.DiskInterval > 0 {
		m.startCollector(ctx, usage.CollectorDisk, m.diskCollector)
	}
	if hasGPUs {
		m.startCollector(ctx, usage.CollectorGPU, m.gpuCollector)
	}
	return m
}

// Overrun delivers a confirmed overrun of the disk reservation, and nothing with
// Config.WarnOfOverrun.
func (m *Monitor) Overrun() <-chan Overrun { return m.overrun }

// Reaped adds to a process's share the time in the rusage of one of its runs,
// or of an orphan of one. peakBytes is its peak resident size, or zero. Call it
// after reaping.
func (m *Monitor) Reaped(process int, user, system time.Duration, peakBytes uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.largestChild = max(m.largestChild, peakBytes)
	if process >= 0 && process < len(m.reaped) {
		m.reaped[process] = m.reaped[process].Add(procs.CPU{User: user, System: system})
	}
	if process >= 0 && process < len(m.members) {
		m.members[process].largestChild = max(m.members[process].largestChild, peakBytes)
	}
}

// RestoreFiles puts the files back, whole, if the task has removed them. It does not
// wait. Stop does the same.
func (m *Monitor) RestoreFiles() {
	if m.recorder == nil {
		return
	}
	select {
	case m.recorder.restores <- struct{}{}:
	default:
	}
}

// OOMCounterPath returns the file of the task's own cgroup that tells of
// out-of-memory kills, or "". It works with every interval at zero.
func (m *Monitor) OOMCounterPath() string {
	defer recoverPanic("out-of-memory", m.warn)
	return m.group().OOMCounterPath()
}

// Latest returns each collector's newest figures as one sample, or nil before
// the first. The caller must not change it.
func (m *Monitor) Latest() *usage.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest.Merged()
}

// Stop takes the last samples and records the summary, which is never nil. The
// overrun is nil unless the last disk sample is confirmed over the reservation,
// and always with Config.WarnOfOverrun. Stop returns within two seconds whatever
// hangs. Later calls give the same results.
func (m *Monitor) Stop() (*usage.Summary, *Overrun) { return m.stop() }

func (m *Monitor) finish() (*usage.Summary, *Overrun) {
	ended := time.Now()
	m.cancel()
	if !async.WithTimeout(lastWalk+stopTimeout, m.collectors.Wait) {
		m.log.Warn("a collector is stuck: the summary is without its last sample")
	}

	m.mu.Lock()
	m.stopped = true
	summary := m.tally.Summary()
	if summary.CpusTimeSecs != nil {
		summary.CpusMeanRate = new(m.meanRate)
		summary.CpusPeakRate = new(max(summary.GetCpusPeakRate(), m.meanRate))
	}
	overrun := m.lastOverrun
	m.mu.Unlock()
	completeSummary(summary, ended.Sub(m.started), m.config.Reservation)

	if m.recorder != nil {
		last := &usage.Sample{Timestamp: timestamp(time.Now()), Summary: summary}
		if !async.WithTimeout(stopTimeout, func() { m.recorder.finish(last) }) {
			m.log.Warn("writing to the sandbox is slow: the usage files may lack their last samples")
		}
	}
	return summary, overrun
}

// publish timestamps a sample, and adds it to Latest, the summary and the files.
func (m *Monitor) publish(collector string, interval time.Duration, sample *usage.Sample) {
	sample.Collector, sample.IntervalSecs = collector, interval.Seconds()
	if collector == usage.CollectorDisk && m.config.WritesElsewhere {
		sample.DiskLowerBound, sample.DiskPeakLowerBound = true, true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	sample.Timestamp = timestamp(time.Now())
	m.latest.Add(sample)
	m.tally.Add(sample)
	m.recorder.enqueue(sample)
}

func timestamp(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// warn logs a message the first time that it is given.
func (m *Monitor) warn(message string, fields ...zap.Field) {
	if _, again := m.warned.LoadOrStore(message, true); !again {
		m.log.Warn(message, fields...)
	}
}
