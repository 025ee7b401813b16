package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

func numbered(from, to int) string {
	var text strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func TestTailPrintsTheLastLines(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Dewar("run", "--task-id=counting", m.Write("task.yaml", `
processes:
  - name: a
    max_failures: 2
    min_duration: 0
    cmdline: if [ -e ran ]; then seq 21 23; else touch ran; seq 20; echo oops >&2; exit 1; fi
  - {name: b, cmdline: printf last}
constraints: [{order: [a, b]}]`)).Expect(0)

	for args, want := range map[string][2]string{
		"count a":       {numbered(14, 23), "oops\n"},
		"-n 2 count a":  {numbered(22, 23), "oops\n"},
		"-n -1 count a": {numbered(1, 23), "oops\n"},
		"-n 0 count":    {"", ""},
		"-f count b":    {"last", ""},
		"-n 1 count":    {"a | 23\nb | last\n", "a | oops\n"},
	} {
		result := m.Dewar(append([]string{"tail", "--mesos-root", m.Root}, strings.Fields(args)...)...).Expect(0)
		if [2]string{result.Stdout, result.Stderr} != want {
			t.Errorf("want %q from %v", want, result)
		}
	}
	m.Dewar("tail", "counting", "c").Expect(1, `no process "c"; it has "a", "b"`)
	m.Dewar("tail", "--mesos-root", m.Root, "other").Expect(1, "other")
	m.Dewar("tail").Expect(2)
}

func TestTailFollowsRotationAndRestarts(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	run := m.Start("run", "--task-id=followed", m.Write("task.yaml", `
processes:
  - name: a
    max_failures: 3
    min_duration: 0
    logger: {mode: rotate, rotate: {log_size: 4096, backups: 200}}
    cmdline: |
      echo >> runs; n=$(($(wc -l < runs) * 10000))
      echo $((n - 9999))
      `+untilGo+`
      for ((i = n - 9998; i <= n; i++)); do echo $i; done
      ((n == 30000))`))
	run.Await("a started")
	tail := m.Start("tail", "-f", "followed")
	tail.Await("1\n")
	m.Sandbox().Touch("go")
	for _, result := range []harness.Result{run.Wait().Expect(0), tail.Wait().Expect(0)} {
		if result.Stdout != numbered(1, 30000) {
			t.Errorf("lines are lost or out of order in %v", result)
		}
	}
	if !m.Sandbox().Has(".logs/a/2/stdout.1") {
		t.Error("the log was not rotated")
	}
}
