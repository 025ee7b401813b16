package faults

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

var removals = map[string]string{
	"the directory": "rm -r .dewar",
	"everything":    "find . -mindepth 1 -delete",
	"only files":    "find .dewar -type f -delete",
	"a move":        "mkdir old && mv .dewar old",
	"a file there":  "rm -r .dewar && touch .dewar",
	"a link there":  "rm -r .dewar && mkdir elsewhere && ln -s elsewhere .dewar",
}

// ownFiles are those in the home of a task in the mesos layout, but for the task file.
func (r *rig) ownFiles() []string {
	records := checkpoint.RecordDir(r.TaskID)
	return []string{records + "/runner", records + "/usage", checkpoint.UsageLogFile, checkpoint.ExecutorLogFile}
}

// wantWholeRecords checks that the records tell of the task from its start to its end.
func (r *rig) wantWholeRecords(state checkpoint.TaskState) {
	r.t.Helper()
	r.Wait()
	r.verifyCheckpoint()
	if got := r.Files.State(); got.Header == nil || got.Current().State != state || len(got.Processes) != 1 {
		r.t.Errorf("the checkpoint holds %+v", got)
	}
	if samples := r.Files.Samples(); len(samples) < 2 || samples[len(samples)-1].Summary == nil {
		r.t.Errorf("the samples are %v", samples)
	}
	if log := r.Files.Log(); !strings.Contains(log, "TASK_STARTING") {
		r.t.Errorf("the log is %q", log)
	}
	r.wantFile("../elsewhere/checkpoints", false)
	if status := r.machine.Dewar("status", r.TaskID).Expect(0); !strings.Contains(status.Stdout, state.String()) {
		r.t.Errorf("status shows %s", status.Stdout)
	}
}

func TestRecordsComeBackWhileTheTaskRuns(t *testing.T) {
	t.Parallel()
	for name, removal := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const twice = "%[1]s; touch once; until [ -e again ]; do sleep 0.02; done; rm -rf old elsewhere; %[1]s; touch twice; exec sleep 600"
			r := start(t, single("set -e; "+fmt.Sprintf(twice, removal)), setup{flags: []string{"--layout=mesos"}})
			awaitFiles := func() {
				for _, name := range append(r.ownFiles(), checkpoint.ActiveDir+"/"+r.TaskID) {
					testenv.Until(t, name, func() bool { return r.Files.Has("../.dewar/" + name) })
				}
			}
			r.Files.Await("../once")
			awaitFiles()
			r.Files.Touch("../again")
			r.Files.Await("../twice")
			awaitFiles()
			r.machine.Dewar("kill", r.TaskID).Expect(0)
			r.ends(mesos.TASK_KILLED, "by dewar kill")
			r.wantWholeRecords(checkpoint.TaskKilled)
		})
	}
}

func TestRecordsComeBackAtTheEnd(t *testing.T) {
	t.Parallel()
	for name, removal := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, single(removal), setup{flags: []string{"--layout=mesos"}})
			r.End(mesos.TASK_FINISHED)
			r.wantWholeRecords(checkpoint.TaskSuccess)
		})
	}
}

// A successor gets the checkpoint from the executor, whatever has become of its name.
func TestTheRunnerDiesAtEveryPointOfARestore(t *testing.T) {
	t.Parallel()
	for point, died := 1, true; died; point++ {
		died = false
		t.Run(fmt.Sprint(point), func(t *testing.T) {
			const line = "echo ran >>trace; mv .dewar old; until [ -e .dewar/checkpoints/checkpoints/*/runner ]; do sleep 0.02; done"
			r := start(t, single(line), setup{agent: crashAt(fmt.Sprint(point)), flags: []string{"--layout=mesos"}})
			r.End(mesos.TASK_FINISHED)
			r.wantWholeRecords(checkpoint.TaskSuccess)
			if trace := r.Files.Read("../trace"); trace != "ran\n" {
				t.Errorf("the trace is %q", trace)
			}
			if died = r.deaths() > 0; !died && point < 10 {
				t.Errorf("there are only %d crash points", point-1)
			}
		})
	}
}

func disk(megabytes float64) []mesos.Resource {
	return []mesos.Resource{{Name: "disk", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: megabytes}}}
}

// allocated is du, without the paths in the sandbox that are the task's.
func (r *rig) allocated(except ...string) (bytes int64) {
	_ = filepath.WalkDir(r.Files.Path, func(path string, entry fs.DirEntry, err error) error {
		for _, name := range except {
			if path == filepath.Join(r.Files.Path, name) {
				return skip(entry)
			}
		}
		if err == nil {
			if info, err := entry.Info(); err == nil { // a file may go meanwhile
				bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil
	})
	return bytes
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return filepath.SkipDir
	}
	return nil
}

func TestTheCopiesOfAGroupShareOneBound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		executor []mesos.Resource
		bound    int64
	}{
		"a twentieth of the task's": {nil, 12 * 5 << 20 / 20},
		"the executor's own":        {disk(1), 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var members []mesos.TaskInfo
			for i := range 12 {
				member := harness.Member(fmt.Sprint("m", i), "yes 0123456789 | head -c 1M | tee /dev/stderr; echo; echo the end")
				member.Resources = append(member.Resources, disk(5)...)
				members = append(members, member)
			}
			r := startGroup(t, setup{change: func(plan *agent.Launch) { plan.Executor.Resources = c.executor }}, members...)
			r.wantMembers(map[string]string{"m0": "STARTING RUNNING FINISHED", "m11": "STARTING RUNNING FINISHED"})
			if added := r.allocated("stdout", "stderr"); added > c.bound {
				t.Errorf("Dewar adds %d bytes, above %d", added, c.bound)
			}
			if size := len(r.Files.Read("../stdout")); size != 12*(1<<20+len("\nthe end\n")) {
				t.Errorf("stdout has %d bytes", size)
			}
			if tail := r.machine.Dewar("tail", "-n1", "pod.m3").Expect(0); tail.Stdout != "the end\n" {
				t.Errorf("tail shows %q", tail.Stdout)
			}
		})
	}
}

// Samples, runs and lines of the log come here far faster than they would.
func TestALongTasksRecordsKeepWithinTheirRoom(t *testing.T) {
	t.Parallel()
	const bound = 6 << 20 / 20
	for layout, tasksOwn := range map[string][]string{"thermos": {"sandbox"}, "mesos": {"stdout"}} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			task := `
resources: {disk: 6MB}
processes: [{name: p, cmdline: "yes | head -c 2K", daemon: true, min_duration: 0}]`
			flags := []string{"--layout=" + layout, "--max-process-runs=0", "--task-process-collection-interval-secs=0.002", "--task-disk-collection-interval-secs=0"}
			// Each failure is an update, a line of the log and a record.
			check := &mesos.HealthCheck{
				Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: new("printf %0200d 0; exit 1")},
				DelaySeconds: new(0.0), IntervalSeconds: new(0.002), GracePeriodSeconds: new(0.0), ConsecutiveFailures: new(uint32(1 << 30)),
			}
			r := start(t, task, setup{flags: flags, change: func(plan *agent.Launch) {
				plan.Tasks[0].HealthCheck, plan.Executor.Resources = check, nil // Aurora gives its executor no disk
			}})
			r.Await(mesos.TASK_RUNNING)
			var most int64
			testenv.Until(t, "a long history", func() bool {
				most = max(most, r.allocated(tasksOwn...))
				p, samples := r.Files.State().Process("p"), r.Files.Samples()
				return p.Runs[0].Number > 200 && len(samples) > 0 && samples[0].IntervalSecs > 0.002 && len(r.States()) > 100
			})
			if most > bound {
				t.Errorf("Dewar added %d bytes, above %d", most, bound)
			}
			testenv.Must(t, r.Kill(r.TaskID, nil))
			r.End(mesos.TASK_KILLED)
			r.Wait()
			log := r.Files.Read("../" + filepath.Join(checkpoint.Layout(layout).Home(), checkpoint.ExecutorLogFile))
			if !strings.Contains(log, "TASK_KILLED") || strings.Contains(log, "TASK_STARTING") {
				t.Errorf("want only the newest lines in %s", log)
			}
			if stderr := r.Files.Read("../stderr"); strings.Contains(stderr, "Its newest lines are in executor.log") != (layout == "thermos") {
				t.Errorf("stderr is %s", stderr)
			}
		})
	}
}

func TestATaskIsNotLostWhileItHasNoRunner(t *testing.T) {
	t.Parallel()
	r := start(t, single(forklessGate), setup{flags: []string{"--task-process-collection-interval-secs=0", "--task-disk-collection-interval-secs=0"}})
	r.Files.Await("up")
	r.Await(mesos.TASK_RUNNING)
	r.setPidsMax("0")
	r.signalRunner(syscall.SIGKILL)
	r.awaitLog("waiting for room to start a runner", 1)
	// A recent write would count as a sign of life.
	testenv.Must(t, os.Chtimes(r.Files.Checkpoint(), time.Time{}, time.Now().Add(-time.Hour)))
	if status := r.machine.Dewar("status", r.TaskID).Expect(0); !strings.Contains(status.Stdout, "ACTIVE") {
		t.Errorf("status shows %s", status.Stdout)
	}
	r.setPidsMax("max")
	r.finishes()
}
