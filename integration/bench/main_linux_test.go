package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

func TestMain(m *testing.M) { harness.Main(m) }

// rig is an agent that notes when each executor subscribes, which is when it
// sends the LAUNCH.
type rig struct {
	b          *testing.B
	machine    *harness.Machine
	agent      *agent.Agent
	subscribed chan time.Time
}

func newRig(b *testing.B) *rig {
	b.Helper()
	m := harness.New(b)
	r := &rig{b: b, machine: m, agent: m.Agent(agent.Config{}), subscribed: make(chan time.Time, 1000)}
	r.agent.SetFaults(agent.Faults{Call: func(call *api.Call) agent.Fault {
		if call.Type == api.Call_SUBSCRIBE {
			r.subscribed <- time.Now()
		}
		return agent.Fault{}
	}})
	b.ReportMetric(0, "ns/op") // the benchmarks time themselves
	return r
}

// copies returns a task of n processes with one command.
func copies(n int, cmdline string) *task.Task {
	t := task.New("bench")
	for i := range n {
		t.Processes = append(t.Processes, task.NewProcess(fmt.Sprint("p", i), cmdline))
	}
	return t
}

// inOrder makes a task's processes a chain.
func inOrder(t *task.Task) *task.Task {
	var order []string
	for _, p := range t.Processes {
		order = append(order, p.Name)
	}
	t.Constraints = []task.Constraint{{Order: order}}
	return t
}

// plan gives the task a reservation, so that the disk collector polls.
func (r *rig) plan(t *task.Task, flags ...string) agent.Launch {
	t.Resources = cmp.Or(t.Resources, task.Resources{CPU: 1, RAMBytes: 8 << 30, DiskBytes: 4 << 30})
	text, err := json.Marshal(t)
	testenv.Must(r.b, err)
	return r.machine.PlanTask(string(text), flags...)
}

// timing is the moments in a task's life.
type timing struct{ started, launched, running, ended time.Time }

// run runs a task to its successful end.
func (r *rig) run(t *task.Task, flags ...string) (at timing) {
	r.b.Helper()
	plan := r.plan(t, flags...)
	plan.Prepare = func(string) error {
		at.started = time.Now()
		return nil
	}
	e := r.machine.Launch(r.agent, plan)
	for status := range e.Updates() {
		if at.ended = time.Now(); status.GetState() == mesos.TASK_RUNNING {
			at.running = at.ended
		}
	}
	at.launched = <-r.subscribed
	e.End(mesos.TASK_FINISHED)
	return at
}

// command returns how long a baseline takes.
func (r *rig) command(argv ...string) time.Duration {
	r.b.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.machine.Dir, r.machine.Env
	began := time.Now()
	testenv.Must(r.b, cmd.Run())
	return time.Since(began)
}

// compare takes turns between the work and its baseline, and reports the medians.
func compare(b *testing.B, turns int, work, baseline func() time.Duration) {
	var ours, theirs []time.Duration
	for range turns {
		ours, theirs = append(ours, work()), append(theirs, baseline())
	}
	b.ReportMetric(milliseconds(median(ours)), "ms")
	b.ReportMetric(milliseconds(median(theirs)), "baseline-ms")
	b.ReportMetric(float64(median(ours))/float64(median(theirs)), "x-baseline")
}

func median(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// footprint is what an executor and its runner hold, and have used so far.
type footprint struct {
	anonMB                    float64
	cpu                       time.Duration
	wakeUps, threads, inotify int
}

func measure(b *testing.B, executors ...*harness.Executor) (f footprint) {
	b.Helper()
	for _, e := range executors {
		pids := []string{strconv.Itoa(e.PID)}
		lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
		for _, list := range lists {
			pids = append(pids, strings.Fields(testenv.Read(b, list))...)
		}
		if len(pids) != 2 {
			b.Fatalf("want an executor and its runner, not %v", pids)
		}
		for _, pid := range pids {
			f.add(b, "/proc/"+pid)
		}
	}
	return f
}

func (f *footprint) add(b *testing.B, proc string) {
	_, anon, _ := strings.Cut(testenv.Read(b, proc+"/smaps_rollup"), "Anonymous:")
	var kB int
	_, err := fmt.Sscan(anon, &kB)
	testenv.Must(b, err)
	f.anonMB += float64(kB) * 1024 / 1e6
	threads, _ := filepath.Glob(proc + "/task/*/schedstat")
	for _, thread := range threads {
		var running, waiting, turns int
		_, err := fmt.Sscan(testenv.Read(b, thread), &running, &waiting, &turns)
		testenv.Must(b, err)
		f.cpu, f.wakeUps, f.threads = f.cpu+time.Duration(running), f.wakeUps+turns, f.threads+1
	}
	fds, _ := filepath.Glob(proc + "/fd/*")
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); target == "anon_inode:inotify" {
			f.inotify++
		}
	}
}
