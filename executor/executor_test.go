package executor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/link"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

// These tests run the loop on synctest's clock, so they check to the nanosecond
// waits that are too long for an integration test.

// timeline stands in for the agent and the runner, and notes what the loop does
// to them and when. As a runner it never ends by itself.
type timeline struct {
	e      *executor
	events chan *api.Event
	start  time.Time
	acked  chan struct{}
	away   atomic.Bool

	mu    sync.Mutex
	lines []string
}

func (l *timeline) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, time.Since(l.start).String()+" "+fmt.Sprintf(format, args...))
}

func (l *timeline) Events() <-chan *api.Event                  { return l.events }
func (l *timeline) Lost() <-chan error                         { return nil }
func (l *timeline) Subscribed() bool                           { return !l.away.Load() }
func (l *timeline) Message([]byte)                             {}
func (l *timeline) Flush(context.Context) error                { <-l.acked; return nil }
func (l *timeline) Update(s mesos.TaskStatus)                  { l.note("%v", s.GetState()) }
func (l *timeline) Stop(_ runner.Outcome, grace time.Duration) { l.note("grace %v", grace) }
func (l *timeline) StopMember(member int, _ runner.Outcome, grace time.Duration) {
	l.note("member %d grace %v", member, grace)
}
func (l *timeline) Restart(context.Context, string) error { return nil }
func (l *timeline) RecordHealth(checkpoint.Health)        {}
func (l *timeline) Finish(runner.Outcome)                 {}

// slowHook takes that long to stop.
type slowHook time.Duration

func (slowHook) start(context.Context, *sync.WaitGroup) {}
func (h slowHook) stop(ctx context.Context) {
	select {
	case <-time.After(time.Duration(h)):
	case <-ctx.Done():
	}
}

// step is something that happens at a number of seconds after the start.
type step struct {
	at float64
	do func(*timeline)
}

func policy(grace time.Duration) *mesos.KillPolicy {
	return &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: int64(grace)}}
}

func kill(id string, policy *mesos.KillPolicy) func(*timeline) {
	return func(l *timeline) {
		l.events <- &api.Event{Type: api.Event_KILL, Kill: &api.Event_Kill{TaskID: mesos.TaskID{Value: id}, KillPolicy: policy}}
	}
}

func reach(stage runner.Stage) func(*timeline) {
	event := runner.Event{Stage: stage, Outcome: runner.Outcome{State: checkpoint.TaskSuccess}}
	return func(l *timeline) { l.e.post(func() { l.e.handleRunnerEvent(event) }) }
}

func subscribe(l *timeline) {
	l.events <- &api.Event{Type: api.Event_SUBSCRIBED, Subscribed: &api.Event_Subscribed{}}
}
func shutDown(l *timeline) { l.events <- &api.Event{Type: api.Event_SHUTDOWN} }
func overrun(l *timeline)  { l.e.post(func() { l.e.handleOverrun(monitor.Overrun{}) }) }
func ack(l *timeline)      { close(l.acked) }
func goAway(l *timeline)   { l.away.Store(true) }
func comeBack(l *timeline) { l.away.Store(false); subscribe(l) }

// play runs the loop through the steps, and returns the timeline of the first hour.
func play(t *testing.T, setUp func(*executor, *timeline), steps []step) (lines string) {
	synctest.Test(t, func(*testing.T) {
		l := &timeline{events: make(chan *api.Event), start: time.Now(), acked: make(chan struct{})}
		cfg := DefaultConfig()
		cfg.Log = zap.NewNop()
		l.e = newExecutor(cfg, link.Config{ShutdownGrace: 10 * time.Second}, l)
		setUp(l.e, l)
		done := make(chan struct{})
		go func() {
			defer close(done)
			l.note("exit %v", l.e.run(context.Background()))
		}()
		for _, s := range steps {
			time.Sleep(time.Until(l.start.Add(seconds(s.at))))
			synctest.Wait()
			s.do(l)
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		l.mu.Lock()
		lines = strings.Join(l.lines, ", ")
		l.mu.Unlock()

		l.e.post(func() { l.e.exit() })
		select {
		case <-l.acked:
		default:
			ack(l)
		}
		<-done
	})
	return lines
}

func TestStopDeadlines(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		command bool
		policy  *mesos.KillPolicy // the TaskInfo's
		hook    time.Duration
		steps   []step
		want    string
	}{
		"KILL":                       {steps: []step{{0, kill("id", nil)}}, want: "0s grace 1m0s, 1m15s TASK_KILLED"},
		"KILL of a command":          {command: true, steps: []step{{0, kill("id", nil)}}, want: "0s grace 3s, 18s TASK_KILLED"},
		"KILL of another task":       {steps: []step{{0, kill("other", nil)}}},
		"the task's policy":          {policy: policy(7 * s), steps: []step{{0, kill("id", nil)}}, want: "0s grace 7s, 22s TASK_KILLED"},
		"the KILL's policy wins":     {policy: policy(7 * s), steps: []step{{0, kill("id", policy(200*s))}}, want: "0s grace 3m20s, 3m35s TASK_KILLED"},
		"a negative policy":          {steps: []step{{0, kill("id", policy(-s))}}, want: "0s grace 0s, 15s TASK_KILLED"},
		"the longest policy":         {steps: []step{{0, kill("id", policy(math.MaxInt64))}}, want: "0s grace " + time.Duration(math.MaxInt64).String()},
		"a second KILL shortens":     {steps: []step{{0, kill("id", nil)}, {5, kill("id", policy(s))}}, want: "0s grace 1m0s, 5s grace 1s, 21s TASK_KILLED"},
		"a second KILL adds nothing": {steps: []step{{0, kill("id", policy(9*s))}, {5, kill("id", nil)}}, want: "0s grace 9s, 5s grace 9s, 24s TASK_KILLED"},
		"hooks come first":           {hook: 10 * s, steps: []step{{0, kill("id", nil)}}, want: "10s grace 1m0s, 1m25s TASK_KILLED"},
		"hooks use the stop timeout": {hook: 100 * s, steps: []step{{0, kill("id", nil)}}, want: "1m40s grace 20s, 2m15s TASK_KILLED"},
		"hooks leave a policy whole": {hook: time.Hour, steps: []step{{0, kill("id", policy(7*s))}}, want: "2m0s grace 7s, 2m22s TASK_KILLED"},
		"the task ends during hooks": {hook: 10 * s, steps: []step{{0, kill("id", nil)}, {2, reach(runner.Ending)}, {3, reach(runner.Ended)}}, want: "2s grace 1m0s, 3s TASK_KILLED"},
		"SHUTDOWN keeps a margin":    {steps: []step{{0, shutDown}}, want: "0s grace 8.5s, 23.5s TASK_KILLED"},
		"SHUTDOWN gives hooks half":  {hook: 10 * s, steps: []step{{0, shutDown}}, want: "4.25s grace 4.25s, 23.5s TASK_KILLED"},
		"SHUTDOWN during hooks":      {hook: 50 * s, steps: []step{{0, kill("id", nil)}, {1, shutDown}}, want: "5.25s grace 4.25s, 24.5s TASK_KILLED"},
		"the disk":                   {steps: []step{{0, overrun}}, want: "0s grace 30s, 45s TASK_FAILED"},
		"the first cause wins":       {steps: []step{{0, overrun}, {1, kill("id", policy(s))}}, want: "0s grace 30s, 1s grace 1s, 17s TASK_FAILED"},
		"an overrun while stopping":  {steps: []step{{0, kill("id", nil)}, {1, overrun}}, want: "0s grace 1m0s, 1m15s TASK_KILLED"},
		"KILL of a task that ends":   {hook: 10 * s, steps: []step{{0, reach(runner.Ending)}, {1, kill("id", nil)}, {2, reach(runner.Ended)}}, want: "1s grace 1m0s, 2s TASK_FINISHED"},
		"no RUNNING after a KILL":    {steps: []step{{0, kill("id", nil)}, {1, reach(runner.Started)}}, want: "0s grace 1m0s, 1m15s TASK_KILLED"},
		"one terminal update":        {steps: []step{{0, kill("id", policy(0))}, {20, reach(runner.Ended)}, {21, kill("id", nil)}}, want: "0s grace 0s, 15s TASK_KILLED"},
	} {
		t.Run(name, func(t *testing.T) {
			got := play(t, func(e *executor, l *timeline) {
				j := &job{id: "id", info: &mesos.TaskInfo{KillPolicy: c.policy}, task: task.New("task")}
				if c.command {
					j.command = &mesos.CommandInfo{}
				}
				e.phase, e.task = running, newTaskState(j)
				e.task.runner, e.task.hooks = l, []hook{slowHook(c.hook)}
				e.task.monitor = monitor.Start(monitor.Config{})
				e.task.env = &taskEnv{home: &home{close: func() {}}}
			}, c.steps)
			lines := slices.DeleteFunc(strings.Split(got, ", "), func(line string) bool { return strings.Contains(line, " exit ") })
			if got = strings.Join(lines, ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestWaitsForTheAgent(t *testing.T) {
	const noAck = "exit the agent did not acknowledge the last update"
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"never subscribed":          {nil, ""},
		"no task comes":             {[]step{{0, subscribe}, {0, ack}}, "1m0s exit <nil>"},
		"subscribed again":          {[]step{{0, subscribe}, {0, ack}, {50, subscribe}}, "1m50s exit <nil>"},
		"away before the task":      {[]step{{0, subscribe}, {0, ack}, {1, goAway}, {200, comeBack}}, "4m20s exit <nil>"},
		"a KILL and no LAUNCH":      {[]step{{0, subscribe}, {1, kill("id", nil)}, {2, subscribe}, {9, ack}}, "6s TASK_KILLED, 9s exit <nil>"},
		"no acknowledgement":        {[]step{{0, kill("id", nil)}}, "5s TASK_KILLED, 1m5s " + noAck},
		"away after the update":     {[]step{{0, kill("id", nil)}, {6, goAway}, {200, comeBack}}, "5s TASK_KILLED, 4m20s " + noAck},
		"SHUTDOWN while it is away": {[]step{{0, kill("id", nil)}, {6, goAway}, {7, shutDown}}, "5s TASK_KILLED, 16s " + noAck},
	} {
		t.Run(name, func(t *testing.T) {
			if got := play(t, func(*executor, *timeline) {}, c.steps); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
