package follow

import (
	"io"
	"path"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/proto/usage"
)

// keptRuns is how far back Tail looks for lines.
const keptRuns = 100

// A ledger is the checkpoint, here or elsewhere.
type ledger interface {
	// unread returns what lies beyond the last readTo, and its offset. That is
	// zero again if the file has been replaced.
	unread(name string) (rest io.Reader, offset int64, err error)
	readTo(offset int64)
	close()
}

type localLedger struct {
	sandbox *dirfd.Dir
	file    *file
}

func (l *localLedger) unread(name string) (rest io.Reader, offset int64, err error) {
	if l.file, err = reopen(l.sandbox, name, l.file); err != nil {
		return nil, 0, err
	}
	return l.file.unread(), l.file.offset, nil
}

func (l *localLedger) readTo(offset int64) { l.file.offset = offset }

func (l *localLedger) close() {
	if l.file != nil {
		l.file.Close()
	}
}

// readRecords folds what is new in the checkpoint, and calls changed after each
// record of a process. Only the error of changed is returned.
func (f *Follower) readRecords(changed func(*checkpoint.Process) error) error {
	name := path.Join(checkpoint.RecordDir(f.cfg.TaskID), checkpoint.RunnerFile)
	unread, offset, err := f.records.unread(name)
	if err != nil {
		f.complain(name, unlessMissing(err))
		return nil
	}
	// The runner shortens a long checkpoint by replacing it.
	if offset == 0 {
		f.state = checkpoint.State{KeepRuns: keptRuns}
	}
	var refused error
	offset, err = checkpoint.ReadRecords(unread, offset, func(record *thermos.RunnerCkpt) error {
		if err := f.state.Apply(record); err != nil || record.ProcessStatus == nil {
			return err
		}
		p := f.state.Process(record.ProcessStatus.GetProcess())
		if seq, known := f.told[p.Name]; known && p.Seq <= seq {
			return nil
		}
		f.told[p.Name] = p.Seq
		refused = changed(p)
		return refused
	})
	f.records.readTo(offset)
	if refused == nil {
		f.complain(name, err)
	}
	return refused
}

func (f *Follower) readSamples() {
	if f.cfg.Sample == nil {
		return
	}
	name := path.Join(checkpoint.RecordDir(f.cfg.TaskID), checkpoint.UsageFile)
	samples, err := reopen(f.sandbox, name, f.samples)
	if err != nil {
		f.complain(name, unlessMissing(err))
		return
	}
	// Thinning replaces the file with one that repeats the past.
	repeats := f.samples != nil && samples != f.samples
	f.samples = samples
	samples.offset, err = checkpoint.ReadUsage(samples.unread(), samples.offset, func(sample *usage.Sample) error {
		if !repeats || sample.Timestamp > f.lastSample[sample.Collector] {
			f.lastSample[sample.Collector] = sample.Timestamp
			f.cfg.Sample(sample)
		}
		return nil
	})
	f.complain(name, err)
}
