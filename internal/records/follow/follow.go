// Package follow reads a task's sandbox as it grows: its runs, their output
// across rotation and restarts, and its usage.
//
// The checkpoint sets the order. A run's start comes before its output and its
// end after, so whatever a process printed comes before the start of one that
// waited for it.
//
// The task controls every name in its sandbox, and the reader may be root. So
// no link is followed, only regular files are read, and no path is taken from
// a record.
package follow

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/usage"
)

const (
	// turnBytes is how much of one log is read before the others get a turn.
	turnBytes = 1 << 20
	// maxLingering is how many ended runs stay watched, for what the children
	// that they left behind may still write.
	maxLingering = 32
)

var errGap = errors.New("it was rotated or replaced faster than it was read, so some output may be missing")

// A stream is a log, here or elsewhere.
type stream interface {
	path() string
	// read passes on what is new, or about limit bytes of it.
	read(buffer []byte, limit int64, emit func([]byte) error) error
	close()
}

// Config says what to follow, and who is told. Only Output is required.
type Config struct {
	// Sandbox is the Mesos sandbox, whose path is trusted.
	Sandbox string
	TaskID  string
	// Wants picks the processes whose log files are read. Nil picks all.
	Wants func(process string) bool

	// Output is given a piece of a log, valid only during the call. An error
	// from it ends the reading, and is returned.
	Output func(process string, stderr bool, data []byte) error
	// Console is the same for the executor's own stdout and stderr.
	Console func(stderr bool, data []byte) error
	// Run is told when a run has started, and when it has ended.
	Run    func(process string, run checkpoint.Run)
	Sample func(*usage.Sample)
	// Trouble is told what cannot be read, once for each file.
	Trouble func(error)
}

// Follower is not safe for concurrent use. It calls its Config's functions
// only from its own methods.
type Follower struct {
	cfg Config
	// One of sandbox and fetch is set.
	sandbox *dirfd.Dir
	fetch   Fetch
	buffer  []byte

	records ledger
	state   checkpoint.State
	// told holds each process's newest sequence number that has been acted on.
	told map[string]int64

	samples    *file
	lastSample map[string]float64 // the newest timestamp, by collector

	running, lingering []*run
	console            [2]stream
	complained         map[string]bool
	// progress counts what has been passed on.
	progress int
}

// A run is the stdout and stderr of one run of a process.
type run struct {
	process string
	logs    [2]stream
}

// New returns a follower at the start of a task, which need not have begun yet.
// The caller closes it.
func New(cfg Config) (*Follower, error) {
	sandbox, err := dirfd.Open(cfg.Sandbox)
	if err != nil {
		return nil, err
	}
	return newFollower(cfg, sandbox, nil, &localLedger{sandbox: sandbox}), nil
}

func newFollower(cfg Config, sandbox *dirfd.Dir, fetch Fetch, records ledger) *Follower {
	f := &Follower{
		cfg:        cfg,
		sandbox:    sandbox,
		fetch:      fetch,
		records:    records,
		buffer:     make([]byte, chunkBytes),
		told:       map[string]int64{},
		lastSample: map[string]float64{},
		complained: map[string]bool{},
	}
	f.console = f.logsIn("")
	return f
}

// Close closes every file.
func (f *Follower) Close() {
	for _, r := range slices.Concat(f.running, f.lingering, []*run{{logs: f.console}}) {
		r.close()
	}
	f.records.close()
	if f.samples != nil {
		f.samples.Close()
	}
	if f.sandbox != nil {
		f.sandbox.Close()
	}
}

// Poll passes on some of what is new, and reports whether there was any. It
// fails only if ctx is done, or with the error of Output or Console.
func (f *Follower) Poll(ctx context.Context) (progress bool, err error) {
	before := f.progress
	err = f.poll(ctx, turnBytes)
	return f.progress != before, err
}

// Drain is Poll for all that has been written so far.
func (f *Follower) Drain(ctx context.Context) error { return f.poll(ctx, math.MaxInt64) }

func (f *Follower) poll(ctx context.Context, limit int64) error {
	if err := f.readConsole(ctx, limit); err != nil {
		return err
	}
	if err := f.readRecords(func(p *checkpoint.Process) error { return f.advance(ctx, p) }); err != nil {
		return err
	}
	for _, r := range slices.Concat(f.lingering, f.running) {
		if err := f.readRun(ctx, r, limit); err != nil {
			return err
		}
	}
	f.readSamples()
	return nil
}

// advance acts on a process's newest record.
func (f *Follower) advance(ctx context.Context, p *checkpoint.Process) error {
	latest := *p.Last()
	if latest.State != checkpoint.RunRunning && !latest.State.Terminal() {
		return nil
	}
	f.progress++
	same := func(r *run) bool { return r.process == p.Name }
	// A run that is still open here has ended, though a new checkpoint may have
	// dropped the record of that.
	if i := slices.IndexFunc(f.running, same); i >= 0 {
		ended := f.running[i]
		f.running, f.lingering = slices.Delete(f.running, i, i+1), append(f.lingering, ended)
		if err := errors.Join(f.readRun(ctx, ended, math.MaxInt64), f.readConsole(ctx, math.MaxInt64)); err != nil {
			return err
		}
	}
	if len(f.lingering) > maxLingering {
		if err := f.readRun(ctx, f.lingering[0], math.MaxInt64); err != nil {
			return err
		}
		f.lingering[0].close()
		f.lingering = slices.Delete(f.lingering, 0, 1)
	}
	if latest.State == checkpoint.RunRunning && f.wants(p.Name) {
		f.running = append(f.running, f.newRun(p.Name, latest.Number))
	}
	if f.cfg.Run != nil {
		f.cfg.Run(p.Name, latest)
	}
	return nil
}

// wants refuses a name that no valid task has, and that would lead elsewhere.
func (f *Follower) wants(process string) bool {
	valid := process != "" && process[0] != '.' && !strings.Contains(process, "/")
	return valid && (f.cfg.Wants == nil || f.cfg.Wants(process))
}

func (f *Follower) newRun(process string, number int) *run {
	return &run{process, f.logsIn(checkpoint.LogDir(process, number))}
}

func (f *Follower) logsIn(dir string) (logs [2]stream) {
	for i, name := range []string{path.Join(dir, "stdout"), path.Join(dir, "stderr")} {
		if f.fetch != nil {
			logs[i] = &remoteLog{fetch: f.fetch, name: name, lost: func() { f.complain(name, errGap) }}
		} else {
			logs[i] = &log{sandbox: f.sandbox, name: name}
		}
	}
	return logs
}

func (r *run) close() {
	r.logs[0].close()
	r.logs[1].close()
}

func (f *Follower) readRun(ctx context.Context, r *run, limit int64) error {
	return f.readLogs(ctx, &r.logs, limit, func(stderr bool, data []byte) error {
		return f.cfg.Output(r.process, stderr, data)
	})
}

func (f *Follower) readConsole(ctx context.Context, limit int64) error {
	if f.cfg.Console == nil {
		return nil
	}
	return f.readLogs(ctx, &f.console, limit, f.cfg.Console)
}

func (f *Follower) readLogs(ctx context.Context, logs *[2]stream, limit int64, emit func(stderr bool, data []byte) error) error {
	for i, l := range logs {
		// Files are held open only as fast as they are read.
		if local, ok := l.(*log); ok && len(local.files) <= maxBackups {
			f.find(local)
		}
		var refused error
		err := l.read(f.buffer, limit, func(data []byte) error {
			f.progress++
			if refused = ctx.Err(); refused == nil {
				refused = emit(i == 1, data)
			}
			return refused
		})
		if refused != nil {
			return refused
		}
		f.complain(l.path(), err)
	}
	return nil
}

func (f *Follower) find(l *log) {
	gap, err := l.find()
	if gap {
		err = errGap
	}
	f.complain(l.name, err)
}

func (f *Follower) complain(name string, err error) {
	// A task that restarts for ever must not grow the map for ever.
	const most = 100
	if err == nil || f.cfg.Trouble == nil || f.complained[name] || len(f.complained) >= most {
		return
	}
	f.complained[name] = true
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	f.cfg.Trouble(fmt.Errorf("%s: %w", name, err))
}
