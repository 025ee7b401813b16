package bench

import (
	"fmt"
	"os"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

func (at timing) sinceLaunch() time.Duration { return at.ended.Sub(at.launched) }

func loop(n int) string {
	return fmt.Sprintf("for ((i = 0; i < %d; i++)); do /bin/bash -c true; done", n)
}

// A chain of 1 shows what each task costs, and one of 200 what each process does.
func BenchmarkChain(b *testing.B) {
	for _, n := range []int{1, 20, 200} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r := newRig(b)
			compare(b, min(41, 1+2000/n),
				func() time.Duration { return r.run(inOrder(copies(n, "true"))).sinceLaunch() },
				func() time.Duration { return r.command("/bin/bash", "-c", loop(n)) })
		})
	}
}

func BenchmarkStartToRunning(b *testing.B) {
	r := newRig(b)
	compare(b, 101,
		func() time.Duration {
			at := r.run(copies(1, "true"))
			return at.running.Sub(at.started)
		},
		func() time.Duration { return r.command("/bin/bash", "-c", "true") })
}

// The ratio staying the same from size to size is what shows a linear cost.
func BenchmarkIndependentProcesses(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r := newRig(b)
			compare(b, min(11, 1+6000/n),
				func() time.Duration { return r.run(copies(n, "true")).sinceLaunch() },
				func() time.Duration {
					return r.command("/bin/sh", "-c", fmt.Sprintf("seq %[1]d | xargs -P %[1]d -n 1 /bin/bash -c true", n))
				})
		})
	}
}

func BenchmarkGigabyteWithRotation(b *testing.B) {
	const flood = "dd if=/dev/zero bs=64k count=16384 status=none"
	r := newRig(b)
	t := copies(1, flood)
	t.Processes[0].Logger = task.NewLogger()
	t.Processes[0].Logger.Mode = task.ModeRotate
	// Each side's files go before the other's turn, so that neither pays for writing them back.
	compare(b, 7,
		func() time.Duration {
			took := r.run(t).sinceLaunch()
			for _, sandbox := range r.machine.Sandboxes(r.machine.Root) {
				testenv.Must(b, os.RemoveAll(sandbox.File(".logs")))
			}
			return took
		},
		func() time.Duration {
			defer func() { testenv.Must(b, os.Remove(r.machine.Dir+"/log")) }()
			return r.command("/bin/bash", "-c", flood+" | cat > log")
		})
}

// The first tenth of the restarts is the baseline for the last.
func BenchmarkDaemonRestarted100000Times(b *testing.B) {
	const runs, tenth = 100000, 10000
	r := newRig(b)
	t := copies(1, "true")
	t.Processes[0].Daemon, t.Processes[0].MinDuration = true, 0
	e := r.machine.Launch(r.agent, r.plan(t, "--max-process-runs=0"))
	e.Await(mesos.TASK_RUNNING)
	var (
		marks  []footprint
		passed []time.Time
	)
	for run := 0; run <= runs; run += tenth / 4 {
		e.Files.Await(fmt.Sprint(".logs/p0/", run))
		if run%tenth == 0 {
			marks, passed = append(marks, measure(b, e)), append(passed, time.Now())
		}
	}
	first, last := passed[1].Sub(passed[0]), passed[10].Sub(passed[9])
	b.ReportMetric(milliseconds(last)/tenth, "ms/run")
	b.ReportMetric(float64(last)/float64(first), "x-first-tenth-time")
	b.ReportMetric(marks[10].anonMB, "MB")
	b.ReportMetric(marks[10].anonMB/marks[1].anonMB, "x-first-tenth-memory")
	b.ReportMetric(float64(len(testenv.Read(b, e.Files.Checkpoint())))/1e6, "checkpoint-MB")
}
