package disk

import (
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestPeakIsFollowedBetweenSamples(t *testing.T) {
	const fill = "head -c 8388608 /dev/zero"
	for name, test := range map[string]struct {
		limit         int64
		hold, release string
	}{
		"named":                  {0, fill + " >scratch", "rm scratch"},
		"deleted":                {0, "exec 3>scratch; rm scratch; " + fill + " >&3", "exec 3>&-"},
		"named with a limit":     {1 << 40, fill + " >scratch", "rm scratch"},
		"deleted with a limit":   {1 << 40, "exec 3>scratch; rm scratch; " + fill + " >&3", "exec 3>&-"},
		"in a renewed directory": {0, `rm -r "$PWD"; mkdir "$PWD"; cd "$PWD"; ` + fill + " >scratch", "rm scratch"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			pids, run := shell(t, dir, nil)
			c := New(Config{Dir: dir, LimitBytes: test.limit, Interval: time.Hour, PIDs: pids})
			readings, _ := start(t, c)
			await(t, readings, anyReading)
			run(test.hold)
			testenv.Until(t, "the peak", func() bool { return c.Peak().Bytes >= 8*mib })
			run(test.release)
			if len(readings) > 0 {
				t.Errorf("%+v was reported ahead of the schedule", <-readings)
			}
		})
	}
}

// idleSampler returns a sampler whose task has been idle for long enough to be watched.
func idleSampler(t *testing.T, config Config) *sampler {
	s := testSampler(t, config)
	testenv.Until(t, "a spare inotify instance", func() bool {
		take(t, s)
		s.polling, s.watches.spareRetryAt = polling{ranAt: time.Now().Add(-calmAfter)}, time.Time{}
		return s.poll(true) == noReason && s.watches.inotify != nil && s.polling.idle()
	})
	return s
}

func TestFirstWriteOfAnIdleTaskEndsTheWait(t *testing.T) {
	for _, limit := range []int64{0, 1 << 50} {
		for _, write := range []string{"echo >>sub/file", "mkdir new", "echo >&3", `mv "$PWD" "$PWD.old"`} {
			dir := t.TempDir() + "/task"
			grow(t, dir+"/sub/file", kib)
			pids, run := shell(t, dir, nil)
			run("exec 3>spool; rm spool")
			s := idleSampler(t, Config{Dir: dir, LimitBytes: limit, PIDs: pids})
			wakes := func(act func()) {
				t.Helper()
				woken := make(chan struct{})
				if period := s.nextPeriod(func() { close(woken) }); period < pollPeriod {
					t.Fatalf("an idle task is polled every %v", period)
				}
				act()
				select {
				case <-woken:
				case <-time.After(testenv.Timeout):
					t.Fatalf("%s: no wake-up", write)
				}
				if s.poll(false) != taskRan {
					t.Fatalf("%s: no sample", write)
				}
				take(t, s)
			}
			wakes(func() { grow(t, dir+"/usage.log", kib) }) // not the task's, so it stays idle
			wakes(func() { run(write) })
			if period := s.nextPeriod(nil); period != quickPeriod {
				t.Errorf("after %q the period is %v", write, period)
			}
			s.watches.stop() // gives the slot back
		}
	}
}

func TestPollPeriods(t *testing.T) {
	for _, test := range []struct {
		limit            int64
		ran, moved, want time.Duration
	}{
		{0, 0, 0, quickPeriod},
		{0, 0, time.Hour, activePeriod},
		{mib, 0, time.Hour, activePeriod},
		{mib, time.Hour, time.Hour, pollPeriod},
		{0, calmAfter, time.Hour, idlePeriod},
		{0, time.Minute, time.Hour, 4 * idlePeriod},
	} {
		s := testSampler(t, Config{Dir: t.TempDir(), LimitBytes: test.limit})
		s.polling.ranAt, s.polling.movedAt = time.Now().Add(-test.ran), time.Now().Add(-test.moved)
		if got := s.nextPeriod(nil); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestPollsKeepToTheirShare(t *testing.T) {
	dir := t.TempDir()
	pids, run := shell(t, dir, nil)
	s := testSampler(t, Config{Dir: dir, PIDs: pids, CPUBudget: DefaultCPUBudget})
	began, samples := time.Now(), 0
	for ; samples < 1000; samples++ {
		run("echo >>log")
		s.activity.lost += mib
		if s.poll(true) == noReason {
			break
		}
		_, err := s.sample(t.Context(), taskRan)
		must(t, err)
	}
	// Each is charged at least for waking up.
	if most := 1 + int(s.pace.income(time.Since(began)+newPeakAdvance).Seconds()*followShare/wakingCost.Seconds()); samples == 0 || samples > most {
		t.Errorf("%d samples, want 1 to %d", samples, most)
	}
}
