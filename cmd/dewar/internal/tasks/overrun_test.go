package tasks

import (
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks/verdict"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/proto/usage"
)

func TestWhichTasksHaveADiskOverrun(t *testing.T) {
	const reserved, over = 4 << 30, 5 << 30
	type sandbox = *indextest.Sandbox
	sample := func(s sandbox, used, peak uint64) {
		disk := indextest.Disk(time.Now(), used)
		disk.DiskPeakBytes, disk.DiskPeakBoundBytes = &peak, new(peak*2)
		s.Sample(disk)
	}
	ended := func(state checkpoint.TaskState, cause string) func(sandbox) {
		return func(s sandbox) {
			s.Sample(indextest.Summary(time.Now(), 1, over))
			s.End(state, cause)
		}
	}
	destroyed := func(reason mesos.TaskStatus_Reason) func(sandbox) {
		return func(s sandbox) {
			sample(s, over, over)
			s.Unlock()
			s.Update(indextest.AgentUpdate(reason, ""))
		}
	}
	for name, c := range map[string]struct {
		unreserved bool
		play       func(sandbox)
		want       bool
	}{
		"over":                        {play: func(s sandbox) { sample(s, over, over) }, want: true},
		"has shrunk":                  {play: func(s sandbox) { sample(s, 1, over) }, want: true},
		"only its estimate is over":   {play: func(s sandbox) { sample(s, reserved, reserved) }},
		"no reservation":              {unreserved: true, play: func(s sandbox) { sample(s, over, over) }},
		"finished":                    {play: ended(checkpoint.TaskSuccess, ""), want: true},
		"killed":                      {play: ended(checkpoint.TaskKilled, ""), want: true},
		"stopped for disk":            {play: ended(checkpoint.TaskFailed, "Disk limit exceeded.")},
		"destroyed for disk":          {play: destroyed(mesos.REASON_CONTAINER_LIMITATION_DISK)},
		"destroyed for another cause": {play: destroyed(mesos.REASON_CONTAINER_LIMITATION_MEMORY), want: true},
	} {
		root := t.TempDir()
		c.play(indextest.New(t, root, indextest.Spec{ID: "task", Header: func(h *thermos.RunnerHeader) {
			if c.unreserved {
				h.DiskBytes = nil
			}
		}}))
		for _, summariesOnly := range []bool{false, true} {
			x := New(root)
			x.SummariesOnly = summariesOnly
			testenv.Must(t, x.Refresh())
			got := x.Tasks()[0].DiskOverrun()
			if (got != nil) != c.want || got != nil && *got != (verdict.DiskOverrun{PeakBytes: over, ReservedBytes: reserved}) {
				t.Errorf("%s: got %+v", name, got)
			}
		}
	}
}

func TestATaskThatIsBeingStoppedForDiskHasNoOverrun(t *testing.T) {
	stopping := &checkpoint.State{
		Statuses: []checkpoint.Status{{State: checkpoint.TaskCleaning, Outcome: checkpoint.TaskFailed}}, Reason: checkpoint.ReasonDisk,
	}
	lost := indextest.AgentUpdate(mesos.REASON_EXECUTOR_TERMINATED, "")
	lost.State = mesos.TASK_LOST.Enum()
	for _, update := range []*mesos.TaskStatus{nil, &lost} {
		task := &Task{Header: checkpoint.Header{DiskBytes: 1}, Latest: usage.Latest{Disk: &usage.Sample{DiskPeakBytes: new(uint64(2))}}}
		task.Verdict = verdict.Decide(verdict.Evidence{Checkpoint: stopping, Update: update, Samples: func(func(*usage.Sample)) {}})
		if got := task.DiskOverrun(); got != nil {
			t.Errorf("as %v: got %+v", task.State, got)
		}
	}
}

func TestAnAgentsFigureIsNoDiskOverrun(t *testing.T) {
	statistics := &usage.Sample{Source: SourceAgent, DiskUsedBytes: new(uint64(2))}
	task := &Task{Executor: OtherExecutor, Header: checkpoint.Header{DiskBytes: 1}, Latest: usage.Latest{Process: statistics}, Usage: statistics}
	if got := task.DiskOverrun(); got != nil {
		t.Errorf("got %+v", got)
	}
}
