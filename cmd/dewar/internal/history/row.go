package history

import (
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sizing"
)

// figureColumns are those of the index runs_by_job, after the job. Both valuesOf and
// scanFigures follow their order.
const figureColumns = `ended_ms, launched_ms, reason,
	cpus_reserved, cpus_peak, cpus_need,
	mem_reserved_bytes, mem_peak_bytes, mem_need_bytes,
	disk_reserved_bytes, disk_peak_bytes, disk_need_bytes,
	mem_executor_bytes, gpus_reserved, flags`

// afterFigures is the place of a column that follows figureColumns.
const afterFigures = 15

const allColumns = "framework_id, task_id, launch, job, host, exit_code, " + figureColumns

// largest caps the absurd figure of a damaged record, so that it fits an integer.
const largest = 1 << 60

// flagsOf lists the bits of the column flags, the lowest first. The order is stored.
func flagsOf(r *Run) [9]*bool {
	return [...]*bool{&r.Finished, &r.Mem.CutShort, &r.Disk.CutShort, &r.Throttled, &r.TmpfsUnseen, &r.DiskLowerBound, &r.GPUsIdle, &r.Partial, &r.GroupOverranDisk}
}

// valuesOf returns the values of allColumns.
func valuesOf(r *Run) []any {
	var exitCode any
	if r.ExitCode != nil {
		exitCode = int64(*r.ExitCode)
	}
	var flags int64
	for bit, set := range flagsOf(r) {
		if *set {
			flags |= 1 << bit
		}
	}
	values := []any{r.FrameworkID, r.TaskID, r.Launch, r.Job, orNull(r.Host), exitCode, r.Ended.UnixMilli(), r.Launched.UnixMilli(), orNull(string(r.Reason))}
	for _, use := range [...]sizing.Use{r.CPUs, r.Mem, r.Disk} {
		// SQLite stores a whole float in an INTEGER column as an integer.
		if values = append(values, orNull(clamp(use.Reserved))); use.Measured {
			values = append(values, clamp(use.Peak), clamp(use.Need))
		} else {
			values = append(values, nil, nil)
		}
	}
	return append(values, orNull(clamp(r.ExecutorBytes)), orNull(clamp(float64(r.GPUs))), flags)
}

func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

func clamp(figure float64) float64 {
	if figure > 0 { // false for NaN too
		return min(figure, largest)
	}
	return 0
}

// scanFigures reads figureColumns into a run.
func scanFigures(s *sqlite3.Stmt, r *Run) {
	r.Ended, r.Launched = time.UnixMilli(s.ColumnInt64(0)), time.UnixMilli(s.ColumnInt64(1))
	if reason := s.ColumnRawText(2); string(reason) != string(r.Reason) {
		r.Reason = checkpoint.Reason(reason)
	}
	r.CPUs, r.Mem, r.Disk = scanUse(s, 3), scanUse(s, 6), scanUse(s, 9)
	r.ExecutorBytes, r.GPUs = clamp(s.ColumnFloat(12)), uint64(max(0, s.ColumnInt64(13)))
	flags := s.ColumnInt64(14)
	for bit, set := range flagsOf(r) {
		*set = flags&(1<<bit) != 0
	}
}

func scanUse(s *sqlite3.Stmt, first int) sizing.Use {
	use := sizing.Use{Reserved: clamp(s.ColumnFloat(first)), Peak: clamp(s.ColumnFloat(first + 1)), Need: clamp(s.ColumnFloat(first + 2))}
	use.Measured = use.Peak > 0 || s.ColumnType(first+1) != sqlite3.NULL
	return use
}
