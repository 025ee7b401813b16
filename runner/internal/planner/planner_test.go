package planner

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// world runs a plan with scripted results, one run at a time.
type world struct {
	rules     []Rules
	limits    Limits
	histories []History
	plan      *Plan
	now       time.Duration
}

func newWorld(rules []Rules, limits Limits) *world {
	w := &world{rules: rules, limits: limits, histories: make([]History, len(rules))}
	w.plan = w.replan()
	return w
}

func (w *world) replan() *Plan {
	return New(w.rules, w.limits, func(i int) History { return w.histories[i] })
}

func (w *world) start() (started []int) {
	for i, ok := w.plan.Next(w.now); ok; i, ok = w.plan.Next(w.now) {
		w.histories[i].Runs++
		w.histories[i].Running = true
		started = append(started, i)
	}
	return started
}

// end ends a run: 's' in success, 'f' in failure, 'k' by a signal, 'r' for a restart.
func (w *world) end(i int, result byte) {
	h := &w.histories[i]
	h.Running, h.Succeeded, h.Ended = false, result == 's', w.now
	if h.Restarted = result == 'r'; h.Restarted {
		h.Restarts++
	}
	if result == 'f' {
		h.Failures++
	}
	w.plan.Ended(i, *h)
}

func TestFateOfAProcess(t *testing.T) {
	for name, c := range map[string]struct {
		rules   Rules
		maxRuns int
		results string
		want    string
	}{
		"success":                            {Rules{MaxFailures: 1}, 0, "s", "finished"},
		"max_failures counts runs":           {Rules{MaxFailures: 3}, 0, "fff", "failed"},
		"a retry can succeed":                {Rules{MaxFailures: 3}, 0, "ffs", "finished"},
		"zero max_failures is no limit":      {Rules{}, 0, "ffffff", "again"},
		"a signal is no failure":             {Rules{MaxFailures: 1}, 0, "kkk", "again"},
		"a daemon goes on":                   {Rules{MaxFailures: 1, Daemon: true}, 0, "ss", "again"},
		"a daemon can fail":                  {Rules{MaxFailures: 2, Daemon: true}, 0, "fsf", "failed"},
		"a spent ephemeral has finished":     {Rules{MaxFailures: 1, Ephemeral: true}, 0, "f", "finished"},
		"the last run fails in any case":     {Rules{MaxFailures: 1}, 3, "kks", "failed"},
		"the last run fails an ephemeral":    {Rules{Ephemeral: true, Daemon: true}, 2, "ss", "failed"},
		"a restart is no run and no failure": {Rules{MaxFailures: 1, MinDuration: 9}, 2, "rrrs", "finished"},
		"a command can be restarted":         {Rules{MaxFailures: 1, Once: true}, 0, "r", "again"},
		"a command is not run again":         {Rules{MaxFailures: 1, Once: true}, 0, "k", "failed"},
		"a command may be the last run":      {Rules{MaxFailures: 1, Once: true}, 1, "s", "finished"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld([]Rules{c.rules, {After: []int{0}, Ephemeral: true}}, Limits{Runs: c.maxRuns})
			for i := range len(c.results) {
				if started := w.start(); !slices.Equal(started, []int{0}) {
					t.Fatalf("before run %d it started %v", i, started)
				}
				w.end(0, c.results[i])
			}
			got := fmt.Sprint(w.start(), w.plan.Failed())
			if want := map[string]string{"again": "[0] []", "finished": "[1] []", "failed": "[] [0]"}[c.want]; got != want {
				t.Errorf("started and failed: %s, want %s (%s)", got, want, c.want)
			}
		})
	}
}

func TestPauseCountsFromTheEndOfARun(t *testing.T) {
	w := newWorld([]Rules{{Daemon: true, MinDuration: 5}}, Limits{})
	w.start()
	w.now = 100
	w.end(0, 's')
	if due, ok := w.plan.Due(); !ok || due != 105 || w.plan.Deadlocked() {
		t.Fatalf("due at %d (%v), deadlocked %v", due, ok, w.plan.Deadlocked())
	}
	if w.now = 104; w.start() != nil {
		t.Error("started early")
	}
	if w.now = 105; w.start() == nil {
		t.Error("did not start on time")
	}
}

func TestARestartedProcessKeepsItsPlace(t *testing.T) {
	w := newWorld([]Rules{{}, {}}, Limits{Concurrency: 1})
	w.start()
	w.end(0, 'r')
	for _, plan := range []*Plan{w.plan, w.replan()} {
		if next, ok := plan.Next(0); !ok || next != 0 {
			t.Errorf("the next is %d (%v), want the restarted one", next, ok)
		}
	}
}

func TestDeadlockWaitsForWhatIsRunning(t *testing.T) {
	w := newWorld([]Rules{{MaxFailures: 1}, {After: []int{0}}, {}}, Limits{})
	w.start()
	if w.end(0, 'f'); w.plan.Deadlocked() {
		t.Error("deadlocked while a process runs")
	}
	if w.end(2, 's'); !w.plan.Deadlocked() || !slices.Equal(w.plan.Blocked(), []int{1}) {
		t.Errorf("deadlocked %v, blocked %v", w.plan.Deadlocked(), w.plan.Blocked())
	}
}

func (w *world) ready(i int) {
	w.histories[i].WasReady = true
	w.plan.Ready(i)
}

func TestReadinessLetsFollowersStartOnce(t *testing.T) {
	w := newWorld([]Rules{{Daemon: true, HasReadiness: true}, {}, {After: []int{0, 1}}}, Limits{})
	w.start()
	w.ready(0)
	w.end(0, 'k')
	w.start()
	if w.ready(0); w.start() != nil {
		t.Fatal("being ready twice stood in for another process")
	}
	w.end(0, 'k')
	w.end(1, 's')
	w.plan = w.replan()
	if started := w.start(); !slices.Equal(slices.Sorted(slices.Values(started)), []int{0, 2}) {
		t.Errorf("a successor started %v", started)
	}
}

func TestASidecarThatIsNeverReady(t *testing.T) {
	for _, needed := range []bool{false, true} {
		sidecar := Rules{MaxFailures: 1, Ephemeral: true, HasReadiness: true}
		rules := []Rules{sidecar, sidecar, {After: []int{1}, Ephemeral: !needed}, {}, {Ephemeral: true}}
		rules[1].After = []int{0}
		w := newWorld(rules, Limits{})
		w.start()
		if w.end(0, 'f'); w.start() != nil || w.plan.Deadlocked() || (w.plan.Failed() != nil) != needed {
			t.Errorf("needed %v: %s", needed, describe(w.plan))
		}
		// The last process, a server, runs on.
		if w.end(3, 's'); w.plan.Deadlocked() != needed || w.plan.Complete() == needed || describe(w.plan) != describe(w.replan()) {
			t.Errorf("needed %v, at the end: %s", needed, describe(w.plan))
		}
	}
}

func TestADaemonDoesNotStarveTheOthers(t *testing.T) {
	w := newWorld([]Rules{{Daemon: true}, {}}, Limits{Concurrency: 1})
	w.start()
	w.end(0, 's')
	if started := w.start(); !slices.Equal(started, []int{1}) {
		t.Errorf("started %v", started)
	}
}

// Order and limits hold for any graph, and a plan made afresh from the history,
// as a successor makes it, agrees with the one that lived through it.
func TestAnyPlan(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rules := make([]Rules, rapid.IntRange(1, 8).Draw(t, "processes"))
		for i := range rules {
			rules[i] = Rules{MaxFailures: rapid.IntRange(0, 2).Draw(t, "max_failures"), Daemon: rapid.IntRange(0, 5).Draw(t, "daemon") == 5}
			rules[i].HasReadiness = rapid.IntRange(0, 3).Draw(t, "ready") == 3
			if i > 0 {
				rules[i].After = rapid.SliceOfN(rapid.IntRange(0, i-1), 0, 3).Draw(t, "after")
			}
		}
		limits := Limits{Concurrency: rapid.IntRange(0, 3).Draw(t, "concurrency"), Runs: 4}
		w := newWorld(rules, limits)
		var running []int
		for !w.plan.Complete() && !w.plan.Deadlocked() {
			for _, i := range w.start() {
				running = append(running, i)
				for _, before := range rules[i].After {
					if h := w.histories[before]; !h.WasReady && (h.Running || !h.Succeeded || rules[before].Daemon) {
						t.Fatalf("%d started before %d had finished", i, before)
					}
				}
				if w.histories[i].Runs-w.histories[i].Restarts > limits.Runs {
					t.Fatalf("%d passed the run limit", i)
				}
			}
			if len(running) == 0 || (limits.Concurrency > 0 && len(running) > limits.Concurrency) {
				t.Fatalf("running %v with %+v", running, limits)
			}
			pick := rapid.IntRange(0, len(running)-1).Draw(t, "ends")
			result := rapid.SampledFrom([]byte("sssffkr")).Draw(t, "result")
			if rules[running[pick]].HasReadiness && (result == 's' || rapid.Bool().Draw(t, "was ready")) {
				w.ready(running[pick])
			}
			w.end(running[pick], result)
			running = slices.Delete(running, pick, pick+1)
			if old, fresh := describe(w.plan), describe(w.replan()); old != fresh {
				t.Fatalf("lived: %s\nfresh: %s", old, fresh)
			}
		}
	})
}

func describe(p *Plan) string {
	var queued []int
	for _, e := range p.queue.entries {
		queued = append(queued, e.process)
	}
	slices.Sort(queued)
	return fmt.Sprint(queued, p.running, p.Complete(), p.Deadlocked(), p.Blocked(), slices.Sorted(slices.Values(p.Failed())))
}
