package agent

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestSandboxLayout(t *testing.T) {
	a := start(t, Config{ID: "S0"})
	runs := filepath.Join(a.cfg.WorkDir, "slaves/S0/frameworks/f/executors/e/runs")
	for range 2 {
		c := launch(t, a, "cat prepared; echo err >&2", func(l *Launch) {
			l.Prepare = func(sandbox string) error {
				return os.WriteFile(filepath.Join(sandbox, "prepared"), []byte(sandbox), 0o644)
			}
		})
		if got := output(t, c); got != filepath.Join(runs, c.ID) || got != c.Sandbox || testenv.Read(t, runs, "latest/stdout") != got || testenv.Read(t, got, "stderr") != "err\n" {
			t.Errorf("the sandbox %s holds %q", c.Sandbox, got)
		}
	}
}

func TestEnvironment(t *testing.T) {
	a := start(t, Config{ID: "S0", Authenticate: true, DomainSocket: true, Env: []string{"A=agent", "B=agent", "MESOS_SLAVE_ID=ignored"}})
	for _, checkpoint := range []bool{true, false} {
		c := launch(t, a, "env", func(l *Launch) {
			l.Framework.Checkpoint, l.Executor.Command.Shell = &checkpoint, new(false)
			l.Executor.Command.Environment = &mesos.Environment{Variables: []mesos.Environment_Variable{{Name: "B", Value: new("command")}}}
		})
		want := map[string]string{
			"A": "agent", "B": "command", "PATH": defaultPath, "LIBPROCESS_IP": "127.0.0.1", "LIBPROCESS_PORT": "0",
			"MESOS_FRAMEWORK_ID": "f", "MESOS_EXECUTOR_ID": "e", "MESOS_SLAVE_ID": "S0",
			"MESOS_AGENT_ENDPOINT": a.Address(), "MESOS_SLAVE_PID": "slave(1)@" + a.Address(),
			"MESOS_SANDBOX": c.Sandbox, "MESOS_DIRECTORY": c.Sandbox, "MESOS_DOMAIN_SOCKET": a.runtimeDir + "/agent.sock",
			"MESOS_CHECKPOINT": "0", "MESOS_HTTP_COMMAND_EXECUTOR": "0", "MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD": "5secs",
			"MESOS_EXECUTOR_AUTHENTICATION_TOKEN": c.token,
		}
		if checkpoint {
			want["MESOS_CHECKPOINT"], want["MESOS_RECOVERY_TIMEOUT"], want["MESOS_SUBSCRIPTION_BACKOFF_MAX"] = "1", "15mins", "2secs"
		}
		if diff := cmp.Diff(flatten(want), strings.Split(strings.TrimSpace(output(t, c)), "\n")); diff != "" {
			t.Error(diff)
		}
	}
}

func TestExecutorLeadsASession(t *testing.T) {
	testenv.Linux(t)
	c := launch(t, start(t, Config{}), "cut -d ' ' -f 6 /proc/$$/stat")
	if session := output(t, c); session != fmt.Sprintln(c.PID) {
		t.Errorf("process %d is in session %s", c.PID, session)
	}
}

func TestUserAndPIDNamespace(t *testing.T) {
	testenv.Root(t)
	testenv.Program(t, "setpriv")
	asNobody := func(l *Launch) { l.Framework.User, l.Executor.Command.User = "no-such-user", new("nobody") }
	if got := output(t, launch(t, start(t, Config{}), "touch mine && id -un", asNobody)); got != "nobody\n" {
		t.Errorf("the executor ran as %q", got)
	}
	a := start(t, Config{PIDNamespace: true})
	if got := output(t, launch(t, a, "echo $$ /proc/[0-9]*")); got != "1 /proc/1\n" {
		t.Errorf("the executor sees %q", got)
	}
	if got := output(t, launch(t, a, "echo $$ $(id -un)", asNobody)); got != "1 nobody\n" {
		t.Errorf("the executor is %q", got)
	}
	_, err := a.Launch(describe(idle, func(l *Launch) { l.Framework.User = "no-such-user" }))
	testenv.WantError(t, err, "no-such-user")
}

func TestIDsThatMesosRefuses(t *testing.T) {
	a := start(t, Config{})
	for _, id := range []string{"", ".", "..", "a/b", `a\b`, "a\nb", "a\x7f", strings.Repeat("x", 256)} {
		for kind, change := range map[string]func(*Launch){
			"framework": func(l *Launch) { l.Framework.ID.Value = id },
			"executor":  named(id),
			"task":      func(l *Launch) { l.Tasks[0].TaskID.Value = id },
		} {
			_, err := a.Launch(describe(idle, change))
			testenv.WantError(t, err, "the "+kind+" id")
		}
	}
	if entries, err := os.ReadDir(a.cfg.WorkDir); err != nil || len(entries) > 0 {
		t.Errorf("the work directory holds %v (%v)", entries, err)
	}
}

func TestLaunchesThatFail(t *testing.T) {
	a := start(t, Config{})
	uri := func(uri mesos.CommandInfo_URI) func(*Launch) {
		return func(l *Launch) { l.Executor.Command.URIs = []mesos.CommandInfo_URI{uri} }
	}
	for part, change := range map[string]func(*Launch){
		"needs a command":     func(l *Launch) { l.Executor.Command = nil },
		"no task":             func(l *Launch) { l.Tasks = nil },
		"no program":          func(l *Launch) { l.Executor.Command.Shell = new(false) },
		"fork/exec ./missing": func(l *Launch) { l.Executor.Command = &mesos.CommandInfo{Shell: new(false), Value: new("./missing")} },
		"out of luck":         func(l *Launch) { l.Prepare = func(string) error { return errors.New("out of luck") } },
		"no such file":        uri(mesos.CommandInfo_URI{Value: filepath.Join(t.TempDir(), "missing")}),
		"outside the sandbox": uri(mesos.CommandInfo_URI{Value: os.DevNull, OutputFile: new("../escape")}),
		"does not unpack":     uri(mesos.CommandInfo_URI{Value: "/executor.tar.gz"}),
	} {
		_, err := a.Launch(describe(idle, change))
		testenv.WantError(t, err, part)
	}
	launch(t, a, idle)
	_, err := a.Launch(describe(idle))
	testenv.WantError(t, err, "already running")
}

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/executor" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "#!/bin/sh\ncat \"$@\"")
	}))
	defer server.Close()
	local := filepath.Join(t.TempDir(), "local")
	testenv.Must(t, os.WriteFile(local, []byte("text "), 0o600))
	c := launch(t, start(t, Config{}), "./executor", func(l *Launch) {
		command := l.Executor.Command
		command.Shell, command.Arguments = new(false), []string{"name", "local", "in/copy"}
		command.URIs = []mesos.CommandInfo_URI{
			{Value: server.URL + "/executor", Executable: new(true)}, {Value: local}, {Value: "file://" + local, OutputFile: new("in/copy")},
		}
	})
	if got := output(t, c); got != "text text " {
		t.Errorf("the executor printed %q", got)
	}
	testenv.WantError(t, fetch(t.TempDir(), mesos.CommandInfo_URI{Value: server.URL + "/missing"}), "404")
	_, err := onlyLoopback(httptest.NewRequest(http.MethodGet, "http://elsewhere.invalid/executor", nil))
	testenv.WantError(t, err, "loopback")
}

func TestManyExecutorsAtOnce(t *testing.T) {
	a := start(t, Config{})
	containers := make([]*Container, 200)
	var launches sync.WaitGroup
	for i := range containers {
		launches.Go(func() {
			var err error
			if containers[i], err = a.Launch(describe(idle, named(fmt.Sprint("e", i)))); err != nil {
				t.Error(err)
			}
		})
	}
	launches.Wait()
	if t.Failed() {
		return
	}
	testenv.Must(t, a.Close())
	for _, c := range containers {
		if exit := wait(t, c); len(exit.Leftovers) > 0 {
			t.Errorf("%s held %v", c.ID, exit.Leftovers)
		}
		wantNoCgroup(t, c)
	}
	if _, err := a.Launch(describe(idle)); !errors.Is(err, ErrClosed) {
		t.Errorf("a closed agent launches with %v", err)
	}
}

func TestCloseDuringALaunch(t *testing.T) {
	a := start(t, Config{})
	closing := make(chan error)
	c := launch(t, a, idle, func(l *Launch) {
		l.Prepare = func(string) error {
			go func() { closing <- a.Close() }()
			testenv.Until(t, "the agent to close", func() bool {
				_, err := a.Launch(describe(idle))
				return errors.Is(err, ErrClosed)
			})
			return nil
		}
	})
	testenv.Must(t, <-closing)
	wait(t, c)
}
