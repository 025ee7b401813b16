package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// forEachUnmarker runs a test under each command that drops a run's mark.
func forEachUnmarker(t *testing.T, test func(t *testing.T, under string)) {
	for under := range unmarkers {
		t.Run(under, func(t *testing.T) {
			t.Parallel()
			needUnmarker(t, under)
			test(t, under)
		})
	}
}

// The third and fourth crash points are just before and after the first fork. An
// unmarked daemon of another run must not be taken for a run that never started.
func TestAnUnmarkedRunStartsOnce(t *testing.T) {
	t.Parallel()
	forEachUnmarker(t, func(t *testing.T, under string) {
		g := &graph{processes: []process{
			{name: "first", results: []int{0}, under: under, escapes: true},
			{name: "second", results: []int{3, 0}, maxFailures: 2, under: under, lines: 1},
		}}
		for _, points := range []string{"3", "4", "11", "12", "4,1", "4,7", "4,8"} {
			r := start(t, g.json(t), setup{agent: crashAt(points)})
			g.verifyUndisturbed(r)
			if want := strings.Count(points, ",") + 1; r.deaths() != want {
				t.Errorf("%d deaths at the points %s", r.deaths(), points)
			}
		}
	})
}

func TestAnUnmarkedDaemonGetsSIGTERMAfterARunnersDeath(t *testing.T) {
	t.Parallel()
	forEachUnmarker(t, func(t *testing.T, under string) {
		// It takes its time, as a server that saves its state does.
		const daemon = `setsid bash -c 'trap "sleep 0.1; touch saved; exit" TERM; touch daemon; sleep 600 & wait' >/dev/null 2>&1 &`
		r := start(t, fmt.Sprintf(`{"processes": [{"name": "p", "cmdline": %q}, {"name": "f", "final": true, "cmdline": %q}]}`,
			"("+unmarked(under, daemon)+"); "+gate, "until [ -e saved ]; do sleep 0.02; done"), setup{})
		r.Files.Await("daemon")
		r.Files.Await("up")
		r.signalRunner(syscall.SIGKILL)
		r.finishes()
		r.wantFile("saved", true)
	})
}

func TestASuccessorLeavesAHealthCheckAlone(t *testing.T) {
	t.Parallel()
	r := startChecked(t, `trap 'touch signalled' TERM; touch checking; sleep 600 & wait`, setup{})
	r.Files.Await("checking")
	r.signalRunner(syscall.SIGKILL)
	testenv.Until(t, "a successor at work", func() bool { return isLocked(t, r.Files.Checkpoint()) })
	r.Files.Touch("go")
	r.End(mesos.TASK_FINISHED)
	r.wantFile("signalled", false)
}
