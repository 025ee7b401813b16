package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// pane is an interactive bash in a tmux server of the test's own.
type pane struct {
	t *testing.T
	m *harness.Machine
}

func newPane(t *testing.T, m *harness.Machine) pane {
	p := pane{t, m}
	p.tmux("new-session", "-d", "-x", "80", "-y", "24", "env", "PS1=prompt>", "HISTFILE=", "PATH="+filepath.Dir(m.Binary)+":/usr/bin:/bin",
		"bash", "--norc", "--noediting")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", p.tmux("capture-pane", "-p"))
		}
		p.tmux("kill-server")
	})
	p.await("^prompt>")
	return p
}

func (p pane) tmux(args ...string) string {
	p.t.Helper()
	cmd := exec.Command(testenv.Program(p.t, "tmux"), append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(p.m.Dir, "tmux")}, args...)...)
	cmd.Dir, cmd.Env = p.m.Dir, p.m.Env
	output, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("tmux %q: %v: %s", args, err, output)
	}
	return string(output)
}

func (p pane) keys(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

func (p pane) await(pattern string) {
	p.t.Helper()
	matcher := regexp.MustCompile("(?m)" + pattern)
	testenv.Until(p.t, pattern, func() bool { return matcher.MatchString(p.tmux("capture-pane", "-p")) })
}

// command types a line on a cleared screen.
func (p pane) command(line string) { p.keys(`printf '\033[H\033[2J'; `+line, "Enter") }

// awaitRestored waits for the shell, and checks all that top changes.
func (p pane) awaitRestored(mark string) {
	p.t.Helper()
	testenv.Until(p.t, "the main screen, a cursor and wrapping", func() bool {
		return p.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1\n"
	})
	p.await(`prompt>\s*\z`)
	p.command("stty -g | cmp - modes && echo restored " + mark)
	p.await("^restored " + mark)
}

func TestTopOnATerminal(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	p := newPane(t, m)
	first := startWatched(m, "first")
	p.command("stty -g > modes; dewar top --interval 50ms --sort task")
	p.await(`^first +ACTIVE`)
	defer endWatched(m, first, startWatched(m, "second"))
	p.await(`^first .*\nsecond `)
	p.keys("r")
	p.await(`^second .*\nfirst `)
	p.keys("Down", "Enter")
	p.await(`\Afirst +ACTIVE for(?s:.*)^serve +RUNNING`)
	p.keys("Left")
	p.tmux("resize-window", "-x", "40", "-y", "8")
	p.await(`^TASK +CPU +MEMORY(?s:.*)^sort: .*…\n\z`)
	p.tmux("resize-window", "-x", "80", "-y", "24")

	p.keys("C-z")
	p.await("Stopped")
	p.awaitRestored("while stopped")
	p.command("fg")
	p.await("^TASK .* DISK")
	p.keys("m")
	p.await("by memory")
	p.keys("q")
	p.awaitRestored("after q")

	p.command("dewar status")
	p.await(`^second +ACTIVE(?s:.*)^prompt>`)
	if coloured := p.tmux("capture-pane", "-p", "-e"); !strings.Contains(coloured, "\x1b[36mACTIVE") {
		t.Errorf("no colour: %q", coloured)
	}
	p.command("NO_COLOR=1 dewar status; NO_COLOR=1 dewar top; echo ended $?")
	p.await(`^2 active, 0 finished(?s:.*)^ended 0`)
	if plain := p.tmux("capture-pane", "-p", "-e"); strings.Contains(plain, "\x1b") {
		t.Errorf("colour under NO_COLOR: %q", plain)
	}
}

func TestTopRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	p := newPane(t, m)
	// An interactive bash would mend the modes itself after a death by signal; this shell shows them as they are left.
	m.Write("top.sh", `stty -g > modes; sh -c 'echo $$ > pid; exec dewar top --mesos-root .'; code=$?; stty -g | cmp - modes && echo "$1 left $code"`)
	for _, way := range []any{"q", "C-c", "C-d", `C-\`, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		mark := "key"
		if signal, ok := way.(syscall.Signal); ok {
			mark = "signal" + strconv.Itoa(int(signal))
		}
		p.command("sh top.sh " + mark)
		p.await("No active tasks")
		switch way := way.(type) {
		case string:
			p.keys(way)
		case syscall.Signal:
			text, _ := os.ReadFile(filepath.Join(m.Dir, "pid")) // Atoi fails in its place
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			if err == nil {
				err = syscall.Kill(pid, way)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		p.await("^" + mark + " left 0")
		p.awaitRestored(mark)
	}
}
