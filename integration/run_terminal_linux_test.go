package integration

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dewar/dewar/integration/internal/harness"
)

const rowdyTask = `
resources: {cpu: 1, ram: 1GB, disk: 64MB}
processes:
  - {name: rowdy, cmdline: 'printf "\033]0;title\007\033[2Jcleared\n"; exec sleep 600'}
  - {name: last, cmdline: 'printf goodbye', final: true}`

// runRowdy shows that task on a terminal until text appears, then types Ctrl-C.
func runRowdy(t *testing.T, columns int, text string, env ...string) (screen string) {
	m := harness.New(t)
	m.Env = append(m.Env, env...)
	p, keyboard := m.StartOnTerminal(m.Command("run", "--task-process-collection-interval-secs=0.05", m.Write("task.yaml", rowdyTask)), columns)
	p.Await(`\x1b]0;title\a\x1b[2Jcleared`)
	p.Await(text)
	if _, err := io.WriteString(keyboard, "\x03"); err != nil {
		t.Fatal(err)
	}
	screen = p.Wait().Expect(1).Stdout
	for _, want := range []string{"goodbye\r\n", "TASK_KILLED", "Next time"} {
		if !strings.Contains(screen, want) {
			t.Errorf("no %q in %q", want, screen)
		}
	}
	return screen
}

func TestRunRedrawsOneLineOnATerminal(t *testing.T) {
	t.Parallel()
	const erase = "\r\x1b[K"
	colour := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for _, columns := range []int{120, 80, 70} {
		screen := colour.ReplaceAllString(runRowdy(t, columns, "MiB / 1.0 GiB"), "")
		if strings.Contains(strings.ReplaceAll(screen, erase, ""), "\x1b") {
			t.Errorf("the task's escape reached the terminal: %q", screen)
		}
		for line := range strings.Lines(screen) {
			drawn := strings.Split(line, erase)
			for _, erased := range drawn[:len(drawn)-1] {
				if erased != "" && !strings.Contains(erased, "cpu ") || utf8.RuneCountInString(strings.TrimSuffix(erased, "^C")) >= columns {
					t.Errorf("in %d columns, erased %q", columns, erased)
				}
			}
			if stays := drawn[len(drawn)-1]; strings.Contains(stays, " / 1.0 GiB") {
				t.Errorf("a line of usage stays on the screen: %q", stays)
			}
		}
	}
}

func TestRunIsPlainUnderNoColor(t *testing.T) {
	t.Parallel()
	screen := runRowdy(t, 80, "MiB / 1.0 GiB", "NO_COLOR=1")
	if strings.ContainsAny(strings.ReplaceAll(screen, "\r\n", "\n"), "\x1b\r\a") {
		t.Errorf("colour or redrawing in %q", screen)
	}
}
