package disk

import (
	"context"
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

func TestIdleTaskWithoutALimitIsNotPolled(t *testing.T) {
	for _, wake := range []string{"echo >>sub/file", "mkdir new", `mv "$PWD" "$PWD.old"`} {
		dir := t.TempDir() + "/task"
		grow(t, dir+"/sub/file", kib)
		pids, run := shell(t, dir, nil)
		s := testSampler(t, Config{Dir: dir, PIDs: pids})
		sleeps := func() bool {
			if why := s.poll(); why != noReason {
				take(t, s)
			}
			return s.sleep(t.Context(), time.Now().Add(time.Millisecond))
		}
		testenv.Until(t, "polls to stop", sleeps)
		if wantMethod(t, take(t, s), MethodWalk); !sleeps() {
			t.Fatal("a sample starts the polls again")
		}

		grow(t, dir+"/usage.log", kib)
		if !s.sleep(t.Context(), time.Now().Add(testenv.Patience)) || s.poll() != taskRan {
			t.Fatal("another process's write went unnoticed")
		}
		if take(t, s); !sleeps() {
			t.Fatal("another process's write starts the polls again")
		}

		run(wake)
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		s.sleep(ctx, time.Now().Add(time.Hour))
		if ctx.Err() != nil || s.poll() != taskRan {
			t.Errorf("%s went unnoticed", wake)
		}
		cancel()
	}
}

func TestIdleTaskThatCanGrowWithoutAnEventIsPolled(t *testing.T) {
	for _, hold := range []string{"exec 3>spool; rm spool", "truncate -s 1G sparse; exec 3<>sparse"} {
		dir := t.TempDir()
		pids, run := shell(t, dir, nil)
		run(hold)
		s := testSampler(t, Config{Dir: dir, PIDs: pids})
		testenv.Until(t, "idle polls", func() bool {
			take(t, s)
			return s.poll() == noReason && s.polling.idle >= idlePolls
		})
		for range 2 {
			if s.sleep(t.Context(), time.Now()) {
				t.Errorf("after %q, polls have stopped", hold)
			}
			take(t, s)
		}
	}
}

func TestPeakIsALowerBoundWhenSamplesCostTooMuch(t *testing.T) {
	dir := t.TempDir()
	pids, run := shell(t, dir, nil)
	s := testSampler(t, Config{Dir: dir, PIDs: pids})
	if take(t, s); s.peak.get().LowerBound {
		t.Fatal("the first reading is a lower bound")
	}
	s.polling.paidUntil = time.Now().Add(time.Hour)
	run(":")
	if s.poll() != noReason || s.quickPoll() != noReason {
		t.Fatal("polls overspend their share")
	}
	s.polling.activeSince = s.polling.activeSince.Add(-longestGap)
	if take(t, s); !s.peak.get().LowerBound {
		t.Error("the peak passes for exact")
	}
}
