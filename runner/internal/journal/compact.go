package journal

import (
	"bufio"
	"io"
	"maps"
	"math"
	"os"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/internal/crash"
)

// RetainedRuns is how many of a process's newest runs are sure to keep their
// records and their logs. As many of a health check's verdicts are kept.
const RetainedRuns = 1000

// compactIfDue drops the records of old runs when they are about half the
// file, which keeps both its size and the cost of each run bounded. Thermos
// reads the result: it accepts any first sequence number.
func (j *Journal) compactIfDue() {
	if j.stale == 0 || j.stale%RetainedRuns != 0 || j.err != nil {
		return
	}
	retained := 0
	for _, p := range j.State.Processes {
		retained += min(p.Last().Number+1, RetainedRuns)
	}
	if j.stale < retained {
		return
	}
	const tempName = checkpoint.RunnerFile + ".new"
	dir := j.dirs.record
	file, err := dir.Create(tempName, os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return // the long file is as good; this is tried again later
	}
	lock(file)
	err = j.copyRetained(file)
	crash.Point()
	if err != nil || dir.Rename(tempName, dir, checkpoint.RunnerFile) != nil {
		file.Close()
		_ = dir.Remove(tempName)
		return
	}
	j.file.Close()
	j.file, j.stale = file, 0
	for process, count := range j.verdicts {
		j.verdicts[process] = min(count, RetainedRuns)
	}
}

func (j *Journal) copyRetained(to io.Writer) error {
	out := bufio.NewWriter(to)
	reached := map[string]bool{} // the processes whose oldest retained run has come
	toCome := maps.Clone(j.verdicts)
	_, err := checkpoint.ReadRecords(io.NewSectionReader(j.file, 0, math.MaxInt64), 0, func(record *thermos.RunnerCkpt) error {
		if v := verdictOf(record); v != nil {
			if toCome[v.GetProcess()]--; toCome[v.GetProcess()] >= RetainedRuns {
				return nil
			}
		}
		if t := record.TaskStatus; t != nil && t.RunEvent != nil && !reached[t.RunEvent.GetProcess()] {
			return nil
		}
		if u := record.ProcessStatus; u != nil && !reached[u.GetProcess()] {
			p := j.State.Process(u.GetProcess())
			if p == nil || u.Run == nil || int(*u.Run) <= p.Last().Number-RetainedRuns {
				return nil
			}
			reached[p.Name] = true
		}
		frame, err := checkpoint.AppendRecord(out.AvailableBuffer(), record)
		if err == nil {
			_, err = out.Write(frame)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func verdictOf(record *thermos.RunnerCkpt) *thermos.HealthVerdict {
	if record.TaskStatus == nil {
		return nil
	}
	return record.TaskStatus.Health
}
