package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/sys/lineage"
	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
)

// successor returns an engine for the one process "p", whose checkpoint holds
// what an earlier runner wrote.
func successor(t *testing.T, write func(*journal.Journal)) *engine {
	t.Helper()
	sandbox, err := dirfd.Open(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { sandbox.Close() })
	place := journal.Place{Sandbox: sandbox, TaskID: "id"}
	file, err := place.Create()
	testenv.Must(t, err)
	t.Cleanup(func() { file.Close() })
	testenv.Must(t, journal.Begin(file, &thermos.RunnerHeader{TaskID: new("id")}, 1))
	earlier, err := journal.Open(place, file, 0)
	testenv.Must(t, err)
	write(earlier)
	e := &engine{spec: wire.Spec{Processes: []wire.Process{{Name: "p"}}}, running: map[int]*run{}}
	e.journal, err = journal.Open(place, file, 0)
	testenv.Must(t, err)
	return e
}

func TestAdoption(t *testing.T) {
	waiting := func(j *journal.Journal) { j.Waiting("p") }
	running := func(j *journal.Journal) { waiting(j); j.Running("p", 100) }
	exited := func(j *journal.Journal) { running(j); j.Exited("p", 0, false) }
	again := func(j *journal.Journal) { exited(j); waiting(j) }
	first, receipt := lineage.New(0, 0), map[uint64]int{receiptKey(0, 0): 100}
	type stats = []proctree.Stat

	for name, c := range map[string]struct {
		recorded      func(*journal.Journal)
		alive, reaped stats
		receipt       map[uint64]int
		want          string
	}{
		"not due yet":               {func(*journal.Journal) {}, nil, nil, nil, ""},
		"never forked":              {waiting, nil, nil, nil, "WAITING, to start"},
		"forked, with no pid noted": {waiting, stats{{PID: 100, Mark: first}}, nil, receipt, "RUNNING, adopted 100"},
		"and without its mark":      {waiting, stats{{PID: 99}, {PID: 100}}, nil, receipt, "RUNNING, adopted 100"},
		"forked, and already ended": {waiting, stats{{PID: 101, Mark: first}}, stats{{PID: 100}}, receipt, "RUNNING, adopted 100"},
		"forked, and not found":     {waiting, nil, nil, receipt, "LOST"},
		"a mark is no fork":         {waiting, stats{{PID: 100, Mark: first}}, nil, nil, "WAITING, to start"},
		"not another process":       {waiting, stats{{PID: 100}}, nil, map[uint64]int{receiptKey(1, 0): 100}, "WAITING, to start"},
		"not an earlier run":        {again, stats{{PID: 101, Mark: first}}, nil, receipt, "WAITING, to start"},
		"the second run":            {again, stats{{PID: 101, Mark: first}, {PID: 200}}, nil, map[uint64]int{receiptKey(0, 1): 200}, "RUNNING, adopted 200"},
		"running":                   {running, stats{{PID: 100, Mark: first}}, nil, nil, "RUNNING, adopted 100"},
		"running without its mark":  {running, stats{{PID: 100}}, nil, nil, "RUNNING, adopted 100"},
		"reaped by the executor":    {running, nil, stats{{PID: 100, Mark: first}}, nil, "RUNNING, adopted 100"},
		"only its child is found":   {running, stats{{PID: 101, Group: 100, Mark: first}}, nil, nil, "LOST"},
		"ended":                     {exited, nil, nil, nil, "SUCCESS"},
		"ended, leaving its group":  {exited, stats{{PID: 101, Group: 100, Mark: first}}, nil, nil, "SUCCESS, leftovers 100"},
		"or an unmarked member":     {exited, stats{{PID: 101, Group: 100}}, nil, nil, "SUCCESS, leftovers 100"},
		"ended, leaving a daemon":   {exited, stats{{PID: 101, Group: 101, Mark: first}}, nil, nil, "SUCCESS"},
		"its group's id is reused":  {exited, stats{{PID: 100, Group: 100, Mark: lineage.New(1, 0)}}, nil, nil, "SUCCESS"},
	} {
		t.Run(name, func(t *testing.T) {
			e, prior, got := successor(t, c.recorded), newInherited(c.alive), ""
			for _, stat := range c.reaped {
				prior.add(stat)
			}
			forked := e.adopt(0, prior, func(key uint64) (int, bool) { return c.receipt[key], c.receipt[key] != 0 })
			if p := e.journal.State.Process("p"); p != nil {
				got = p.Last().State.String()
			}
			if !forked {
				got += ", to start"
			}
			for pid := range e.running {
				got += fmt.Sprint(", adopted ", pid)
				if recorded := e.journal.State.Process("p").Last().PID; recorded != pid {
					t.Errorf("the checkpoint has pid %d", recorded)
				}
			}
			for _, group := range e.leftovers {
				got += fmt.Sprint(", leftovers ", group.run.pid)
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheDeadlineThatASuccessorFinds(t *testing.T) {
	killed := wire.Outcome{State: checkpoint.TaskKilled, Cause: "killed", Reason: checkpoint.ReasonKilled}
	finished := wire.Outcome{State: checkpoint.TaskSuccess, Cause: "finished", Reason: checkpoint.ReasonFinished, HasExitCode: true}
	const finalizationWait = 30
	// Times are from the start of CLEANING.
	for name, c := range map[string]struct {
		outcome wire.Outcome
		stop    *wire.Stop
		want    time.Duration
	}{
		"no stop":                       {finished, nil, finalizationWait},
		"a stop replaces the wait":      {killed, &wire.Stop{Outcome: killed, Asked: -1, Deadline: 60}, 60},
		"or shortens it":                {killed, &wire.Stop{Outcome: killed, Asked: -1, Deadline: 5}, 5},
		"a late stop adds nothing":      {finished, &wire.Stop{Outcome: finished, Asked: 1, Deadline: 60}, finalizationWait},
		"a late stop shortens":          {finished, &wire.Stop{Outcome: finished, Asked: 1, Deadline: 5}, 5},
		"a stop that was not the cause": {finished, &wire.Stop{Outcome: killed, Asked: -1, Deadline: 60}, finalizationWait},
	} {
		e := successor(t, func(j *journal.Journal) { j.Cleaning(c.outcome); j.Finalizing() })
		start := e.cleaning().Monotonic
		e.spec.FinalizationWait = finalizationWait
		if c.stop != nil {
			e.stop = &wire.Stop{Outcome: c.stop.Outcome, Asked: start + c.stop.Asked, Deadline: start + c.stop.Deadline}
		}
		if got := e.deadline() - start; got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
