package integration

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The tests in this file know nothing of their cluster, so that "make test-mesos"
// can run them on a real one. Its agents need bash and coreutils.

func countTo(n int) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func TestAnyClusterShowsACommandThatEndsAtOnce(t *testing.T) {
	t.Parallel()
	r := anyCluster(t).submit("--", "sh", "-c", `printf '%s\n' "$0"; echo complaint >&2`, "two  words {{x}}")
	r.Expect(0, "reserving cpu 0.50, memory 256", "launching on", "complaint\n", "TASK_FINISHED", "Next time, reserve")
	wantStdout(t, r, "two  words {{x}}\n")
}

func TestAnyClusterReportsAFailure(t *testing.T) {
	t.Parallel()
	r := anyCluster(t).submit("--", "sh", "-c", "printf unfinished; exit 3").Expect(1, "TASK_FAILED", "main exited with")
	wantStdout(t, r, "unfinished")
}

func TestAnyClusterTakesTheMesosLayoutAndPassesOnTheExitCode(t *testing.T) {
	t.Parallel()
	r := anyCluster(t).submit("--layout", "mesos", "--task-exit-code", "--", "sh", "-c", `[ . -ef "$MESOS_SANDBOX" ] && seq 3; exit 42`)
	wantStdout(t, r.Expect(42), countTo(3))
}

func TestAnyClusterDeliversOutputByteForByte(t *testing.T) {
	t.Parallel()
	r := anyCluster(t).submit("--", "sh", "-c", `seq 400000; printf '\000\377\303\033"\\'`).Expect(0)
	wantStdout(t, r, countTo(400000)+"\x00\xff\xc3\x1b\"\\")
}

func TestAnyClusterFollowsRotationAndTheConsole(t *testing.T) {
	t.Parallel()
	c := anyCluster(t)
	r := c.submit("--runner-logger-mode", "rotate", "--runner-rotate-log-size-mb", "1", "--runner-rotate-log-backups", "9",
		"--", "sh", "-c", "seq 200000; sleep 0.3; seq 200001 700000")
	wantStdout(t, r.Expect(0), countTo(700000))

	// Mesos may write to the console too.
	r = c.submit("--runner-logger-destination", "console", "--", "seq", "3").Expect(0)
	if !strings.HasSuffix(r.Stdout, countTo(3)) {
		t.Error(r)
	}
}

func TestAnyClusterRunsATaskWithPortsAndRetries(t *testing.T) {
	t.Parallel()
	c := anyCluster(t)
	r := c.submit(c.Write("task.yaml", `
name: steps
processes:
  - {name: flaky, max_failures: 2, min_duration: 0, cmdline: 'echo try; [ -e tried ] || ! touch tried'}
  - {name: ports, cmdline: 'echo {{thermos.ports[admin]}} {{thermos.ports[http]}}'}
constraints: [{order: [flaky, ports]}]
`)).Expect(0)
	ports := regexp.MustCompile(`with ports admin:(\d+) http:(\d+)`).FindStringSubmatch(r.Stderr)
	if ports == nil || ports[1] == ports[2] {
		t.Fatal(r)
	}
	wantStdout(t, r, fmt.Sprintf("flaky | try\nflaky | try\nports | %s %s\n", ports[1], ports[2]))
}

func TestAnyClusterRunsAnAuroraJob(t *testing.T) {
	t.Parallel()
	c := anyCluster(t)
	r := c.submit("--instance", "3", c.Write("job.yaml", `
announce: {portmap: {web: http}}
task: {processes: [{name: main, cmdline: 'echo {{mesos.instance}} {{thermos.ports[web]}}'}]}
`)).Expect(0)
	port := regexp.MustCompile(`with ports http:(\d+)`).FindStringSubmatch(r.Stderr)
	if port == nil {
		t.Fatal(r)
	}
	wantStdout(t, r, "3 "+port[1]+"\n")
}

func TestAnyClusterShowsUsageLiveAndKillsOnInterrupt(t *testing.T) {
	t.Parallel()
	c := anyCluster(t)
	p := c.start("--task-process-collection-interval-secs", "0.2", "--task-usage-report-interval-secs", "0.2", c.Write("task.yaml", `
name: service
resources: {cpu: 0.25, ram: 64MB, disk: 16MB}
processes:
  - {name: serve, cmdline: 'echo serving; sleep 600'}
  - {name: tidy, final: true, cmdline: 'echo tidied'}
`))
	p.Await("serve | serving")
	p.Await(" / 0.25   memory ")
	p.Signal(os.Interrupt)
	wantStdout(t, p.Wait().Expect(1, "interrupt again", "TASK_KILLED"), "serve | serving\ntidy  | tidied\n")
}

func TestAnyClusterEnforcesDisk(t *testing.T) {
	t.Parallel()
	r := anyCluster(t).submit("--disk", "5", "--task-disk-collection-interval-secs", "0.2",
		"--", "sh", "-c", "head -c 9000000 /dev/urandom > big; sleep 600")
	if r.Expect(1, "REASON_CONTAINER_LIMITATION_DISK", "Disk limit exceeded"); strings.Contains(r.Stderr, "only the default") {
		t.Error(r)
	}
}

func TestAnyClusterSaysWhenTheExecutorIsNotInstalled(t *testing.T) {
	t.Parallel()
	anyCluster(t).submit("--executor-uri=", "--executor-path", "/nonexistent/dewar", "--", "true").
		Expect(1, "Dewar is not installed at /nonexistent/dewar on ", "Failed to execute '/nonexistent/dewar': No such file")
}

func TestAnyClusterSaysWhyNoOfferFits(t *testing.T) {
	t.Parallel()
	p := anyCluster(t).start("--cpus", "100000", "--", "true")
	p.Await("interrupt to give up")
	p.Signal(os.Interrupt)
	p.Wait().Expect(1, "no offer fits: the task and its executor need cpus 100000.1,", " short)", "stopped before the task was launched")
}
