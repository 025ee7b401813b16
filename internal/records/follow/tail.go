package follow

import (
	"context"
	"math"
	"slices"

	"github.com/dewar/dewar/checkpoint"
)

// Tail skips to the present, and passes on only the last lines of each
// process's stdout and stderr, going back through its earlier runs for them.
// Config.Run is told of those runs that have ended. Call Tail first, or never,
// and only on a follower from New.
func (f *Follower) Tail(ctx context.Context, lines int) error {
	_ = f.readRecords(func(*checkpoint.Process) error { return nil })
	for _, p := range f.state.Processes {
		if f.wants(p.Name) {
			if err := f.tail(ctx, p, lines); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Follower) tail(ctx context.Context, p *checkpoint.Process, lines int) error {
	type pastRun struct {
		*run
		record checkpoint.Run
	}
	var past []pastRun // newest first
	lacking := [2]int{lines, lines}
	for _, record := range slices.Backward(p.Runs) {
		if record.State == checkpoint.RunWaiting || record.State == checkpoint.RunForked {
			continue // Poll will see it start
		}
		r := f.newRun(p.Name, record.Number)
		for i := range r.logs {
			l := r.logs[i].(*log)
			f.find(l)
			var err error
			lacking[i], err = l.keepLast(f.buffer, lacking[i])
			f.complain(l.name, err)
		}
		if past = append(past, pastRun{r, record}); lacking == [2]int{} {
			break
		}
	}

	var err error
	for age, r := range slices.Backward(past) {
		if err == nil {
			err = f.readRun(ctx, r.run, math.MaxInt64)
		}
		ended := r.record.State.Terminal()
		switch {
		case !ended:
			f.running = append(f.running, r.run)
		case age == 0 && len(f.lingering) < maxLingering:
			f.lingering = append(f.lingering, r.run)
		default:
			r.close()
		}
		if ended && err == nil && f.cfg.Run != nil {
			f.cfg.Run(p.Name, r.record)
		}
	}
	return err
}
