package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

var (
	rounds    = flag.Int("rounds", 60, "how many rounds of the fault campaign to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the campaign's first round; each next round adds one")
)

// A seed fixes a round's task, its faults and their moments. What the task is
// doing at those moments is up to the machine.
func TestCampaign(t *testing.T) {
	t.Parallel()
	var tally tally
	t.Cleanup(func() { t.Log(tally.counts) })
	for i := range uint64(*rounds) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			playRound(t, seed, &tally)
		})
	}
}

// tally counts the faults that really struck.
type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) {
	t.Lock()
	defer t.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += n
}

func playRound(t *testing.T, seed uint64, tally *tally) {
	rng := rand.New(rand.NewPCG(seed, 0))
	g, m := randomGraph(rng), harness.New(t, "faults")
	var points []string
	for range rng.IntN(2) * rng.IntN(9) {
		points = append(points, fmt.Sprint(1+rng.IntN(30)))
	}
	s := setup{agent: crashAt(strings.Join(points, ","))}
	s.agent.NoCgroups, s.agent.DomainSocket, s.agent.Authenticate = rng.IntN(4) == 0, rng.IntN(4) == 0, rng.IntN(4) == 0
	if rng.IntN(3) == 0 {
		s.faults = flakyAgent(rand.New(rand.NewPCG(seed, 1)), tally)
	}
	// An agent that has forgotten the task never makes up for a lost last
	// acknowledgement, and the executor would wait its full minute.
	s.faults.SchedulerAway = true
	var disk smallDisk
	if rng.IntN(10) == 0 {
		disk = newSmallDisk(t, m)
		s.agent.WorkDir = string(disk)
		// Any run may now fail, and an ephemeral would hide the deadlock for ever.
		g.processes = slices.DeleteFunc(g.processes, func(p process) bool { return p.ephemeral })
	}
	limits := drawLimits(t, rand.New(rand.NewPCG(seed, 2)), g, tally)
	s.change = afterShell(limits.shell)
	r := startPlan(t, m, m.PlanTask(g.json(t), "--task_process_collection_interval_secs=0.05"), s)
	t.Logf("%+v, runners dying at %v, %+v", g, points, limits)

	if disk != "" && limits.pidless > 0 {
		r.reserveLog() // which alone tells a starved successor from a crash
	}
	squeezed := limits.squeeze(r, tally)
	stopped := strike(r, rng, disk, tally)
	squeezed()
	testenv.Until(t, "the executor's exit", r.exited)
	tally.add("rounds", 1)
	tally.add("runner deaths", r.deaths())
	tally.add("starts that waited for a pid", strings.Count(r.Files.Read("../stderr"), "waits for room"))
	tally.add("successors that waited for a pid", strings.Count(r.Files.Read("../stderr"), "waiting for room"))
	verifyOneEnd(r)
	r.verifyNothingIsLeft()
	recorded, _ := filepath.Glob(filepath.Join(r.Sandbox, checkpoint.RecordsDir, "*", checkpoint.RunnerFile))
	switch {
	case disk != "" && len(recorded) > 0:
		r.Files.State() // whatever was written must replay
	case disk != "":
	case !stopped:
		g.verifyUndisturbed(r)
	case len(recorded) > 0:
		g.verifyCutShort(r)
	default:
		r.wantFile(checkpoint.LogsDir, false)
	}
}

// reserveLog allots the executor's log its space, so that it stays whole on a full disk.
func (r *rig) reserveLog() {
	log, err := os.OpenFile(filepath.Join(r.Sandbox, "stderr"), os.O_WRONLY, 0)
	testenv.Must(r.t, err)
	testenv.Must(r.t, errors.Join(unix.Fallocate(int(log.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 1<<20), log.Close()))
}

// roundLimits are what a round's executor shares with its task.
type roundLimits struct {
	shell string // sets the executor's rlimits
	// No process or thread can be made for the time pidless, from pidlessAfter into the task.
	pidlessAfter, pidless time.Duration
}

// drawLimits also chooses the commands that some of g's processes run under.
func drawLimits(t *testing.T, rng *rand.Rand, g *graph, tally *tally) roundLimits {
	l := roundLimits{shell: "true"}
	under := []string{"ulimit", "su", "sudo", "", "", ""}[rng.IntN(6)]
	if under != "" {
		needUnmarker(t, under)
		g.unmark(rng, under)
		tally.add("tasks under "+under, 1)
	}
	// su and sudo fail if they cannot fork, or restore the limits. Bash tries again.
	if under == "su" || under == "sudo" {
		return l
	}
	if rng.IntN(3) == 0 {
		l.shell = rlimits()[rng.IntN(len(rlimits()))]
		tally.add("low rlimits", 1)
	}
	if rng.IntN(3) == 0 {
		// Go asks for a thread for 200 ms before it gives up.
		l.pidlessAfter, l.pidless = time.Duration(rng.IntN(50))*time.Millisecond, time.Duration(250+rng.IntN(500))*time.Millisecond
	}
	return l
}

// squeeze takes the container's pids away for a while, beside the other faults.
func (l roundLimits) squeeze(r *rig, tally *tally) (wait func()) {
	file := r.cgroupFile("pids.max")
	if l.pidless == 0 || file == "" {
		return func() {}
	}
	var done sync.WaitGroup
	done.Go(func() {
		for !slices.Contains(r.States(), mesos.TASK_RUNNING) && !r.exited() {
			time.Sleep(2 * time.Millisecond)
		}
		time.Sleep(l.pidlessAfter)
		// These fail once the container has gone.
		if os.WriteFile(file, []byte("0"), 0) == nil {
			tally.add("pids used up", 1)
			time.Sleep(l.pidless)
			_ = os.WriteFile(file, []byte("max"), 0)
		}
	})
	return done.Wait
}

// strike deals the faults that come from outside, and reports whether it asked
// for the task to be stopped. Its sleeps are the faults' moments, not waits.
func strike(r *rig, rng *rand.Rand, disk smallDisk, tally *tally) (stopped bool) {
	pause := func() bool {
		time.Sleep(time.Duration(rng.IntN(1+rng.IntN(150))) * time.Millisecond)
		return !r.exited()
	}
	if disk != "" && pause() {
		disk.fill(r.t)
		tally.add("full disks", 1)
	}
	for range rng.IntN(2) * rng.IntN(5) {
		if pause() {
			if runner := r.runner(); runner != nil {
				_ = errors.Join(runner.Signal(os.Kill), runner.Release()) // it may have just exited
			}
		}
	}
	if rng.IntN(5) == 0 {
		// An agent that restarts before its LAUNCH has arrived loses the task by itself.
		testenv.Until(r.t, "the launch", func() bool { return r.Files.Has(".") || r.exited() })
		if pause() {
			r.agent.Stop()
			pause()
			testenv.Must(r.t, r.agent.Resume(time.Duration(rng.IntN(50))*time.Millisecond))
			<-r.agent.Recovered()
			tally.add("agent restarts", 1)
		}
	}
	choice := rng.IntN(8)
	if choice > 1 || !pause() {
		return false
	}
	if choice == 0 {
		r.Shutdown()
		tally.add("shutdowns", 1)
	} else if r.Kill(r.TaskID, nil) == nil {
		tally.add("kills", 1)
	}
	return true
}

// flakyAgent refuses or drops a few calls, and loses a few acknowledgements.
func flakyAgent(rng *rand.Rand, tally *tally) agent.Faults {
	var mu sync.Mutex
	left := 4
	draw := func(what string) (strikes bool, kind int) {
		mu.Lock()
		defer mu.Unlock()
		if left == 0 || rng.IntN(3) > 0 {
			return false, 0
		}
		left--
		tally.add(what, 1)
		return true, rng.IntN(3)
	}
	return agent.Faults{
		Call: func(call *api.Call) agent.Fault {
			strikes, kind := draw("refused or dropped calls")
			switch {
			case !strikes:
				return agent.Fault{}
			case kind == 0:
				return agent.Fault{Status: http.StatusServiceUnavailable}
			case kind == 1 || call.Type == api.Call_SUBSCRIBE: // whose lost reply would take the LAUNCH with it
				return agent.Fault{Drop: true}
			}
			return agent.Fault{DropReply: true}
		},
		LoseAck: func(mesos.TaskStatus) bool {
			strikes, _ := draw("lost acknowledgements")
			return strikes
		},
	}
}

// verifyOneEnd checks that the last update, and no other, is terminal, and that
// the executor sent it if the task ever reached it.
func verifyOneEnd(r *rig) {
	r.t.Helper()
	updates := r.Statuses()
	for i, status := range updates {
		if protocol.Terminal(status.GetState()) != (i == len(updates)-1) {
			r.t.Errorf("updates: %v", r.States())
		}
	}
	if last := updates[len(updates)-1]; last.GetSource() != mesos.SOURCE_EXECUTOR && r.Files.Has(".") {
		r.t.Errorf("the agent ended the task: %v", last)
	}
}
