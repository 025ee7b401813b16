package checkpoint

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/dewar/dewar/proto/thermos"
)

// step returns a record of process "a" with every field that any state needs.
func step(seq int64, state RunState) *thermos.RunnerCkpt {
	return &thermos.RunnerCkpt{ProcessStatus: &thermos.ProcessStatus{
		Process: new("a"), Seq: &seq, State: new(thermos.ProcessState(state)),
		CoordinatorPid: new(int32(10)), ForkTime: new(1.0), Pid: new(int32(11)), StartTime: new(2.25),
		ReturnCode: new(int32(-9)), StopTime: new(3.5),
	}}
}

func status(state TaskState) *thermos.RunnerCkpt {
	return &thermos.RunnerCkpt{TaskStatus: &thermos.TaskStatus{State: new(thermos.TaskState(state))}}
}

func header() *thermos.RunnerCkpt {
	return &thermos.RunnerCkpt{RunnerHeader: &thermos.RunnerHeader{TaskID: new("t")}}
}

func steps(states ...RunState) (records []*thermos.RunnerCkpt) {
	for seq, state := range states {
		records = append(records, step(int64(seq), state))
	}
	return records
}

func folded(t *testing.T, records ...*thermos.RunnerCkpt) *State {
	t.Helper()
	var state State
	for _, record := range records {
		if err := state.Apply(record); err != nil {
			t.Fatal(err)
		}
	}
	return &state
}

// refuses checks that record is refused after history, and changes nothing.
func refuses(t *testing.T, history []*thermos.RunnerCkpt, record *thermos.RunnerCkpt, reason string) {
	t.Helper()
	state := folded(t, history...)
	if err := state.Apply(record); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %v, want an error with %q", err, reason)
	}
	if diff := diffStates(folded(t, history...), state); diff != "" {
		t.Errorf("the refusal (%s) changed the state:\n%s", reason, diff)
	}
}

// The table is that of _update_process_state in Thermos's ckpt.py.
func TestEveryProcessTransition(t *testing.T) {
	all := []RunState{RunWaiting, RunForked, RunRunning, RunSuccess, RunKilled, RunFailed, RunLost}
	for _, c := range []struct{ history, allowed []RunState }{
		{nil, []RunState{RunWaiting}},
		{[]RunState{RunWaiting}, []RunState{RunForked, RunFailed}},
		{[]RunState{RunWaiting, RunForked}, []RunState{RunRunning, RunKilled, RunLost}},
		{[]RunState{RunWaiting, RunForked, RunRunning}, []RunState{RunSuccess, RunKilled, RunFailed, RunLost}},
		{[]RunState{RunWaiting, RunForked, RunRunning, RunSuccess}, []RunState{RunWaiting}},
		{[]RunState{RunWaiting, RunForked, RunKilled}, []RunState{RunWaiting}},
		{[]RunState{RunWaiting, RunFailed}, []RunState{RunWaiting}},
		{[]RunState{RunWaiting, RunForked, RunLost}, []RunState{RunWaiting}},
	} {
		for _, next := range all {
			record := step(int64(len(c.history)), next)
			switch {
			case slices.Contains(c.allowed, next):
				if got := folded(t, append(steps(c.history...), record)...).Process("a").Last().State; got != next {
					t.Errorf("%v after %v gave %v", next, c.history, got)
				}
			case c.history == nil:
				refuses(t, nil, record, next.String()+" before WAITING")
			default:
				refuses(t, steps(c.history...), record, next.String()+" after "+c.history[len(c.history)-1].String())
			}
		}
		refuses(t, steps(c.history...), step(int64(len(c.history)), 7), "unknown state 7")
	}
}

func TestRequiredFields(t *testing.T) {
	type update = thermos.ProcessStatus
	running := []RunState{RunWaiting, RunForked, RunRunning}
	for _, c := range []struct {
		history []RunState
		next    RunState
		drop    func(*update)
	}{
		{nil, RunWaiting, func(u *update) { u.Process = nil }},
		{nil, RunWaiting, func(u *update) { u.Seq = nil }},
		{nil, RunWaiting, func(u *update) { u.State = nil }},
		{running[:1], RunForked, func(u *update) { u.ForkTime = nil }},
		{running[:1], RunForked, func(u *update) { u.CoordinatorPid = nil }},
		{running[:2], RunRunning, func(u *update) { u.StartTime = nil }},
		{running[:2], RunRunning, func(u *update) { u.Pid = nil }},
		{running, RunSuccess, func(u *update) { u.StopTime = nil }},
		{running, RunSuccess, func(u *update) { u.ReturnCode = nil }},
		{running, RunKilled, func(u *update) { u.StopTime = nil }},
		{running, RunKilled, func(u *update) { u.ReturnCode = nil }},
	} {
		record := step(int64(len(c.history)), c.next)
		c.drop(record.ProcessStatus)
		refuses(t, steps(c.history...), record, "without")
	}
	for _, end := range []RunState{RunFailed, RunLost} {
		record := step(3, end)
		record.ProcessStatus.StopTime, record.ProcessStatus.ReturnCode = nil, nil
		if run := folded(t, append(steps(running...), record)...).Process("a").Last(); run.ReturnCode != nil || !run.Stopped.IsZero() {
			t.Errorf("a bare %v gave %+v", end, run)
		}
	}
}

func TestSequenceNumbersRiseByOne(t *testing.T) {
	refuses(t, steps(RunWaiting), step(0, RunForked), "sequence number 0 after 0")
	refuses(t, steps(RunWaiting), step(2, RunForked), "sequence number 2 after 0")
	refuses(t, steps(RunWaiting, RunFailed), step(0, RunWaiting), "sequence number 0 after 1")

	// Each process counts for itself, from any number.
	other := step(40, RunWaiting)
	other.ProcessStatus.Process = new("b")
	if state := folded(t, step(0, RunWaiting), other, step(1, RunForked)); state.Process("b").Seq != 40 || state.Process("a").Seq != 1 {
		t.Errorf("%+v and %+v", state.Process("a"), state.Process("b"))
	}
}

func TestTaskRecords(t *testing.T) {
	refuses(t, []*thermos.RunnerCkpt{header()}, header(), "a second header")
	refuses(t, nil, &thermos.RunnerCkpt{}, "an empty record")
	refuses(t, nil, &thermos.RunnerCkpt{TaskStatus: &thermos.TaskStatus{}}, "without a known state")
	refuses(t, nil, status(-1), "without a known state")
	refuses(t, nil, status(7), "without a known state")

	// Thermos leaves the task's transitions unchecked, and a kill repeats a state.
	state := folded(t, status(TaskActive), status(TaskActive), status(TaskSuccess), status(TaskCleaning))
	if len(state.Statuses) != 4 || state.Current().State != TaskCleaning {
		t.Errorf("%+v", state.Statuses)
	}
}

func TestARefusalQuotesLittleOfAName(t *testing.T) {
	record := step(0, RunRunning)
	record.ProcessStatus.Process = new("\x1b[2J" + strings.Repeat("n", 1<<20))
	if err := new(State).Apply(record); err == nil || len(err.Error()) > 200 || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("%.300q", err)
	}
}

// Viewers put these figures into JSON, which holds no NaN and no year 10000.
func TestImplausibleFiguresAreUnknown(t *testing.T) {
	for _, millis := range []*int64{nil, new(int64(0)), new(int64(-1)), new(int64(math.MaxInt64))} {
		h, s := header(), status(TaskActive)
		h.RunnerHeader.LaunchTimeMs, s.TaskStatus.TimestampMs = millis, millis
		if state := folded(t, h, s); !state.Header.Launched.IsZero() || !state.Current().Time.IsZero() {
			t.Errorf("launched %v, status at %v", state.Header.Launched, state.Current().Time)
		}
	}
	for _, figure := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1} {
		h, forked := header(), step(1, RunForked)
		h.RunnerHeader.Cpus, forked.ProcessStatus.ForkTime = &figure, &figure
		h.RunnerHeader.MemBytes, h.RunnerHeader.DiskBytes, h.RunnerHeader.Gpus = new(int64(-1)), new(int64(-1)), new(int32(-1))
		state := folded(t, h, step(0, RunWaiting), forked)
		if h := state.Header; h.CPUs != 0 || h.MemBytes != 0 || h.DiskBytes != 0 || h.GPUs != 0 {
			t.Errorf("%v gave %+v", figure, h)
		}
		if started := state.Process("a").Last().Started; !started.IsZero() {
			t.Errorf("%v gave a start at %v", figure, started)
		}
	}
	for _, outcome := range []thermos.TaskState{thermos.TaskState_FINALIZING, 99} {
		s := status(TaskCleaning)
		s.TaskStatus.Outcome = &outcome
		if got := folded(t, s).Current().Outcome; got != TaskActive {
			t.Errorf("outcome %d became %v", outcome, got)
		}
	}
}
