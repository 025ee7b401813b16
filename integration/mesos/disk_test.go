//go:build mesos && linux

package mesos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

const neverMeasureDisk = "--task-disk-collection-interval-secs=0"

// write is a command that fills a file.
func write(file string, megabytes int) string {
	return fmt.Sprintf("head -c %dM /dev/zero >%s", megabytes, file)
}

// diskSamples returns the samples of disk use so far.
func (k *task) diskSamples() []*usage.Sample {
	k.t.Helper()
	return slices.DeleteFunc(k.Samples(), func(sample *usage.Sample) bool { return sample.Collector != usage.CollectorDisk })
}

// wantDiskUse checks the last sample of a task that has ended.
func (k *task) wantDiskUse(megabytes uint64) *usage.Sample {
	k.t.Helper()
	samples := k.diskSamples()
	if len(samples) == 0 || samples[len(samples)-1].GetDiskUsedBytes()/megabyte != megabytes {
		k.t.Fatalf("the samples are %v, want %d MiB at last", samples, megabytes)
	}
	return samples[len(samples)-1]
}

func TestDiskIsEnforced(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a)
		task := s.launch(s.command(write("big", 6)+"; sleep 600").reserve("disk", 4))
		last := task.ends("STARTING RUNNING FAILED", "Disk limit exceeded.  Reserved 4194304 bytes")
		wantReason(t, last, mesos.SOURCE_EXECUTOR, mesos.REASON_CONTAINER_LIMITATION_DISK)
		if got := task.endStatus(); got.State != "FAILED" || got.Reason != "disk" {
			t.Errorf("the status is %+v", got)
		}
	})
}

func TestZeroIntervalEnforcesNoDisk(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedAgent(t))
	task := s.launch(s.command(write("big", 6), neverMeasureDisk).reserve("disk", 4))
	task.finishes()
	if samples := task.diskSamples(); len(samples) > 0 {
		t.Errorf("disk use was measured: %v", samples)
	}
}

func TestDuEndsATask(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, duAgent(t))
	task := s.launch(s.command("echo up >trace; "+untilDone+"; "+write("big", 20)+"; sleep 600", neverMeasureDisk).reserve("disk", 4))
	task.awaitTrace("up")
	task.Touch("done")
	last := task.ends("STARTING RUNNING FAILED", "exceeds quota")
	wantReason(t, last, mesos.SOURCE_AGENT, mesos.REASON_CONTAINER_LIMITATION_DISK)
	// There is no wait: a task that the scheduler knows to have ended is not active.
	if got := task.status(); got.Active || got.State != "FAILED" || got.Reason != "disk" || !strings.Contains(got.Cause, last.GetMessage()) {
		t.Errorf("the status is %+v", got)
	}
}

// The volume is a symlink on one agent, and a mount on the other.
func TestPersistentVolume(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a)
		task := s.launch(s.command(write("../data/kept", 10)+" && "+write("own", 2)).reserve("disk", 4).withVolume(s.id, false))
		task.finishes()
		if last := task.wantDiskUse(2); last.GetDiskLimitBytes() != 4*megabyte {
			t.Errorf("the volume counts as reserved: %v", last)
		}
		kept, err := os.Stat(filepath.Join(a.workDir(), "volumes/roles", role, s.id, "kept"))
		testenv.Must(t, err)
		if kept.Size() != 10*megabyte {
			t.Errorf("the volume's file has %d bytes", kept.Size())
		}
	})
}

// DEWAR_TEST_XFS says that TMPDIR is on XFS with project quotas, and that Mesos
// was built with the isolator.
func TestXFS(t *testing.T) {
	t.Parallel()
	if os.Getenv("DEWAR_TEST_XFS") == "" {
		t.Skip("needs disk/xfs: set DEWAR_TEST_XFS, and TMPDIR on XFS with project quotas")
	}
	a := ownAgent(t, isolation+",disk/xfs", "--enforce_container_disk_quota")
	for _, user := range []string{"root", "nobody"} {
		s := newScheduler(t, a, asUser(user))
		task := s.launch(s.command(write("own", 5)+" && "+write("../beside", 3), measureDiskOften))
		task.finishes()
		if last := task.wantDiskUse(5); last.DiskMethod != "quota" {
			t.Errorf("as %s the last sample is %v", user, last)
		}

		// The quota, which has the executor's disk too, stops the write. Dewar then
		// has no room for its records.
		task = s.launch(s.command(write("big", 100)+"; sleep 600").reserve("disk", 4))
		last := task.ends("STARTING RUNNING FAILED", "Disk limit exceeded.  Reserved 4194304 bytes")
		wantReason(t, last, mesos.SOURCE_EXECUTOR, mesos.REASON_CONTAINER_LIMITATION_DISK)
		if got := task.endStatus(); got.State != "FAILED" || got.Reason != "disk" {
			t.Errorf("as %s the status is %+v", user, got)
		}
	}
}
