package follow

import (
	"path"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/proto/usage"
)

// keptRuns is how far back Tail looks for lines.
const keptRuns = 100

// readRecords folds what is new in the checkpoint, and calls changed after each
// record of a process. Only the error of changed is returned.
func (f *Follower) readRecords(changed func(*checkpoint.Process) error) error {
	name := path.Join(checkpoint.RecordDir(f.cfg.TaskID), checkpoint.RunnerFile)
	records, err := reopen(f.sandbox, name, f.records)
	if err != nil {
		f.complain(name, unlessMissing(err))
		return nil
	}
	// The runner shortens a long checkpoint by replacing it.
	if records != f.records {
		f.records, f.state = records, checkpoint.State{KeepRuns: keptRuns}
	}
	var refused error
	records.offset, err = checkpoint.ReadRecords(records.unread(), records.offset, func(record *thermos.RunnerCkpt) error {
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
