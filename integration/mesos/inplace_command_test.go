//go:build mesos && linux

package mesos

import (
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// withArguments replaces the arguments of a program, argv[0] included.
func withArguments(arguments ...string) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) { info.Command.Arguments = arguments }
}

func TestInPlaceCommonCases(t *testing.T) {
	t.Parallel()
	p := isolatedPair(t)
	p.compareAll(t, []setting{asRoot}, comparisons)
	p.compareAll(t, []setting{asNobody}, only(comparisons, "process", "whole tree", "output", "kill in another session", "health check", "check"))
}

const showArguments = "#!/bin/sh\n" + `echo ">$0 $# $*"`

func TestInPlaceCommands(t *testing.T) {
	t.Parallel()
	p := isolatedPair(t)
	p.compareAll(t, bothEnds, map[string]comparison{
		"empty":        {line: "", states: finished},
		"syntax error": {line: "if", states: failed, message: exited(2)},
		"data and labels": {line: `echo '>ran'`, change: func(info *mesos.TaskInfo) {
			info.Data, info.Labels = []byte(`{"cmd": "false"}`), &mesos.Labels{Labels: []mesos.Label{{Key: "team", Value: new("web")}}}
		}, states: finished, shows: `^>ran\n$`},
		"not found":    {line: "no-such-program", states: failed, message: exited(127)},
		"no arguments": {argv: []string{"./app.sh"}, script: showArguments, change: withArguments(), states: finished, shows: `/app.sh 0 \n$`},
		"another argv0": {argv: []string{"/bin/sh"}, change: withArguments("other", "-c", `echo ">$0"`),
			states: finished, shows: `^>other\n$`},
		"a script without #!":      {argv: []string{"./app.sh", "one"}, script: `echo ">$0 $1"`, states: finished, shows: `/app.sh one\n$`},
		"an empty program":         {argv: []string{""}, states: failed, message: exited(1), shows: `^Failed to execute`},
		"a missing program":        {argv: []string{"/no/such"}, states: failed, message: exited(1), shows: `^Failed to execute '/no/such': No such file`},
		"not executable":           {argv: []string{"/etc/passwd"}, states: failed, message: exited(1), shows: `^Failed to execute '/etc/passwd': Permission denied`},
		"bytes that are not UTF-8": {argv: []string{"sh", "-c", `echo ">$0"`, "caf\xe9"}, states: finished, shows: `^>caf.\n$`},
		"a shell outside PATH":     {line: `echo ">$PATH"`, env: []string{"PATH", "/nowhere"}, states: failed, message: exited(1), shows: `^Failed to execute 'sh'`},
		"a program outside PATH":   {argv: []string{"id"}, env: []string{"PATH", "/nowhere"}, states: failed, message: exited(1), shows: `^Failed to execute 'id'`},
		"a program in PATH": {argv: []string{"found", "one"}, env: []string{"PATH", "/nowhere:tools"}, script: showArguments,
			change: func(info *mesos.TaskInfo) { info.Command.URIs[0].OutputFile = new("tools/found") },
			states: finished, shows: `^>tools/found 1 one\n$`},
	})
	// Mesos looks in the working directory only if there is an image.
	inSandbox := []string{"app.sh", "one"}
	p.compareAll(t, []setting{asRoot}, map[string]comparison{
		"a bare name": {argv: inSandbox, script: showArguments, states: failed, message: exited(1), shows: `^Failed to execute 'app.sh'`},
	})
	p.compareAll(t, []setting{asNobodyInImage}, map[string]comparison{
		"a bare name": {argv: inSandbox, script: showArguments, states: finished, shows: `^>` + sandboxInImage + `/app.sh 1 one\n$`},
	})
}

func TestInPlaceProcess(t *testing.T) {
	t.Parallel()
	isolatedPair(t).compareAll(t, everywhere, map[string]comparison{
		"identity": {line: `grep -E '^(Uid|Gid|Groups|Umask|Cap|NoNewPrivs|Seccomp)' /proc/self/status >trace`, states: finished, shows: `Uid:\s{uid}\s`},
		// Signals 1 to 28. The C library keeps 32 for itself, and leaves it ignored in what it spawns.
		"signals": {argv: []string{"sh", "-c", `grep -E '^Sig(Blk|Ign)' /proc/self/status | grep -o '.......$' >trace`}, states: finished, shows: `^0{7}\n0{7}\n$`},
		"limits": {line: `{ grep -v resident /proc/self/limits; cat /proc/self/oom_score_adj /proc/self/cgroup; } >trace`,
			states: finished, shows: `Max open files(?s:.*)/AGENT/CONTAINER`},
		"descriptors": {line: `ls /proc/self/fd >trace; for fd in 0 1 2; do echo $(stat -L -c '%F %u %a' /proc/$$/fd/$fd) >>trace; done`,
			states: finished, shows: `^0\n1\n2\n3\ncharacter special file.*\nregular.*\nregular`},
		"ownership": {line: `stat -c %u . .dewar/* .dewar/*/*/*/* 2>/dev/null | sort -u >trace`, states: finished, shows: `^{uid}\n$`},
		"sandbox":   {line: `stat -c '%u %g %a %n' . * >trace`, script: "true", states: finished, shows: `^{uid} \d+ \d+ \.\n.* app.sh\n.* stderr\n.* stdout\n`},
	})
}

// These write the variables as the command got them, even those that a shell would drop.
const shellEnvironment = `sort -z /proc/$$/environ >trace`

var programEnvironment = []string{"sort", "-z", "-o", "trace", "/proc/self/environ"}

func TestInPlaceEnvironment(t *testing.T) {
	t.Parallel()
	p := isolatedPair(t)
	odd := []string{"a.b", "dotted", "1st", "", "EMPTY", "", "LINES", "one\ntwo", "IFS", "x", "PWD", "/wrong", "OLDPWD", "/old", "_", "under", "SHLVL", "7"}
	p.compareAll(t, everywhere, map[string]comparison{
		"of a shell":   {line: shellEnvironment, env: odd, states: finished, shows: `MESOS_ALLOCATION_ROLE=test\x00(?s:.*)\x00a.b=dotted\x00`},
		"of a program": {argv: programEnvironment, env: odd, states: finished, shows: `PWD=/wrong\x00(?s:.*)\x00a.b=dotted\x00`},
	})
	table := map[string]comparison{}
	for name, c := range map[string]struct {
		env   []string
		shows string
	}{
		"with nothing odd":  {nil, `MESOS_SLAVE_PID=`},
		"for Go":            {[]string{"GODEBUG", "gctrace=1,inittrace=1", "GOGC", "1", "GOMAXPROCS", "7", "GOTRACEBACK", "crash"}, `GOMAXPROCS=7\x00`},
		"that Go refuses":   {[]string{"GOMEMLIMIT", "plenty"}, `GOMEMLIMIT=plenty\x00`},
		"that Mesos sets":   {[]string{"MESOS_SANDBOX", "/elsewhere", "MESOS_ALLOCATION_ROLE", "other"}, `ROLE=test\x00(?s:.*)MESOS_SANDBOX=/elsewhere\x00`},
		"for Dewar":         {[]string{"DEWAR_TASK_PROCESS_COLLECTION_INTERVAL_SECS", "5"}, `DEWAR_TASK_PROCESS_COLLECTION_INTERVAL_SECS=5\x00`},
		"with a name twice": {[]string{"TWICE", "first", "TWICE", "second"}, `TWICE=second\x00`},
		"not in UTF-8":      {[]string{"LATIN", "caf\xe9", "UNICODE", "é😀\u2028<&>\\"}, `LATIN=caf.\x00`},
	} {
		table[name] = comparison{argv: programEnvironment, env: c.env, states: finished, shows: c.shows}
	}
	p.compareAll(t, bothEnds, table)
}

func TestInPlaceSignals(t *testing.T) {
	t.Parallel()
	table := map[string]comparison{"a status above 128": {line: "exit 137", states: failed, message: exited(137)}}
	for signal, name := range map[string]string{
		"HUP": "Hangup", "INT": "Interrupt", "QUIT": "Quit", "ABRT": "Aborted", "SEGV": "Segmentation fault",
		"TERM": "Terminated", "USR1": "User defined signal 1", "36": "Real-time signal 2",
	} {
		table[signal] = comparison{line: "ulimit -c 0; kill -" + signal + " $$", states: failed, message: signalled(name)}
	}
	table["to the whole group"] = comparison{line: "kill -TERM 0", states: failed, message: signalled("Terminated")}
	p := isolatedPair(t)
	p.compareAll(t, []setting{asRoot}, table)
	p.compareAll(t, []setting{asNobodyInImage}, only(table, "SEGV", "to the whole group"))
}
