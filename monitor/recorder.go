package monitor

import (
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/usage"
)

// backlog is how many samples may wait for a slow file system. Later ones are
// dropped, so that no collector ever waits for it.
const backlog = 64

// recorder writes samples to the sandbox, on a goroutine of its own.
type recorder struct {
	samples  chan *usage.Sample
	done     chan struct{}
	records  *checkpoint.UsageWriter // nil if there is no such file
	usageLog *usageLog               // likewise
	warn     func(string, ...zap.Field)
}

func startRecorder(config Config, warn func(string, ...zap.Field)) *recorder {
	r := &recorder{samples: make(chan *usage.Sample, backlog), done: make(chan struct{}), warn: warn}
	var err error
	if config.RecordDir != "" {
		if r.records, err = checkpoint.NewUsageWriter(config.RecordDir); err != nil {
			warn("samples will not be recorded", zap.Error(err))
		}
	}
	if config.Sandbox != "" {
		if r.usageLog, err = openUsageLog(config.Sandbox, r.records); err != nil {
			warn("there will be no "+usageLogFile, zap.Error(err))
		}
	}
	go r.run()
	return r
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
	if r.records != nil {
		defer r.records.Close()
	}
	if r.usageLog != nil {
		defer r.usageLog.close()
	}
	for sample := range r.samples {
		// The log goes first: when it is full it is rebuilt from the records,
		// which must not hold this sample yet.
		if r.usageLog != nil {
			if err := r.usageLog.append(sample); err != nil {
				r.warn("lines of "+usageLogFile+" are being lost", zap.Error(err))
			}
		}
		if r.records != nil {
			if err := r.records.Append(sample); err != nil {
				r.warn("samples are being lost", zap.Error(err))
			}
		}
	}
}
