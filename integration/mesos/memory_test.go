//go:build mesos && linux

package mesos

import (
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// The agent destroys the whole container within moments, Dewar included.
func TestOutOfMemory(t *testing.T) {
	t.Parallel()
	const limit = (taskMemMB + executorMemMB) * megabyte
	for name, c := range map[string]struct {
		hog        string
		checkpoint bool
	}{
		"steady":              {`while head -c 4M /dev/zero; do sleep 0.05; done | tail`, true},
		"sudden":              {`tail /dev/zero`, true},
		"without checkpoints": {`while head -c 4M /dev/zero; do sleep 0.05; done | tail`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t), func(info *mesos.FrameworkInfo) { info.Checkpoint = &c.checkpoint })
			task := s.launch(s.taskFile(`
name: leak
processes:
  - {name: bystander, cmdline: 'sleep 600'}
  - {name: hog, cmdline: 'echo up >trace; ` + untilDone + `; ` + c.hog + `'}
`))
			task.awaitTrace("up")
			task.Touch("done")
			wantReason(t, task.ends("STARTING RUNNING FAILED", "Memory limit exceeded"), mesos.SOURCE_AGENT, mesos.REASON_CONTAINER_LIMITATION_MEMORY)

			got := task.endStatus()
			t.Log(got.Cause)
			if got.State != "FAILED" || got.Reason != "memory" || !strings.Contains(got.Cause, "160 MiB") {
				t.Errorf("the status is %+v", got)
			}
			if name == "sudden" {
				return // On a busy machine the executor may not run during the climb.
			}
			steps := 0
			for _, sample := range task.processSamples() {
				if sample.GetMemRssBytes() > limit*0.4 {
					steps++
				}
			}
			if peak := got.Summary.GetMemPeakBytes(); steps < 4 || peak < limit*0.85 || peak > limit || !strings.Contains(got.Cause, "hog") {
				t.Errorf("the climb has %d samples, and the status is %+v", steps, got)
			}
		})
	}
}

// Mesos enforces the memory that Dewar advises, and disk/du the disk.
func TestAdviceHolds(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, duAgent(t))
	line := write("scratch", 100) + "; sleep 2; rm scratch; dd if=/dev/zero of=/dev/null bs=200M count=1"
	first := s.launch(s.command(line).reserve("mem", 1024).reserve("disk", 1024)).finishes()
	mem, disk := figure(t, first, "advice.mem_bytes")/megabyte, figure(t, first, "advice.disk_bytes")/megabyte
	if mem > 1.5*200 || disk > 1.5*100 {
		t.Errorf("the advice is %v MiB of memory and %v of disk", mem, disk)
	}
	s.launch(s.command(line).reserve("mem", mem).reserve("disk", disk)).finishes()
}
