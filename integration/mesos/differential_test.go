//go:build mesos && linux

package mesos

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func withTimeLimit(d time.Duration) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) { info.MaxCompletionTime = duration(d) }
}

// Intervals between checks, in seconds.
const often, once = 0.1, 3600.0

func commandCheck(command *mesos.CommandInfo) mesos.CheckInfo {
	return mesos.CheckInfo{Type: mesos.CheckInfo_COMMAND, Command: &mesos.CheckInfo_Command{Command: *command}}
}

func withCheck(check mesos.CheckInfo, interval float64) func(*mesos.TaskInfo) {
	check.DelaySeconds, check.IntervalSeconds, check.TimeoutSeconds = new(0.0), &interval, new(600.0)
	return func(info *mesos.TaskInfo) { info.Check = &check }
}

// comparisons hold for Dewar as a custom executor, and in place of Mesos's executor.
var comparisons = map[string]comparison{
	"directory": {line: `[ . -ef "$MESOS_SANDBOX" ] && stat -c '%U %a %n' . app.sh stdout >trace && umask >>trace && ./app.sh $PORT0`,
		script: "#!/bin/sh\necho \">$1\"", user: "nobody", states: finished, shows: `^nobody \d+ \.\n(?s:.*)>31000`},
	"user":  {line: `id >trace`, user: "nobody", states: finished, shows: `^uid=\d+\(nobody\)`},
	"shell": {line: `echo "$0" $(readlink /proc/$$/exe) '{{name}}' >trace; cat >>trace`, states: finished, shows: `^sh /\S+ {{name}}\n$`},
	"arguments": {argv: []string{"sh", "-c", `printf '>%s<\n' "$0" "$@"`, "zero", "two words", "", "$PORT0; *"},
		states: finished, shows: `^>zero<\n>two words<\n><\n>\$PORT0; \*<\n$`},
	"bare script": {argv: []string{"./app.sh", "one"}, script: `echo ">$0 $1"`, states: finished, shows: `/app.sh one\n$`},
	"output": {line: `seq -f '>%.0f' 100000; echo '>error' >&2; printf '>\377 no newline'`,
		states: finished, shows: `>100000\n>. no newline>error\n$`},
	"process": {line: `{ grep -E 'SigBlk|Cap' /proc/self/status; ls /proc/self/fd; ulimit -n; nice; } >trace
		[ "$(cut -d' ' -f6 /proc/$$/stat)" = $$ ]`, states: finished, shows: `^SigBlk:\s0+\n(?s:.*)\n0\n1\n2\n3\n\d+\n`},
	"whole tree": {line: `find . ! -type d ! -type f >trace; grep -Rq 'no[ ]such' .; echo $? >>trace`, states: finished, shows: `^1\n$`},
	"background": {line: `sleep 1000 & echo '>left'`, states: finished, shows: `^>left\n$`},
	"exit code":  {line: `echo once >>trace; exit 42`, states: failed, message: exited(42), shows: `^once\n$`},
	"own signal": {line: `echo once >>trace; kill -KILL $$`, states: failed, message: signalled("Killed"), shows: `^once\n$`},
	"kill":       {line: untilTerm, steer: killOnceUp, grace: time.Hour, states: killed, shows: `^up\nterm\n$`},
	"kill ignored": {line: ignoreTerm, steer: killOnceUp, grace: time.Second,
		states: killed, message: signalled("Killed"), shows: `^up\n$`},
	"kill in another session": {line: `trap : TERM; setsid sh app.sh & until wait; do :; done`, script: untilTerm, steer: killOnceUp,
		grace: time.Hour, states: killed, shows: `^up\nterm\n$`},
	// Mesos sends SIGKILL right after SIGTERM.
	"time limit": {line: `sleep 1000`, change: withTimeLimit(5 * time.Second),
		states: failed, message: signalled("..."), varies: `Terminated|Killed`},
	"no time limit": {line: `sleep 1`, change: withTimeLimit(0), states: finished},
	"health check": {line: `touch ok; sleep 1000`, change: func(info *mesos.TaskInfo) {
		info.HealthCheck = &mesos.HealthCheck{
			Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: new(`rm ok && echo checked >trace`)},
			DelaySeconds: new(0.0), IntervalSeconds: new(0.2), GracePeriodSeconds: new(60.0), ConsecutiveFailures: new(uint32(1)),
		}
	}, states: "STARTING RUNNING RUNNING+ RUNNING- KILLING KILLED-", message: signalled("Terminated"), shows: `^checked\n$`},
	// Each step waits for further checks, by when its result has been sent.
	"check": {line: `for step in 3 0; do echo $step >new; mv new code; for i in 1 2 3; do rm -f seen; until [ -e seen ]; do sleep 0.1; done; done; done`,
		script: `until [ -e code ]; do sleep 0.1; done; touch seen; exit $(cat code)`, change: withCheck(commandCheck(shell("sh app.sh")), often),
		states: "STARTING[command] RUNNING[command] RUNNING[command=3] RUNNING[command=0] FINISHED[command]"},
}

// asCustomExecutor plans the command for Dewar as the task's own executor, in the mesos layout.
func (c comparison) asCustomExecutor(s *scheduler) plan {
	p := s.sentAs(harness.SingularityBare, c.line)
	if c.argv != nil {
		p.executor.Command = &mesos.CommandInfo{Shell: new(false), Value: &s.Binary, Arguments: append([]string{"dewar", "executor", "--"}, c.argv...)}
	}
	return c.complete(s, p, p.executor.Command)
}

func TestSameAsMesosExecutor(t *testing.T) {
	t.Parallel()
	for name, c := range comparisons {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t), capable(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE))
			stock, dewar := c.start(s, c.plan(s)), c.start(s, c.asCustomExecutor(s))
			want, got := c.observe(stock), c.observe(dewar)
			c.wantOfMesos(t, want)
			wantSame(t, got, want, "states", "sources and reasons", "trace", "stdout", "stderr")
		})
	}
}

// environmentUnder returns a task's variables and directory, less its ids.
func environmentUnder(s *scheduler, p plan) map[string]string {
	k := s.launch(p)
	k.ends(finished, "")
	sandbox, err := filepath.EvalSymlinks(k.Path)
	testenv.Must(s.t, err)
	anonymous := strings.NewReplacer(sandbox, "SANDBOX", k.executorID, "EXECUTOR")
	env := map[string]string{}
	for _, setting := range k.Lines("../trace") {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = anonymous.Replace(value)
	}
	return env
}

func TestSameEnvironmentAsMesosExecutor(t *testing.T) {
	t.Parallel()
	// docs/executor.md lists these.
	heldBack := []string{"MESOS_CHECKPOINT", "MESOS_HTTP_COMMAND_EXECUTOR", "MESOS_RECOVERY_TIMEOUT", "MESOS_SLAVE_PID", "MESOS_SUBSCRIPTION_BACKOFF_MAX"}
	c := comparison{line: `{ env; echo "directory=$(pwd -P)"; } >"$MESOS_SANDBOX/trace"`}
	for name, image := range map[string]bool{"on the host": false, "in an image": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t))
			stock, dewar := c.plan(s), c.asCustomExecutor(s)
			if image {
				dewar = s.inImage(dewar, furnishedImage(t))
				*dewar.executor.Command.Value += " executor --data-format command"
				stock.tasks[0].Container = dewar.executor.Container
			}
			want, got := environmentUnder(s, stock), environmentUnder(s, dewar)
			if want["PORT0"] != "31000" || image && (want["FROM_IMAGE"] != "1" || want["directory"] != "/etc") {
				t.Fatalf("under Mesos's executor the environment is %q", want)
			}
			maps.DeleteFunc(want, func(name, _ string) bool { return slices.Contains(heldBack, name) })
			all := maps.Clone(want)
			maps.Copy(all, got)
			for name := range all {
				if got[name] != want[name] {
					t.Errorf("%s is %q under Dewar, and %q under Mesos's executor", name, got[name], want[name])
				}
			}
		})
	}
}
