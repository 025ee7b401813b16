package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

// graph is a task whose results are scripted, and so known without running it.
type graph struct {
	processes   []process // each after the one that it waits for
	concurrency int
}

type process struct {
	name, after string
	// results are the runs' exit codes, or minus a signal, up to the last run.
	results          []int
	maxFailures      int
	daemon, final    bool
	ephemeral        bool // it sleeps until it is stopped
	lines            int  // of output, in each run
	rotate           bool
	lingers, escapes bool // it leaves a child in its group, or outside
	pauseMillis      int
	under            string // one of unmarkers, or ""
}

// unmarkers run a script for bash without the mark that the runner gave it.
var unmarkers = map[string]string{
	"ulimit": "ulimit -m 100000; exec bash -c",
	"su":     "exec su root -s /bin/bash -c",
	"sudo":   "exec sudo bash -c",
}

// unmarked returns a command line that runs script under one of unmarkers.
func unmarked(under, script string) string {
	return unmarkers[under] + " '" + strings.ReplaceAll(script, "'", `'\''`) + "'"
}

// needUnmarker ends the test unless it can use one of unmarkers.
func needUnmarker(t *testing.T, under string) {
	t.Helper()
	if under != "ulimit" {
		testenv.Root(t)
		testenv.Program(t, under)
	}
}

// unmark puts about half of the processes under one of unmarkers.
func (g *graph) unmark(rng *rand.Rand, under string) {
	for i := range g.processes {
		// su turns its child's death by a signal into an exit code.
		if p := &g.processes[i]; rng.IntN(2) == 0 && !p.ephemeral && (under != "su" || !slices.Contains(p.results, -9)) {
			p.under = under
		}
	}
}

func (p *process) fails() bool { return !p.ephemeral && p.results[len(p.results)-1] != 0 }

func randomGraph(rng *rand.Rand) *graph {
	g := &graph{concurrency: rng.IntN(2) * rng.IntN(4)}
	ordinary, finals := 1+rng.IntN(6), rng.IntN(3)
	for i := range ordinary + finals {
		p := process{name: fmt.Sprint("p", i), final: i >= ordinary, lines: rng.IntN(3) * rng.IntN(400), rotate: rng.IntN(3) == 0,
			lingers: rng.IntN(5) == 0, escapes: rng.IntN(5) == 0, pauseMillis: rng.IntN(2) * rng.IntN(60)}
		p.daemon = rng.IntN(8) == 0
		p.script(rng)
		if i > 0 && rng.IntN(3) > 0 {
			if before := g.processes[rng.IntN(i)]; before.final == p.final && !before.daemon {
				p.after = before.name
			}
		}
		g.processes = append(g.processes, p)
	}
	// An ephemeral that never ends would hold a slot, or hide a deadlock, for ever.
	if _, blocked := g.expect(); g.concurrency == 0 && !blocked && rng.IntN(2) == 0 {
		g.processes = append(g.processes, process{name: "beside", ephemeral: true})
	}
	return g
}

func (p *process) script(rng *rand.Rand) {
	p.maxFailures = 1 + rng.IntN(3)
	for failures := 0; failures < p.maxFailures; {
		result := []int{0, 0, 0, 1 + rng.IntN(100), 1 + rng.IntN(100), -9}[rng.IntN(6)]
		p.results = append(p.results, result)
		if result > 0 {
			failures++
		} else if result == 0 && !p.daemon {
			return
		}
	}
}

// expect says which processes run, and whether an ordinary one never can.
func (g *graph) expect() (ran map[string]bool, blocked bool) {
	ran = map[string]bool{}
	finished := map[string]bool{"": true}
	for _, p := range g.processes {
		ran[p.name] = finished[p.after]
		finished[p.name] = ran[p.name] && !p.fails()
		blocked = blocked || (!ran[p.name] && !p.final)
	}
	return ran, blocked
}

// cmdline adds a line to the file NAME.runs in each run, and learns from that
// file which run it is. So a run that started twice would show.
func (p *process) cmdline() string {
	if p.ephemeral {
		return "exec sleep 600"
	}
	script := fmt.Sprintf("echo >> %[1]s.runs; mapfile runs < %[1]s.runs; results=(- %s); result=${results[${#runs[@]}]}\n",
		p.name, strings.Trim(fmt.Sprint(p.results), "[]"))
	if p.lingers {
		script += "sleep 600 &\n"
	}
	if p.escapes {
		script += "(setsid sleep 600 &)\n"
	}
	if p.pauseMillis > 0 {
		script += fmt.Sprintf("sleep 0.%03d\n", p.pauseMillis)
	}
	script += fmt.Sprintf(`for ((i = 0; i < %d; i++)); do echo "line $i"; done; ((result < 0)) && kill -KILL $$; exit $result`, p.lines)
	if p.under != "" {
		return unmarked(p.under, script)
	}
	return script
}

func (g *graph) json(t *testing.T) string {
	t.Helper()
	spec := task.New("graph")
	spec.MaxFailures, spec.MaxConcurrency = 0, g.concurrency
	for _, p := range g.processes {
		process := task.Process{Name: p.name, Cmdline: p.cmdline(), MaxFailures: p.maxFailures, Daemon: p.daemon, Ephemeral: p.ephemeral, Final: p.final}
		if p.rotate {
			process.Logger = task.NewLogger()
			process.Logger.Mode, process.Logger.Rotate = task.ModeRotate, task.Rotation{LogSizeBytes: int64(max(7, p.lines)), Backups: backups}
		}
		spec.Processes = append(spec.Processes, process)
		if p.after != "" {
			spec.Constraints = append(spec.Constraints, task.Constraint{Order: []string{p.after, p.name}})
		}
	}
	text, err := json.Marshal(spec)
	testenv.Must(t, err)
	return string(text)
}

// backups is enough to keep all of a process's output.
const backups = 12

// verifyUndisturbed checks that the task had the very life that its script gives it.
func (g *graph) verifyUndisturbed(r *rig) {
	r.t.Helper()
	ran, blocked := g.expect()
	end := mesos.TASK_FINISHED
	if blocked {
		end = mesos.TASK_FAILED
	}
	r.End(end)
	r.wantStates(mesos.TASK_STARTING, mesos.TASK_RUNNING, end)
	r.verifyCheckpoint()
	var stages []string
	for _, status := range r.Files.State().Statuses {
		stages = append(stages, status.State.String())
	}
	if got := strings.Join(stages, " "); got != "ACTIVE CLEANING FINALIZING "+map[bool]string{false: "SUCCESS", true: "FAILED"}[blocked] {
		r.t.Errorf("stages: %s", got)
	}
	for _, p := range g.processes {
		if !ran[p.name] {
			p.results = nil
		}
		if p.ephemeral {
			// The task may be over before its turn comes.
			if got := runs(r.Files.State(), p.name); got != "" && got != "-15" {
				r.t.Errorf("the runs of %s are %q", p.name, got)
			}
			continue
		}
		r.wantRuns(p.name, strings.Trim(fmt.Sprint(p.results), "[]"))
		if started := len(r.Files.Read(p.name + ".runs")); started != len(p.results) {
			r.t.Errorf("%s started %d times, want %d", p.name, started, len(p.results))
		}
		for run := range p.results {
			p.verifyOutput(r, run)
		}
	}
}

func (p *process) verifyOutput(r *rig, run int) {
	r.t.Helper()
	var got, want strings.Builder
	path := fmt.Sprintf(".logs/%s/%d/stdout", p.name, run)
	for age := backups; age > 0; age-- {
		got.WriteString(r.Files.Read(path + "." + strconv.Itoa(age)))
	}
	got.WriteString(r.Files.Read(path))
	for i := range p.lines {
		fmt.Fprintln(&want, "line", i)
	}
	if got.String() != want.String() {
		r.t.Errorf("%s has %d bytes, want %d:\n%.300s", path, got.Len(), want.Len(), got.String())
	}
}

// verifyCutShort checks a task that was stopped: what did run kept to its script.
func (g *graph) verifyCutShort(r *rig) {
	r.t.Helper()
	r.verifyCheckpoint()
	state := r.Files.State()
	if !state.Current().State.Terminal() {
		r.t.Errorf("the checkpoint ends %v", state.Current().State)
	}
	ran, _ := g.expect()
	for _, p := range g.processes {
		got := strings.Fields(runs(state, p.name))
		// The stop fails a run that is waiting for a pid, and that run has not started.
		if n := len(got); n > 0 && ran[p.name] && strings.Contains(state.Process(p.name).Last().StartError, "pids.max") {
			got = got[:n-1]
		}
		if started := len(r.Files.Read(p.name + ".runs")); started > len(got) || (len(got) > 0 && !ran[p.name]) {
			r.t.Errorf("%s started %d times, and has the runs %v", p.name, started, got)
		}
		for run, result := range got {
			stopped := run == len(got)-1 && (result == "-15" || result == "-9" || (p.under == "su" && result == "143"))
			if !stopped && (run >= len(p.results) || result != strconv.Itoa(p.results[run])) {
				r.t.Errorf("%s has the runs %v, and the script %v", p.name, got, p.results)
			}
		}
	}
}
