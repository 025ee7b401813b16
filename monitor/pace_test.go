package monitor

import (
	"testing"
	"time"
)

const mib = 1 << 20

// followed is what a pace did about a task whose memory is a function of time.
type followed struct {
	readings int
	steps    []uint64 // in MiB
	spent    time.Duration
	urgentAt time.Duration // the last reading that the budget did not apply to
}

func follow(length, cost time.Duration, limit uint64, resident func(time.Duration) uint64) (f followed) {
	var w memoryWatch
	for at := time.Duration(0); at < length; at += w.pace.wait() {
		before := w.last
		now := memoryReading{at: at, resident: resident(at), limit: limit}
		now.faulted = before.faulted + minus(now.resident, before.resident)
		w.observe(now)
		w.pace.cost = cost
		w.pace.spend(cost)
		f.readings, f.spent = f.readings+1, f.spent+cost
		if w.pace.urgent {
			f.urgentAt = at
		}
		if w.pace.step(before, now) {
			f.steps = append(f.steps, now.resident/mib)
			w.observe(now) // a sample reads memory again
		}
	}
	return f
}

func TestIdleTaskIsLeftAlone(t *testing.T) {
	idle := func(time.Duration) uint64 { return 20 * mib }
	hour, day := follow(time.Hour, wakeCost, 128*mib, idle), follow(24*time.Hour, wakeCost, 128*mib, idle)
	if day.readings-hour.readings > 20 || len(day.steps) > 0 {
		t.Errorf("in an hour: %+v; in a day: %+v", hour, day)
	}
}

func TestComputingTaskIsStillWatched(t *testing.T) {
	p := pace{busy: true}
	still := memoryReading{at: time.Hour, resident: 20 * mib}
	if p.observe(still, still, still.resident, false); p.wait() != busyPeriod {
		t.Errorf("it is read every %v", p.wait())
	}
}

func TestSawtoothStaysWithinTheBudget(t *testing.T) {
	const length = 10 * time.Minute
	saw := func(at time.Duration) uint64 { return uint64(at%time.Second) * 950 * mib / uint64(time.Second) }
	for _, cost := range []time.Duration{wakeCost, time.Millisecond, 10 * time.Millisecond} {
		f := follow(length, cost, 1000*mib, saw)
		if f.spent > length/300 || len(f.steps) > 10*int(length/idlePeriod) {
			t.Errorf("at %v a reading: %v spent, %d samples", cost, f.spent, len(f.steps))
		}
	}
}

func TestClimbIsFollowedIntoItsLastTenth(t *testing.T) {
	for _, length := range []time.Duration{500 * time.Millisecond, 3 * time.Second, time.Minute} {
		f := follow(length, wakeCost, 1000*mib, func(at time.Duration) uint64 { return uint64(at.Seconds() / length.Seconds() * 1000 * mib) })
		if n := len(f.steps); n < 7 || n > 11 || f.steps[n-1] < 970 {
			t.Errorf("in %v: %v", length, f.steps)
		}
	}
}

// On a busy machine a task climbs only while it has a core.
func TestClimbIsFollowedAcrossPauses(t *testing.T) {
	const needs, slice = 300 * time.Millisecond, 20 * time.Millisecond
	for pause := time.Millisecond; pause <= 60*time.Millisecond; pause += time.Millisecond {
		turn := slice + pause
		f := follow(needs/slice*turn, wakeCost, 1000*mib, func(at time.Duration) uint64 {
			ran := at/turn*slice + min(at%turn, slice)
			return uint64(ran.Seconds() / needs.Seconds() * 1000 * mib)
		})
		if n := len(f.steps); n < 6 || f.steps[n-1] < 970 {
			t.Errorf("with pauses of %v: %v", pause, f.steps)
		}
	}
}

func TestEarlyReadingDoesNotPutOffTheNext(t *testing.T) {
	for _, limit := range []uint64{0, 400 * mib, 100_000 * mib} {
		var w memoryWatch
		w.observe(memoryReading{at: time.Second, resident: 10 * mib, limit: limit})
		rising := memoryReading{at: time.Second + activePeriod, resident: 200 * mib, limit: limit}
		w.observe(rising)
		want := w.pace.wait()
		rising.at += urgentPeriod / 2
		if w.observe(rising); w.pace.wait() != want || want > risingPeriod {
			t.Errorf("with a limit of %d MiB, the wait went from %v to %v", limit/mib, want, w.pace.wait())
		}
	}
}

func TestClimbThatStopsShortIsSoonLeftAlone(t *testing.T) {
	const climb = 500 * time.Millisecond
	resident := func(at time.Duration) uint64 { return uint64(min(at.Seconds()/climb.Seconds(), 0.998) * 1000 * mib) }
	during, after := follow(climb, wakeCost, 1000*mib, resident), follow(climb+activePeriod, wakeCost, 1000*mib, resident)
	if more := after.readings - during.readings; more > 15 {
		t.Errorf("%d readings just after it stopped", more)
	}
	if late := follow(time.Hour, wakeCost, 1000*mib, resident).urgentAt - climb; late > activePeriod {
		t.Errorf("still urgent %v after it stopped", late)
	}
}

func TestGrowthThatIsNoApproachStaysWithinTheBudget(t *testing.T) {
	const length = 5 * time.Minute
	for turn := 40 * time.Millisecond; turn <= 80*time.Millisecond; turn += 10 * time.Millisecond {
		for name, resident := range map[string]func(time.Duration) uint64{
			"a buffer and a slow leak": func(at time.Duration) uint64 {
				return 800*mib + uint64(at/turn)*(16<<10) + uint64(at%turn)*64*mib/uint64(turn)
			},
			"steps above a reservation": func(at time.Duration) uint64 { return 1000*mib + uint64(at/turn)*5*mib },
			"a climb above it":          func(at time.Duration) uint64 { return 1000*mib + uint64(at.Seconds()*100*mib) },
		} {
			if f := follow(length, wakeCost, 1000*mib, resident); f.spent > length/300 {
				t.Errorf("%s, in turns of %v: %v spent", name, turn, f.spent)
			}
		}
	}
}
