package launcherdir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/text/printable"
)

// An agent keeps a script for as long as its operator likes, so every later Dewar must understand
// its command line: "dewar mesos-executor REAL FLAGS... -- STARTED_AS AGENT_FLAGS...".

const (
	signature = `# Made by "dewar launcher-dir". To change or move it, run that again.`
	// maxFirstLine is what Linux before 5.1 reads of a script's first line.
	maxFirstLine = 127
	// handingOver begins the one line of a task that Dewar leaves to Mesos.
	handingOver = "dewar: Mesos's own executor runs this task, because "
	savedPrefix = "DEWAR_SAVED_"
)

// runtimeSettings are Dewar's own values for variables that the Go runtime reads. A task's are in
// its executor's environment, but are meant for its own programs.
var runtimeSettings = [][2]string{{"GODEBUG", ""}, {"GOMEMLIMIT", ""}, {"GOMAXPROCS", "2"}}

// firstLine names the script itself. A Mesos that seals its programs runs a copy in memory, which
// it made at its start, and which is closed by the time that a shell could read it.
func (d Dir) firstLine() string { return "#!/bin/sh " + filepath.Join(d.Path, Executor) }

func (d Dir) script() string {
	mesos := quote(filepath.Join(d.From, Executor))
	lines := []string{d.firstLine(), signature, "unset PWD OLDPWD"}
	if d.Dewar != "" {
		start := []string{"  exec", quote(d.Dewar), Executor, mesos}
		for _, flag := range d.Flags {
			start = append(start, quote(flag))
		}
		lines = append(lines,
			"if [ ! -x "+quote(d.Dewar)+" ]; then",
			"  printf '%s\\n' "+quote(handingOver+d.Dewar+" is missing, or closed to its user")+" >&2",
			// A task's rlimits are its executor's too. Under these Go might not start, or measuring might get it killed.
			`elif case $(ulimit -v; ulimit -d; ulimit -t) in *[0-9]*) true ;; *) false ;; esac; then`,
			"  printf '%s\\n' "+quote(handingOver+"an rlimit bounds its memory or CPU time")+" >&2",
			"else")
		for _, setting := range runtimeSettings {
			lines = append(lines, fmt.Sprintf(`  export %s%s="${%[2]s+%[2]s=$%[2]s}" %[2]s=%s`, savedPrefix, setting[0], setting[1]))
		}
		lines = append(lines, strings.Join(start, " ")+` -- "$@"`, "fi")
	}
	return strings.Join(append(lines, "shift", "exec "+mesos+` "$@"`, ""), "\n")
}

// quote makes text one word for sh.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Start is how the script has started Dewar.
type Start struct {
	// Real is Mesos's own executor, and Flags are the folder's.
	Real  string
	Flags []string
	// AgentFlags and Env are what the agent gave the script.
	AgentFlags, Env []string
	// Sealed is set if the agent ran a copy of the script from memory.
	Sealed bool
}

// ReadStart takes the arguments after the command's name. It fails if the script did not give them.
func ReadStart(args []string) (*Start, error) {
	dash := slices.Index(args, "--")
	if dash < 1 || dash == len(args)-1 {
		return nil, fmt.Errorf(`%s is for the script that "dewar launcher-dir" makes`, Executor)
	}
	return &Start{
		Real: args[0], Flags: args[1:dash], AgentFlags: args[dash+2:], Env: agentEnvironment(os.Environ()),
		Sealed: strings.HasPrefix(args[dash+1], "/proc/self/fd/"),
	}, nil
}

// agentEnvironment undoes what the script, and bash if that is its shell, have done.
func agentEnvironment(own []string) (given []string) {
	for _, setting := range own {
		name, value, _ := strings.Cut(setting, "=")
		unsaved, isSaved := strings.CutPrefix(name, savedPrefix)
		isReplaced := slices.ContainsFunc(runtimeSettings, func(s [2]string) bool { return s[0] == unsaved })
		switch {
		case isReplaced && isSaved && value != "":
			given = append(given, value)
		case !isReplaced && name != "SHLVL":
			given = append(given, setting)
		}
	}
	return given
}

// HandOver makes this process Mesos's own executor. It returns only if that cannot be started.
func (s *Start) HandOver(why error) error {
	fmt.Fprintln(os.Stderr, handingOver+printable.Line(why.Error()))
	child.Disown()
	err := syscall.Exec(s.Real, append([]string{Executor}, s.AgentFlags...), s.Env)
	return fmt.Errorf("%s: %w", s.Real, err)
}
