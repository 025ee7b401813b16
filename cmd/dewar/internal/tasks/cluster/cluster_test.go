package cluster

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"golang.org/x/time/rate"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/internal/testutil/clustertest"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/thermos"
)

// open returns a viewer of a cluster. It has no timeout that a loaded machine could
// reach, each Refresh finishes its work, and everything is due at every Refresh.
func open(t *testing.T, cfg Config, changes ...func(*limits)) *Cluster {
	t.Helper()
	l := defaultLimits()
	for _, timeout := range []*time.Duration{&l.dial, &l.agent, &l.master, &l.census, &l.election, &l.read, &l.round, &l.lease, &l.firstWait, &l.wait, &l.reloadWait} {
		*timeout = testenv.Timeout
	}
	l.shortestPeriod, l.retry, l.reload, l.follow, l.statisticsPeriod, l.rest = 0, 0, 0, 0, 20*time.Millisecond, 0
	l.statisticsPerSec, l.listsPerSec, l.readsPerSec = rate.Inf, rate.Inf, rate.Inf
	for _, change := range changes {
		change(&l)
	}
	c, err := newCluster(t.Context(), cfg, l)
	testenv.Must(t, err)
	return c
}

func refreshed(t *testing.T, cfg Config, changes ...func(*limits)) *Cluster {
	t.Helper()
	c := open(t, cfg, changes...)
	testenv.Must(t, c.Refresh())
	return c
}

// oneAgent returns the address of a cluster, and its agent.
func oneAgent(t *testing.T) (string, *clustertest.Agent) {
	sim := clustertest.Start(t, clustertest.Config{})
	return sim.Address(0), sim.AddAgent(clustertest.AgentConfig{})
}

func lookup(t *testing.T, c *Cluster, id string) *tasks.Task {
	t.Helper()
	task, err := c.Lookup(id)
	testenv.Must(t, err)
	return task
}

// await refreshes until the task is as wanted.
func await(t *testing.T, c *Cluster, id, what string, wanted func(*tasks.Task) bool) (task *tasks.Task) {
	t.Helper()
	testenv.Until(t, id+" "+what, func() bool {
		_ = c.Refresh() // an agent may be at fault meanwhile
		task, _ = c.Lookup(id)
		return task != nil && wanted(task)
	})
	return task
}

func update(state mesos.TaskState, message string) mesos.TaskStatus {
	return mesos.TaskStatus{State: &state, Message: &message}
}

func finish(task *clustertest.Task, peakBytes uint64) {
	task.Sandbox.Exit("main", 0, time.Now())
	task.Sandbox.Sample(indextest.Summary(time.Now(), 1, peakBytes))
	task.Sandbox.End(checkpoint.TaskSuccess, "Task finished.")
	task.End(update(mesos.TASK_FINISHED, "Task finished."))
}

func inEachMode(t *testing.T, test func(*testing.T, Mode)) {
	for name, mode := range map[string]Mode{"once": Once, "watch": Watch, "live": Live} {
		t.Run(name, func(t *testing.T) { test(t, mode) })
	}
}

func TestEveryTaskHasItsAgentAndItsRecords(t *testing.T) {
	sim := clustertest.Start(t, clustertest.Config{})
	agents := map[string]*clustertest.Agent{}
	for i := range 3 {
		id := fmt.Sprint("web-", i)
		agents[id] = sim.AddAgent(clustertest.AgentConfig{})
		agents[id].LaunchDewar(id, 0.5, 64<<20).Sandbox.Append("stdout", "from "+id)
	}
	inEachMode(t, func(t *testing.T, mode Mode) {
		c := refreshed(t, Config{Master: sim.Address(0), Mode: mode})
		for id, a := range agents {
			task := lookup(t, c, id)
			if task.Agent.ID != a.ID || task.Agent.Name() != a.Name || task.Unrecorded || task.Err != nil || task.Process("main") == nil ||
				task.Usage.GetMemRssBytes() != 64<<20 || task.Usage.GetSource() != "cgroup2" || task.Header.MemBytes != 1<<30 {
				t.Errorf("%s is %+v", id, task)
			}
			file, err := task.Files().Open("stdout")
			testenv.Must(t, err)
			text := make([]byte, len("from "+id))
			if _, err := file.ReadAt(text, 0); err != nil || string(text) != "from "+id {
				t.Errorf("%s printed %q (%v)", id, text, err)
			}
			if history, err := task.History(); err != nil || len(history.Processes) != 1 {
				t.Errorf("the history of %s is %+v (%v)", id, history, err)
			}
		}
	})
}

func TestTasksOfOtherExecutorsHaveTheAgentsStatistics(t *testing.T) {
	address, a := oneAgent(t)
	labels := map[string]string{"team": "ads"}
	launched := time.Now().Add(-time.Hour)
	a.Launch(clustertest.Task{ID: "command", Launched: launched, Name: "cache", Labels: labels, Cores: 1.5, RSSBytes: 300 << 20})
	a.Launch(clustertest.Task{ID: "custom", Launched: launched, Name: "cache", Labels: labels, Cores: 1.5, RSSBytes: 300 << 20, Executor: "spark", Sandbox: &indextest.Sandbox{Dir: t.TempDir()}})
	a.Launch(clustertest.Task{ID: "failed"}).End(update(mesos.TASK_FAILED, "Command exited with status 3"))
	inEachMode(t, func(t *testing.T, mode Mode) {
		c := refreshed(t, Config{Master: address, Mode: mode})
		for _, id := range []string{"command", "custom"} {
			task := lookup(t, c, id)
			if u := task.Usage; task.Executor != tasks.OtherExecutor || task.Err != nil || task.Job() != "cache" || task.Header.Labels["team"] != "ads" || task.Header.CPUs != 2 ||
				u.GetMemRssBytes() != 300<<20 || u.GetDiskUsedBytes() != 7<<20 || math.Abs(u.GetCpusRate()-1.5) > 0.01 {
				t.Errorf("%s is %+v", id, task)
			}
		}
		if task := lookup(t, c, "failed"); task.Reason != checkpoint.ReasonExit || *task.ExitCode != 3 || task.Summary != nil || task.Usage != nil {
			t.Errorf("the failed task is %+v", task)
		}
	})
}

func TestACommandMayHaveDewarInPlaceOfMesossExecutor(t *testing.T) {
	address, a := oneAgent(t)
	for _, id := range []string{"running", "out-of-memory"} {
		sandbox := indextest.New(t, t.TempDir(), indextest.Spec{ID: id})
		sandbox.Start("main", time.Now())
		sandbox.Sample(indextest.Process(time.Now(), 1, 5<<20))
		if task := a.Launch(clustertest.Task{ID: id, Sandbox: sandbox, RSSBytes: 200 << 20}); id != "running" {
			task.End(mesos.TaskStatus{State: mesos.TASK_FAILED.Enum(), Source: mesos.SOURCE_AGENT.Enum(), Reason: mesos.REASON_CONTAINER_LIMITATION_MEMORY.Enum()})
		}
	}
	c := refreshed(t, Config{Master: address})
	for _, id := range []string{"running", "out-of-memory"} {
		if task := lookup(t, c, id); task.Executor != tasks.Dewar || task.Unrecorded || task.Usage.GetMemRssBytes() != 5<<20 {
			t.Errorf("%s is %+v", id, task)
		}
	}
}

func TestACommandWhoseSandboxIsGoneIsNotTakenForDewars(t *testing.T) {
	address, a := oneAgent(t)
	gone := &indextest.Sandbox{Dir: t.TempDir() + "/gone"}
	a.Launch(clustertest.Task{ID: "old", Sandbox: gone}).End(mesos.TaskStatus{State: mesos.TASK_FAILED.Enum(), Source: mesos.SOURCE_AGENT.Enum()})
	if task := lookup(t, refreshed(t, Config{Master: address}), "old"); task.Executor != tasks.OtherExecutor {
		t.Errorf("%+v", task)
	}
}

func TestThermosTasksHaveTheirRecordsAndTheAgentsStatistics(t *testing.T) {
	address, a := oneAgent(t)
	sandbox := indextest.New(t, t.TempDir(), indextest.Spec{ID: "old", Header: func(h *thermos.RunnerHeader) { h.FormatVersion = nil }})
	sandbox.Start("main", time.Now())
	a.Launch(clustertest.Task{ID: "old", Name: "www/prod/old", Executor: "thermos-old", Sandbox: sandbox, RSSBytes: 9 << 20})
	task := lookup(t, refreshed(t, Config{Master: address}), "old")
	if task.Executor != tasks.Thermos || task.Process("main") == nil || task.Job() != "www/prod/old" || task.Usage.GetMemRssBytes() != 9<<20 {
		t.Errorf("%+v", task)
	}
}

func TestTasksOfOneExecutorShareARow(t *testing.T) {
	address, a := oneAgent(t)
	theirs := clustertest.Task{Executor: "spark", Container: "theirs", RSSBytes: 1 << 30, Sandbox: &indextest.Sandbox{Dir: t.TempDir()}}
	ours := clustertest.Task{Executor: "pod", Container: "ours", Sandbox: indextest.Group(t, t.TempDir(), "pod")}
	var members []*clustertest.Task
	for _, name := range []string{"main", "side"} {
		theirs.ID, ours.ID = "spark."+name, "pod."+name
		a.Launch(theirs)
		members = append(members, a.Launch(ours))
	}
	c := refreshed(t, Config{Master: address, Mode: Watch})
	spark, pod := lookup(t, c, "spark.side"), lookup(t, c, "pod.side")
	if len(c.Tasks()) != 2 || spark.ID != "spark" || spark.Header.CPUs != 4 || spark.Usage.GetMemRssBytes() != 1<<30 || pod.ID != "pod" || pod.Unrecorded || len(pod.Members) != 2 {
		t.Fatalf("of %d rows, two are %+v and %+v", len(c.Tasks()), spark, pod)
	}
	for _, member := range members {
		member.End(indextest.AgentUpdate(mesos.REASON_CONTAINER_LIMITATION_MEMORY, "Memory limit exceeded"))
	}
	found, err := open(t, Config{Master: address}).Find("pod")
	if err != nil || found.ID != "pod" || found.Reason != checkpoint.ReasonMemory || found.Member("pod.side").State != checkpoint.TaskFailed {
		t.Errorf("the group that ended is %+v (%v)", found, err)
	}
}

func TestHowTasksEnded(t *testing.T) {
	address, a := oneAgent(t)
	watcher := open(t, Config{Master: address, Mode: Watch})
	listed := map[string]*clustertest.Task{}
	for _, id := range []string{"finished", "forgotten", "destroyed", "collected"} {
		listed[id] = a.LaunchDewar(id, 1, 80<<20)
	}
	orphan := indextest.New(t, t.TempDir(), indextest.Spec{ID: "orphan"})
	listed["orphan"] = a.Launch(clustertest.Task{ID: "orphan", Executor: "orphan", Framework: "leaving", Sandbox: orphan})
	stock, shutDown := indextest.New(t, t.TempDir(), indextest.Spec{ID: "unused"}), time.Now().Add(30*time.Second).Truncate(time.Second)
	stock.Append("stderr", "Shutting down")
	testenv.Must(t, os.Chtimes(stock.Path("stderr"), shutDown, shutDown))
	listed["stock"] = a.Launch(clustertest.Task{ID: "stock", Framework: "leaving", Sandbox: stock})
	testenv.Must(t, watcher.Refresh())

	finish(listed["finished"], 90<<20)
	finish(listed["forgotten"], 90<<20)
	listed["forgotten"].Forget()
	listed["destroyed"].End(indextest.AgentUpdate(mesos.REASON_CONTAINER_LIMITATION_MEMORY, "Memory limit exceeded"))
	testenv.Must(t, os.RemoveAll(listed["collected"].Sandbox.Dir))
	last := update(mesos.TASK_FAILED, "Task failed.")
	last.Labels = &mesos.Labels{Labels: []mesos.Label{
		{Key: "dewar.reason", Value: new("disk")}, {Key: "dewar.usage.wall_time_secs", Value: new("9")}, {Key: "dewar.usage.mem_peak_bytes", Value: new("1000")},
	}}
	listed["collected"].End(last)
	orphan.End(checkpoint.TaskKilled, "The agent shut the executor down.")
	listed["orphan"].TearDown()
	listed["stock"].TearDown()

	once := refreshed(t, Config{Master: address})
	if ended := lookup(t, once, "stock").Ended; ended.Before(shutDown) {
		t.Errorf("a task without a terminal update ended at %v, before its last write at %v", ended, shutDown)
	}
	for id, want := range map[string]string{
		"finished": "SUCCESS finished 94371840", "forgotten": "SUCCESS finished 94371840", "destroyed": "FAILED memory 83886080",
		"collected": "FAILED disk 1000", "orphan": "KILLED killed 0", "stock": "KILLED killed 0",
	} {
		for _, task := range []*tasks.Task{lookup(t, once, id), await(t, watcher, id, "to end", func(task *tasks.Task) bool { return !task.Active() && task.Executor != tasks.UnknownExecutor })} {
			if got := fmt.Sprint(task.State, " ", task.Reason, " ", task.Summary.GetMemPeakBytes()); got != want || task.Err != nil || task.Executor == tasks.OtherExecutor != (id == "stock") {
				t.Errorf("%s is %s, want %s: %+v", id, got, want, task)
			}
		}
	}
}

func TestRunsOfOneIDKeepTheirOwnSandboxes(t *testing.T) {
	address, a := oneAgent(t)
	finish(a.LaunchDewar("again", 1, 1<<20), 11<<20)
	a.LaunchDewar("again", 1, 22<<20)
	for fault, oldIsRead := range map[clustertest.Fault]bool{clustertest.NoFault: true, clustertest.NoFlags: false} {
		a.SetFault(fault)
		c := refreshed(t, Config{Master: address})
		if len(c.Tasks()) != 2 {
			t.Fatalf("%d rows", len(c.Tasks()))
		}
		newer, older := c.Tasks()[0], c.Tasks()[1]
		if older.Active() { // the made-up records were launched a minute before Mesos says
			newer, older = older, newer
		}
		if newer.Usage.GetMemRssBytes() != 22<<20 || older.State != checkpoint.TaskSuccess || !older.Unrecorded != oldIsRead || oldIsRead != (older.Summary.GetMemPeakBytes() == 11<<20) {
			t.Errorf("with the fault %d, the runs are %+v and %+v", fault, newer, older)
		}
	}
}

func TestFindReadsOneTaskAndFollowsIt(t *testing.T) {
	sim := clustertest.Start(t, clustertest.Config{})
	a, other := sim.AddAgent(clustertest.AgentConfig{}), sim.AddAgent(clustertest.AgentConfig{})
	wanted := a.LaunchDewar("wanted", 1, 1<<20)
	other.LaunchDewar("other", 1, 1<<20)
	task, err := open(t, Config{Master: sim.Address(0)}).Find("wanted")
	if traffic := other.TakeTraffic(); err != nil || task.Unrecorded || traffic.Requests > 0 {
		t.Fatalf("found %+v (%v), and asked the other agent %+v", task, err, traffic)
	}
	wanted.End(indextest.AgentUpdate(mesos.REASON_CONTAINER_LIMITATION_DISK, "Disk usage exceeds quota"))
	testenv.Until(t, "the end", func() bool { return task.Reload().Reason == checkpoint.ReasonDisk })

	wanted.Forget()
	if task, err := open(t, Config{Master: sim.Address(0)}).Find("want"); err != nil || task.Reason != checkpoint.ReasonDisk || other.TakeTraffic().Bytes > 0 {
		t.Errorf("by a prefix, on its agent alone: %+v (%v)", task, err)
	}
	a.SetFault(clustertest.Down)
	if _, err := open(t, Config{Master: sim.Address(0)}).Find("wanted"); !errors.Is(err, tasks.ErrNotFound) || !strings.Contains(err.Error(), a.Name+" does not answer") {
		t.Errorf("with its agent down: %v", err)
	}
}

func TestNamesStayInTheSandbox(t *testing.T) {
	address, a := oneAgent(t)
	a.LaunchDewar("one", 1, 1<<20)
	a.LaunchDewar("two", 1, 1<<20).Sandbox.Append("stdout", "private")
	c := refreshed(t, Config{Master: address})
	name, err := filepath.Rel(lookup(t, c, "one").Sandbox, lookup(t, c, "two").Sandbox+"/stdout")
	testenv.Must(t, err)
	if _, err := lookup(t, c, "one").Files().Open(name); err == nil {
		t.Errorf("%s was opened", name)
	}
}
