package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// These tests need no Mesos: two scripts have its programs' names, and note how they were started.
// "make test-mesos" compares Dewar with the real ones.
const (
	ownExecutor      = "#!/bin/sh\nprintf '%s\\n' \"$@\" >executor-args; env >executor-env"
	ownContainerizer = "#!/bin/sh\nprintf '%s\\n' \"$@\" >containerizer-args; exit 1"
)

// launcher is a machine with a launcher directory.
type launcher struct {
	*harness.Machine
	t         *testing.T
	dir, from string
}

func newLauncher(t *testing.T) launcher {
	m := harness.New(t)
	m.Write("the Mesos's/mesos-containerizer", ownContainerizer)
	from := filepath.Dir(m.Write("the Mesos's/mesos-executor", ownExecutor))
	return launcher{m, t, filepath.Join(m.Dir, "a b/it's"), from}
}

// make runs the command, with those flags for the executor.
func (l launcher) make(flags ...string) launcher {
	l.t.Helper()
	l.Dewar(append([]string{"launcher-dir", l.dir, "--from", l.from, "--"}, flags...)...).Expect(0)
	return l
}

func (l launcher) script() string { return filepath.Join(l.dir, "mesos-executor") }

func TestLauncherDirLinksWhatMesosHasOrMayGain(t *testing.T) {
	t.Parallel()
	l := newLauncher(t)
	l.Write("the Mesos's/mesos-unheard-of", "")
	current := filepath.Join(l.Dir, "current")
	testenv.Must(t, os.Symlink(l.from, current))
	cmd := exec.Command("sh", "-c", `umask 077; exec "$@"`, "sh", l.Binary, "launcher-dir", l.dir, "--from", current)
	if r := l.StartCommand(cmd).Wait().Expect(0); !strings.Contains(r.Stdout, "--launcher_dir="+l.dir+"\n") || r.Stderr != "" {
		t.Error(r)
	}
	// The next run remembers --from.
	l.Dewar("launcher-dir", l.dir).Expect(0)
	for _, name := range []string{"mesos-containerizer", "mesos-unheard-of", "mesos-fetcher"} {
		if target, err := os.Readlink(filepath.Join(l.dir, name)); target != filepath.Join(current, name) {
			t.Errorf("%s leads to %q (%v)", name, target, err)
		}
	}
	for _, path := range []string{filepath.Dir(l.dir), l.dir, l.script()} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o755 {
			t.Errorf("%s is %v (%v)", path, info, err)
		}
	}
	if drafts, _ := filepath.Glob(l.dir + "/.*"); len(drafts) > 0 {
		t.Errorf("it left %q", drafts)
	}
}

func TestLauncherDirRefusesWhatWouldBreakAnAgent(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	before := testenv.Read(t, l.script())
	other := filepath.Dir(l.Write("other/mesos-fetcher", "precious"))
	for want, args := range map[string][]string{
		"give one folder":                   {l.dir, "extra"},
		"no such file":                      {l.dir, "--from", "/no/such/dir"},
		"was made by this command":          {l.Dir + "/second", "--from", l.dir},
		"is not this command's to replace":  {l.from, "--from", l.from},
		"mesos-fetcher is not":              {other, "--from", l.from},
		"bytes shorter":                     {l.dir + strings.Repeat("/long", 30), "--from", l.from},
		"control character":                 {l.dir + "\nreboot", "--from", l.from},
		"unknown flag: --execute-as-user":   {l.dir, "--", "--execute-as-user=root"},
		"give one of stop|warn":             {l.dir, "--", "--disk-overrun", "kill"},
		"must be above 0":                   {l.dir, "--", "--task-disk-collection-cpu-percent=0"},
		`"stop" is not a flag`:              {l.dir, "--", "stop"},
		"flags go after --":                 {l.dir, "--disk-overrun=stop"},
		"nothing to turn off":               {l.dir + "-typo", "--off", "--from", l.from},
		"--off takes no flags for the exec": {l.dir, "--off", "--", "--disk-overrun=stop"},
	} {
		l.Dewar(append([]string{"launcher-dir"}, args...)...).Expect(2, want)
	}
	l.Dewar("launcher-dir").Expect(2, "give one folder")
	if testenv.Read(t, l.script()) != before || testenv.Read(t, other, "mesos-fetcher") != "precious" || testenv.Read(t, l.from, "mesos-executor") != ownExecutor {
		t.Error("a refusal changed a file")
	}
}

func TestLauncherDirWarnsOfAFolderThatOthersCannotEnter(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	testenv.Must(t, os.Chmod(filepath.Dir(l.dir), 0o750))
	l.Dewar("launcher-dir", l.dir).Expect(0, "/a b is closed to other users")
	// The agent passes through it also on the way to a link.
	testenv.Must(t, os.Symlink(l.Dir, l.dir+"/out"))
	l.Dewar("launcher-dir", l.dir+"/out/open", "--from", l.from).Expect(0, "/a b is closed to other users")
}

// start runs the script as an agent would, though with no agent to subscribe to.
// setUp is shell code that comes first.
func (l launcher) start(setUp string, flags ...string) (sandbox string, r harness.Result) {
	l.t.Helper()
	sandbox, err := os.MkdirTemp(l.Dir, "sandbox")
	testenv.Must(l.t, err)
	cmd := exec.Command("bash", slices.Concat([]string{"-ec", setUp + "\nexec \"$@\"", "sh", l.script(), "--launcher_dir=" + l.dir}, flags)...)
	cmd.Dir, cmd.Env = sandbox, append(slices.Clone(l.Env), "GODEBUG=gctrace=1", "GOMEMLIMIT=", "MESOS_FRAMEWORK_ID=f", "MESOS_EXECUTOR_ID=e",
		"MESOS_SLAVE_PID=slave(1)@"+testenv.Port(l.t).String(), "MESOS_SUBSCRIPTION_BACKOFF_MAX=10ms")
	return sandbox, l.StartCommand(cmd).Wait()
}

// wantOwnExecutor fails unless Mesos's executor got just what the agent gave.
func (l launcher) wantOwnExecutor(sandbox string, flags ...string) {
	l.t.Helper()
	if got, want := harness.Lines(testenv.Read(l.t, sandbox, "executor-args")), append([]string{"--launcher_dir=" + l.dir}, flags...); !slices.Equal(got, want) {
		l.t.Errorf("Mesos's executor got %q, want %q", got, want)
	}
	env := slices.DeleteFunc(harness.Lines(testenv.Read(l.t, sandbox, "executor-env")), func(setting string) bool {
		return !strings.Contains(setting, "GODEBUG") && !strings.Contains(setting, "GOM")
	})
	if slices.Sort(env); !slices.Equal(env, []string{"GODEBUG=gctrace=1", "GOMEMLIMIT="}) {
		l.t.Errorf("Mesos's executor has %q", env)
	}
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	for why, c := range map[string]struct{ setUp, flag string }{
		`"--from_the_future" is unknown`:          {flag: "--from_the_future=hush"},
		"asks for a terminal":                     {flag: "--tty_slave_path=/dev/pts/9"},
		`"--task_launch_info" has a value`:        {flag: `--task_launch_info={"mounts": [], "hush": 1}`},
		`"--task_environment" has a value`:        {flag: `--task_environment={"variables": [{"name": "A", "value": "hush` + "\xff" + `"}]}`},
		"--rootfs without":                        {flag: "--rootfs=/image"},
		"bounds its memory":                       {setUp: "ulimit -d 50000"},
		"or CPU time":                             {setUp: "ulimit -t 3600"},
		"an rlimit bounds":                        {setUp: "ulimit -v 300000"},
		"limited to 30 open files":                {setUp: "ulimit -n 30"},
		"limited to 10240 bytes in a file":        {setUp: "ulimit -f 10"},
		"no place for Dewar's records":            {setUp: "touch .dewar"},
		`invalid value "x" in DEWAR_DISK_OVERRUN`: {setUp: "export DEWAR_DISK_OVERRUN=x"},
	} {
		var flags []string
		if c.flag != "" {
			flags = []string{c.flag}
		}
		sandbox, r := l.start(c.setUp, flags...)
		r.Expect(0, "dewar: Mesos's own executor runs this task, because ", why)
		if strings.Count(r.Stderr, "\n") != 1 || strings.Contains(r.Stderr, "hush") {
			t.Errorf("%s: %v", why, r)
		}
		l.wantOwnExecutor(sandbox, flags...)
	}
}

func TestHandOverInAFullSandbox(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	l := newLauncher(t).make()
	cmd := exec.Command("sh", "-c", `mount -t tmpfs -o size=32k full "$1" && cd "$1" && "$2" --launcher_dir=/l && ls -A`, "sh", t.TempDir(), l.script())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Setsid: true}
	if r := l.StartCommand(cmd).Wait().Expect(0, "no space left"); r.Stdout != "executor-args\nexecutor-env\n" {
		t.Error(r)
	}
}

func TestHandOverWhenTheAgentCannotBeReached(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	sandbox, r := l.start("")
	r.Expect(0, "Mesos's own executor runs this task, because cannot reach the agent")
	l.wantOwnExecutor(sandbox)
	if _, err := os.Stat(filepath.Join(sandbox, ".dewar")); err == nil {
		t.Error("Dewar left its directory")
	}
}

func TestLauncherDirOutlivesDewar(t *testing.T) {
	t.Parallel()
	l := newLauncher(t)
	installed := filepath.Join(l.Dir, "dewar")
	testenv.Must(t, os.Symlink(l.Binary, installed))
	l.Binary = installed
	l.make()
	testenv.Must(t, os.Remove(installed))
	sandbox, r := l.start("", "--user=a b")
	r.Expect(0, installed+" is missing")
	l.wantOwnExecutor(sandbox, "--user=a b")
}

// A Mesos built with --enable-launcher-sealing copies the script into memory when the agent starts.
func TestLauncherDirUnderASealingAgentFollowsChanges(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	fd, err := unix.MemfdCreate("mesos-executor", unix.MFD_CLOEXEC)
	testenv.Must(t, err)
	sealed := os.NewFile(uintptr(fd), "sealed")
	defer sealed.Close()
	_, err = sealed.WriteString(testenv.Read(t, l.script()))
	testenv.Must(t, err)
	l.Dewar("launcher-dir", l.dir, "--off").Expect(0)

	cmd := exec.Command(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), "--launcher_dir="+l.dir)
	cmd.Dir, cmd.Env = l.Dir, []string{"GODEBUG=gctrace=1", "GOMEMLIMIT="}
	if r := l.StartCommand(cmd).Wait().Expect(0); r.Stderr != "" {
		t.Error(r)
	}
	l.wantOwnExecutor(l.Dir)
}
