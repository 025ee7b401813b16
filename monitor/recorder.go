package monitor

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/usage"
)

const (
	// backlog is how many samples may wait for a slow file system. Later ones are
	// dropped, so that no collector ever waits for it.
	backlog = 64
	// maxFileBytes is the most that the two files take together.
	maxFileBytes = 4 << 20
)

// recorder writes samples to the sandbox, on a goroutine of its own.
type recorder struct {
	samples  chan *usage.Sample
	restores chan struct{}
	done     chan struct{}
	warn     func(string, ...zap.Field)

	// These are nil if there are no files.
	sandbox  *dirfd.Dir
	records  *checkpoint.UsageWriter
	usageLog *usageLog
}

func startRecorder(config Config, warn func(string, ...zap.Field)) *recorder {
	r := &recorder{samples: make(chan *usage.Sample, backlog), restores: make(chan struct{}, 1), done: make(chan struct{}), warn: warn}
	if config.Sandbox != "" {
		if err := r.open(config); err != nil {
			warn("samples will not be recorded", zap.Error(err))
		}
	}
	// A file that appeared while the task was emptying its sandbox would fail its rm.
	r.restore()
	go r.run()
	return r
}

// open gives the records half of the room and the log a quarter. The rest is for the thinned
// copy of either.
func (r *recorder) open(config Config) error {
	room := min(cmp.Or(config.FileBytes, maxFileBytes), maxFileBytes)
	recordDir, err := filepath.Rel(config.Sandbox, config.RecordDir)
	if err != nil {
		return err
	}
	records, err := checkpoint.NewUsageWriter(config.Sandbox, recordDir, room/2, config.Owner)
	if err != nil {
		return err
	}
	sandbox, err := dirfd.Open(config.Sandbox)
	if err != nil {
		return errors.Join(err, records.Close())
	}
	r.sandbox, r.records = sandbox, records
	r.usageLog = &usageLog{file: sandbox.WithOwner(config.Owner).Keep(path.Join(config.Home, usageLogFile)), records: records, limit: room / 4}
	return nil
}

// enqueue never blocks: it drops the sample if the backlog is full.
func (r *recorder) enqueue(sample *usage.Sample) {
	select {
	case r.samples <- sample:
	default:
	}
}

// finish returns once everything up to last is written. Nothing may be enqueued
// after it is called.
func (r *recorder) finish(last *usage.Sample) {
	select {
	case r.samples <- last:
	case <-r.done:
	}
	close(r.samples)
	<-r.done
}

func (r *recorder) run() {
	defer close(r.done)
	defer recoverPanic("recorded", r.warn)
	defer r.close()
	for {
		select {
		case sample, more := <-r.samples:
			if !more {
				r.restore()
				return
			}
			r.write(sample)
		case <-r.restores:
			r.restore()
		}
	}
}

func (r *recorder) write(sample *usage.Sample) {
	if r.sandbox == nil {
		return
	}
	// The log goes first: when it is full it is rebuilt from the records,
	// which must not hold this sample yet.
	if err := r.usageLog.append(sample); err != nil {
		r.warn("lines of "+usageLogFile+" are being lost", zap.Error(err))
	}
	if err := r.records.Append(sample); err != nil {
		r.warn("samples are being lost", zap.Error(err))
	}
}

func (r *recorder) restore() {
	if r.sandbox == nil {
		return
	}
	if err := errors.Join(r.records.Restore(), r.usageLog.file.Restore()); err != nil {
		r.warn("the usage files are missing from the sandbox", zap.Error(err))
	}
}

func (r *recorder) close() {
	if r.sandbox != nil {
		r.records.Close()
		r.usageLog.file.Close()
		r.sandbox.Close()
	}
}
