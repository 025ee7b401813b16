package executor

import (
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

func TestInPlaceKeepsMesossTimes(t *testing.T) {
	const s = time.Second
	started := step{0, reach(runner.Started)}
	timeOut := func(l *timeline) { l.e.post(func() { l.e.timeOut("id") }) }
	outOfMemory := func(l *timeline) {
		ending := runner.Event{Stage: runner.Ending, Outcome: runner.Outcome{State: checkpoint.TaskFailed, Reason: checkpoint.ReasonMemory}}
		l.e.post(func() { l.e.handleRunnerEvent(ending) })
	}
	for name, c := range map[string]struct {
		steps []step
		want  string
		http  string
	}{
		"a KILL's policy counts only over HTTP": {[]step{started, {1, kill("id", policy(9*s))}}, "0s TASK_RUNNING, 1s grace 3s, 19s TASK_KILLED", "0"},
		"a second KILL counts from the first": {
			[]step{started, {0, kill("id", policy(20*s))}, {3, kill("id", policy(5*s))}}, "0s TASK_RUNNING, 0s grace 20s, 3s grace 2s, 20s TASK_KILLED", "1",
		},
		"SHUTDOWN":                        {[]step{started, {0, shutDown}}, "0s TASK_RUNNING, 0s grace 8.9s, 23.9s TASK_KILLED", "1"},
		"a KILL lifts the time limit":     {[]step{started, {0, kill("id", policy(9*s))}, {1, timeOut}}, "0s TASK_RUNNING, 0s grace 9s, 24s TASK_KILLED", "1"},
		"a KILL waits for TASK_RUNNING":   {[]step{{0, kill("id", nil)}, {2, reach(runner.Started)}}, "2s TASK_RUNNING, 2s grace 3s, 20s TASK_KILLED", "1"},
		"but not for a launch that hangs": {[]step{{0, kill("id", nil)}}, "15s grace 3s, 33s TASK_KILLED", "1"},
		"the agent reports a lack of memory first": {
			[]step{started, {1, outOfMemory}, {1, reach(runner.Ended)}}, "0s TASK_RUNNING, 6s TASK_FAILED", "1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := play(t, func(e *executor, l *timeline) {
				j := &job{id: "id", info: &mesos.TaskInfo{}, task: task.New("task"), command: &mesos.CommandInfo{}}
				e.inPlace, e.phase, e.task = &inPlace{env: environment{"MESOS_HTTP_COMMAND_EXECUTOR": c.http}}, running, newTaskState(j)
				e.task.runner, e.task.monitor = l, monitor.Start(monitor.Config{})
				e.task.env = &taskEnv{home: &home{close: func() {}}}
				e.postponeStops()
			}, c.steps)
			lines := slices.DeleteFunc(strings.Split(got, ", "), func(line string) bool { return strings.Contains(line, " exit ") })
			if got = strings.Join(lines, ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
