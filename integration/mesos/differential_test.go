//go:build mesos && linux

package mesos

import (
	"fmt"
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

// A comparison is a command for both Mesos's own executor and Dewar. It reports in
// the file "trace", and in lines of output that begin with ">".
type comparison struct {
	line string
	argv []string // instead of line
	// script is fetched as app.sh.
	script string
	user   string
	// kill sends KILL once the trace has "up".
	kill bool
	// change alters the task for both.
	change func(*mesos.TaskInfo)
	// states is what both must report, so that two like failures do not pass.
	states string
}

const finished = "STARTING RUNNING FINISHED"

func withGrace(d time.Duration) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) {
		info.KillPolicy = &mesos.KillPolicy{GracePeriod: duration(d)}
	}
}

func withTimeLimit(d time.Duration) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) { info.MaxCompletionTime = duration(d) }
}

var comparisons = map[string]comparison{
	"directory": {line: `[ . -ef "$MESOS_SANDBOX" ] && stat -c '%U %a %n' . app.sh stdout >trace && umask >>trace && ./app.sh $PORT0`,
		script: "#!/bin/sh\necho \">$1\"", user: "nobody", states: finished},
	"user":        {line: `id >trace`, user: "nobody", states: finished},
	"shell":       {line: `echo "$0" $(readlink /proc/$$/exe) '{{name}}' >trace; cat >>trace`, states: finished},
	"arguments":   {argv: []string{"sh", "-c", `printf '>%s<\n' "$0" "$@"`, "zero", "two words", "", "$PORT0; *"}, states: finished},
	"bare script": {argv: []string{"./app.sh", "one"}, script: `echo ">$0 $1"`, states: finished},
	"output":      {line: `seq -f '>%.0f' 100000; echo '>error' >&2; printf '>\377 no newline'`, states: finished},
	"process": {line: `{ grep -E 'SigBlk|Cap' /proc/self/status; ls /proc/self/fd; ulimit -n; nice; } >trace
		[ "$(cut -d' ' -f6 /proc/$$/stat)" = $$ ]`, states: finished},
	"whole tree": {line: `find . ! -type d ! -type f >trace; grep -Rq 'no[ ]such' .; echo $? >>trace`, states: finished},
	"background": {line: `sleep 1000 & echo '>left'`, states: finished},
	"exit code":  {line: `echo once >>trace; exit 42`, states: "STARTING RUNNING FAILED"},
	"own signal": {line: `echo once >>trace; kill -KILL $$`, states: "STARTING RUNNING FAILED"},
	"kill":       {line: untilTerm, kill: true, change: withGrace(time.Hour), states: "STARTING RUNNING KILLING KILLED"},
	"kill ignored": {line: `trap '' TERM; echo up >>trace; sleep 1000`, kill: true, change: withGrace(time.Second),
		states: "STARTING RUNNING KILLING KILLED"},
	"kill in another session": {line: `trap : TERM; setsid sh app.sh & until wait; do :; done`, script: untilTerm, kill: true,
		change: withGrace(time.Hour), states: "STARTING RUNNING KILLING KILLED"},
	"time limit":    {line: `sleep 1000`, change: withTimeLimit(5 * time.Second), states: "STARTING RUNNING FAILED"},
	"no time limit": {line: `sleep 1`, change: withTimeLimit(0), states: finished},
	"health check": {line: `touch ok; sleep 1000`, states: "STARTING RUNNING RUNNING+ RUNNING- KILLING KILLED-", change: func(info *mesos.TaskInfo) {
		info.HealthCheck = &mesos.HealthCheck{
			Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: new(`rm ok && echo checked >trace`)},
			DelaySeconds: new(0.0), IntervalSeconds: new(0.2), GracePeriodSeconds: new(60.0), ConsecutiveFailures: new(uint32(1)),
		}
	}},
	// Each step waits for further checks, by when its result has been sent.
	"check": {line: `for step in 3 0; do echo $step >new; mv new code; for i in 1 2 3; do rm -f seen; until [ -e seen ]; do sleep 0.1; done; done; done`,
		script: `until [ -e code ]; do sleep 0.1; done; touch seen; exit $(cat code)`,
		states: "STARTING[command] RUNNING[command] RUNNING[command=3] RUNNING[command=0] FINISHED[command]", change: func(info *mesos.TaskInfo) {
			info.Check = &mesos.CheckInfo{
				Type: mesos.CheckInfo_COMMAND, Command: &mesos.CheckInfo_Command{Command: mesos.CommandInfo{Value: new("sh app.sh")}},
				DelaySeconds: new(0.0), IntervalSeconds: new(0.1), TimeoutSeconds: new(60.0),
			}
		}},
}

// plans returns the command for Mesos's executor, and for Dewar in the mesos layout.
func (c comparison) plans(s *scheduler) (stock, dewar plan) {
	command := mesos.CommandInfo{Value: &c.line}
	stock, dewar = s.stockCommand(""), s.sentAs(harness.SingularityBare, c.line)
	if c.argv != nil {
		command = mesos.CommandInfo{Shell: new(false), Value: &c.argv[0], Arguments: c.argv}
		dewar.executor.Command = &mesos.CommandInfo{Shell: new(false), Value: &s.Binary, Arguments: append([]string{"dewar", "executor", "--"}, c.argv...)}
	}
	stock.tasks[0].Command = &command
	for _, command := range []*mesos.CommandInfo{&command, dewar.executor.Command} {
		command.Environment = harness.Variables("PORT0", "31000", "ODD", "a $b 'c'")
		command.URIs = []mesos.CommandInfo_URI{s.fetched("app.sh", c.script)}
		if c.user != "" {
			command.User = &c.user
		}
	}
	if c.change != nil {
		c.change(&stock.tasks[0])
		c.change(&dewar.tasks[0])
	}
	return stock, dewar
}

// observe runs a plan to its end, and returns what a scheduler and a user would see.
func (c comparison) observe(s *scheduler, p plan) map[string]string {
	k := s.launch(p)
	if c.kill {
		k.awaitStates("STARTING RUNNING")
		k.Await("../trace")
		k.kill(nil)
	}
	k.awaitEnd()
	seen := map[string]string{"states": k.states(), "trace": k.Read("../trace")}
	for _, status := range k.updates() {
		seen["sources and reasons"] += fmt.Sprintln(status.GetSource(), status.Reason)
	}
	for _, name := range []string{"stdout", "stderr"} {
		lines := slices.Collect(strings.Lines(k.Read("../" + name)))
		seen[name] = strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line[0] != '>' }), "")
	}
	return seen
}

func TestSameAsMesosExecutor(t *testing.T) {
	t.Parallel()
	for name, c := range comparisons {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, isolatedAgent(t), capable(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE))
			stock, dewar := c.plans(s)
			want, got := c.observe(s, stock), c.observe(s, dewar)
			if want["states"] != c.states {
				t.Errorf("under Mesos's executor the states are %s, not %s", want["states"], c.states)
			}
			for _, part := range []string{"states", "sources and reasons", "trace", "stdout", "stderr"} {
				if got[part] != want[part] {
					t.Errorf("%s: Dewar has %.500q, and Mesos's executor %.500q", part, got[part], want[part])
				}
			}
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
			stock, dewar := c.plans(s)
			if image {
				dewar = s.inImage(dewar, newImageIn(t, "/etc", "FROM_IMAGE=1", "ODD=overridden"))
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
