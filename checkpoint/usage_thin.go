package checkpoint

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/dewar/dewar/proto/usage"
)

// Thinned calls each with the samples written so far, oldest first, thinned so
// that their costs add up to no more than budget. The newest half of the budget
// goes to samples as they were taken. Older ones are merged, each collector's
// over spans of equal length: a merged sample has the last one's timestamp and
// totals, the highest of each rate and level, and the sum of the intervals.
func (w *UsageWriter) Thinned(budget int, cost func(*usage.Sample) int, each func(*usage.Sample) error) error {
	var total int
	var secs float64
	err := w.replay(func(sample *usage.Sample) error {
		total += cost(sample)
		secs += float64(cost(sample)) * sample.IntervalSecs
		return nil
	})
	if err != nil {
		return err
	}
	if total <= budget {
		return w.replay(each)
	}
	// At this span the older samples would just fill their half. What merging
	// adds to a sample's cost is not known, so try it, and widen until it fits.
	span := secs / float64(max(budget/2, 1))
	for range 32 {
		spent := 0
		err := w.thin(total-budget/2, span, cost, func(sample *usage.Sample) error {
			spent += cost(sample)
			return nil
		})
		if err != nil {
			return err
		}
		if spent <= budget {
			return w.thin(total-budget/2, span, cost, each)
		}
		span *= 1.5
	}
	return errors.New("the samples cannot be thinned to fit")
}

// thin merges the samples that make up the first old units of cost into one
// for each collector and span of seconds, and passes the rest through.
func (w *UsageWriter) thin(old int, span float64, cost func(*usage.Sample) int, each func(*usage.Sample) error) error {
	open := map[string]*usage.Sample{}
	// All collectors' spans end together, which keeps the samples in order.
	flush := func() error {
		merged := slices.SortedFunc(maps.Values(open), func(a, b *usage.Sample) int {
			return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Collector, b.Collector))
		})
		clear(open)
		for _, sample := range merged {
			if err := each(sample); err != nil {
				return err
			}
		}
		return nil
	}
	err := w.replay(func(sample *usage.Sample) error {
		if old <= 0 {
			if err := flush(); err != nil {
				return err
			}
			return each(sample)
		}
		old -= cost(sample)
		if earlier := open[sample.Collector]; earlier != nil {
			mergeEarlier(sample, earlier)
		}
		open[sample.Collector] = sample
		if sample.IntervalSecs >= span {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// replay reads the file back. A task that runs as the writer's user can damage
// it; what follows the damage is then given up, or the file could never shrink.
func (w *UsageWriter) replay(each func(*usage.Sample) error) error {
	_, err := ReadUsage(w.file.Content(), 0, each)
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		return nil
	}
	return err
}

// mergeEarlier merges an earlier sample of the same collector into sample.
func mergeEarlier(sample, earlier *usage.Sample) {
	sample.IntervalSecs += earlier.IntervalSecs
	keepMax(&sample.CpusRate, earlier.CpusRate)
	keepMax(&sample.MemRssBytes, earlier.MemRssBytes)
	keepMax(&sample.MemSharedBytes, earlier.MemSharedBytes)
	keepMax(&sample.MemCacheBytes, earlier.MemCacheBytes)
	keepMax(&sample.Processes, earlier.Processes)
	keepMax(&sample.Threads, earlier.Threads)
	keepMax(&sample.Pids, earlier.Pids)
	keepMax(&sample.DiskUsedBytes, earlier.DiskUsedBytes)
	keepMax(&sample.DiskRestBytes, earlier.DiskRestBytes)
	keepMax(&sample.DiskSampleCpuSecs, earlier.DiskSampleCpuSecs)
	keepMax(&sample.DiskSampleDurationSecs, earlier.DiskSampleDurationSecs)
	sample.DiskLowerBound = sample.DiskLowerBound || earlier.DiskLowerBound

	shares := make(map[string]*usage.Process, len(sample.ByProcess))
	for _, share := range sample.ByProcess {
		shares[share.Name] = share
	}
	for _, before := range earlier.ByProcess {
		if share := shares[before.Name]; share != nil {
			keepMax(&share.CpusRate, before.CpusRate)
			keepMax(&share.MemRssBytes, before.MemRssBytes)
			keepMax(&share.Processes, before.Processes)
			keepMax(&share.Threads, before.Threads)
		}
	}

	for _, before := range earlier.Gpus {
		i := slices.IndexFunc(sample.Gpus, func(gpu *usage.GPU) bool {
			return gpu.GetMinor() == before.GetMinor() && (gpu.Uuid == before.Uuid || gpu.Uuid == "" || before.Uuid == "")
		})
		if i < 0 {
			sample.Gpus = append(sample.Gpus, before)
			continue
		}
		gpu := sample.Gpus[i]
		keepMax(&gpu.UtilizationPercent, before.UtilizationPercent)
		keepMax(&gpu.MemUsedBytes, before.MemUsedBytes)
		keepMax(&gpu.MemTotalBytes, before.MemTotalBytes)
		keepMax(&gpu.TemperatureCelsius, before.TemperatureCelsius)
		keepMax(&gpu.PowerWatts, before.PowerWatts)
	}
}

func keepMax[T cmp.Ordered](figure **T, other *T) {
	if other != nil && (*figure == nil || **figure < *other) {
		*figure = other
	}
}
