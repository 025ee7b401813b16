//go:build mesos && linux

package mesos

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// pausingLogger returns the flags for Mesos's logrotate logger. That reads nothing while
// logrotate runs, which here takes three seconds the first time.
func pausingLogger(t *testing.T) []string {
	t.Helper()
	testenv.Program(t, "logrotate")
	mesos, err := installed()
	testenv.Must(t, err)
	const library = "liblogrotate_container_logger.so"
	found, _ := filepath.Glob(filepath.Join(mesos.helpers, "../../lib*", library))
	built, _ := filepath.Glob(filepath.Join(mesos.helpers, ".libs", library))
	if found = append(found, built...); len(found) == 0 {
		testenv.Lacks(t, "needs Mesos's %s", library)
	}
	const options = "rotate 100\ncompress\nprerotate\n[ -e $1.1.gz ] || sleep 3\nendscript"
	const name = "org_apache_mesos_LogrotateContainerLogger"
	modules := fmt.Sprintf(`{"libraries": [{"file": %q, "modules": [{"name": %q, "parameters": [
		{"key": "launcher_dir", "value": %q}, {"key": "max_stdout_size", "value": "1MB"}, {"key": "logrotate_stdout_options", "value": %q}]}]}]}`,
		found[0], name, mesos.helpers, options)
	return []string{"--modules=" + modules, "--container_logger=" + name}
}

// countLogged counts the lines of a task's stdout and of its compressed backups, which must
// each be a number from 1 to last, and come as often as copies says. It is false until they do.
func (k *task) countLogged(last, copies int) bool {
	var parts []io.Reader
	backups, _ := filepath.Glob(k.Path + "/stdout.*.gz")
	for age := len(backups); age > 0; age-- {
		packed, _ := os.ReadFile(fmt.Sprintf("%s/stdout.%d.gz", k.Path, age))
		part, err := gzip.NewReader(strings.NewReader(string(packed)))
		if err != nil {
			return false // it is being rotated
		}
		parts = append(parts, part)
	}
	counts := make([]int, last+1)
	lines := bufio.NewScanner(io.MultiReader(append(parts, strings.NewReader(k.Read("../stdout")))...))
	for lines.Scan() {
		if n, err := strconv.Atoi(lines.Text()); err == nil && n >= 0 && n <= last {
			counts[n]++
		}
	}
	for _, count := range counts[1:] {
		if count != copies {
			return false
		}
	}
	return true
}

func TestALoggerThatPausesLosesNothing(t *testing.T) {
	t.Parallel()
	const last = 300_000
	// Each line is one write, so those of two members mix whole.
	line := fmt.Sprintf("for i in $(seq %d); do echo $i; done", last)
	s := newScheduler(t, sharedAgent(pausingLogger(t)...)(t))

	lone := s.launch(s.sentAs(harness.SingularityBare, line+"; echo broken >&2; exit 3"))
	members := s.launchAll(s.group(line, line))
	lone.ends("STARTING RUNNING FAILED", "broken")
	testenv.Until(t, "each line of the command", func() bool { return lone.countLogged(last, 1) })
	for _, member := range members {
		member.ends(finished, "")
	}
	testenv.Until(t, "each line of both members", func() bool { return members[0].countLogged(last, 2) })
}

func TestTheCopiesOfAGroupDoNotOverrunItsDisk(t *testing.T) {
	t.Parallel()
	lines := make([]string, 12)
	for i := range lines {
		// The agent measures twice a second.
		lines[i] = "yes 0123456789 | head -c 2M; sleep 3"
	}
	s := newScheduler(t, duAgent(t))
	p := s.group(lines...)
	for i := range p.tasks {
		p.tasks[i] = plan{tasks: p.tasks[i : i+1]}.reserve("disk", 2.1).tasks[0]
	}
	for _, member := range s.launchAll(p) {
		member.ends(finished, "")
	}
}
