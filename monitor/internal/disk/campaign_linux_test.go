package disk

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	rounds = flag.Int("rounds", 16, "rounds of TestCampaign")
	seed   = flag.Uint64("seed", 1, "the seed of TestCampaign's first round")
	kind   = flag.String("fs", "", "run TestCampaign on a new ext4, xfs, btrfs, tmpfs, overlay or overlay-on-xfs, as root, and not in TMPDIR")
	timed  = flag.Bool("timed", false, "fail TestCampaign if an overrun is reported later than the package comment allows")
)

// The time allowed for an overrun to be reported.
const (
	promisedDelay = 2 * time.Second
	movingDelay   = 5 * time.Second // if the space is renamed over and over
)

// TestCampaign runs mixes of writers whose total is known. In a round with an even
// seed they stay inside the limit, and with an odd one they stay over it. The
// time to an overrun depends on the machine, so it is checked only with -timed.
func TestCampaign(t *testing.T) {
	if *kind != "" {
		if !withOwnMounts(t, "-fs="+*kind, fmt.Sprint("-rounds=", *rounds), fmt.Sprint("-seed=", *seed), fmt.Sprint("-timed=", *timed)) {
			return
		}
		t.Setenv("TMPDIR", mountFileSystem(t, *kind))
	}
	var (
		group     sync.WaitGroup
		slots     = make(chan struct{}, 4)
		mu        sync.Mutex
		delays    []time.Duration
		confirmed atomic.Int64
	)
	for i := range uint64(*rounds) {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed ", *seed+i), func(t *testing.T) {
				if (*seed+i)%2 == 0 {
					confirmed.Add(stayInside(t, *seed+i))
					return
				}
				round := stayOver
				if (*seed+i)%16 == 15 {
					round = unpackAndSleep
				}
				delay := round(t, *seed+i)
				mu.Lock()
				defer mu.Unlock()
				delays = append(delays, delay)
			})
		})
	}
	group.Wait()
	t.Logf("inside: %d samples had a pass over the limit", confirmed.Load())
	if slices.Sort(delays); len(delays) > 0 {
		inTime, _ := slices.BinarySearch(delays, promisedDelay)
		t.Logf("over: %d stopped, %d of them within 2 s; median %v, longest %v", len(delays), inTime, delays[len(delays)/2], delays[len(delays)-1])
	}
}

// newRound returns a Collector, whose limit is what limit makes of the ledger,
// and a function that starts the writers and returns when they have their space.
func newRound(t *testing.T, seed uint64, budget float64, limit func(least, most int64) int64) (*Collector, func() time.Time) {
	random, dir, m := rand.New(rand.NewPCG(seed, 2)), t.TempDir(), newMix(seed)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m)
		}
	})
	populate(t, dir, placeDirs, random.IntN(100))
	pids, in, out := play(t, "writers", dir, fmt.Sprint(seed))
	c := New(Config{
		Dir: dir, LimitBytes: du(t, dir) + limit(m.ledger()), PIDs: pids, CPUBudget: budget,
		Interval: time.Hour, Origin: time.Now().Add(time.Duration(random.Int64N(int64(pollPeriod)))),
	})
	// Each method, on a tree that is quick to make.
	if random.IntN(3) > 0 {
		c.sampler.walker.watchFrom = 0
	}
	c.sampler.movedAt = time.Time{} // as for a task that has long been quiet
	return c, func() time.Time { return startWriting(t, in, out) }
}

// startWriting releases a task, and returns the time that it prints.
func startWriting(t *testing.T, in io.Writer, out io.Reader) time.Time {
	var nanos int64
	_, err := fmt.Fprintln(in)
	must(t, err)
	_, err = fmt.Fscanln(out, &nanos)
	must(t, err)
	return time.Unix(0, nanos)
}

// stayInside samples without a pause, and returns how many samples needed confirmation.
func stayInside(t *testing.T, seed uint64) (confirmed int64) {
	// The room is for directories to grow, and for the blocks that index a file.
	c, begin := newRound(t, seed, 100, func(_, most int64) int64 { return most + 40*block })
	defer c.sampler.close()
	begin()
	for n, began := 0, time.Now(); n < 20 || time.Since(began) < 50*time.Millisecond; n++ {
		if got := take(t, c.sampler); got.Overrun || got.UsedBytes > c.config.LimitBytes {
			t.Fatalf("got %+v with a limit of %d", got, c.config.LimitBytes)
		}
		if c.sampler.pace.hurried {
			confirmed++
		}
	}
	return confirmed
}

// stayOver returns the time to the overrun, on the real schedule and budget. The
// limit is so close that every holder has to be counted.
func stayOver(t *testing.T, seed uint64) time.Duration {
	c, begin := newRound(t, seed, DefaultCPUBudget, func(least, _ int64) int64 { return least - shareBytes/4 })
	readings, _ := start(t, c)
	await(t, readings, anyReading)
	over := begin()
	await(t, readings, isOverrun)
	delay, allowed := time.Since(over), promisedDelay
	if newMix(seed).moves() {
		allowed = movingDelay
	}
	checkDelay(t, delay, allowed, newMix(seed).String())
	return delay
}

// unpackAndSleep is like stayOver, for a tree that one sample's credit does not cover.
func unpackAndSleep(t *testing.T, seed uint64) time.Duration {
	dir := t.TempDir()
	unpackPackage(dir + "/first")
	pids, in, out := play(t, "unpacker", dir)
	readings, _ := running(t, Config{
		Dir: dir, LimitBytes: du(t, dir) + packagesInLimit*du(t, dir+"/first"), PIDs: pids,
		Interval: time.Hour, Origin: time.Now().Add(time.Duration(rand.New(rand.NewPCG(seed, 2)).Int64N(int64(pollPeriod)))),
	})
	await(t, readings, anyReading)
	over := startWriting(t, in, out)
	await(t, readings, isOverrun)
	stopped := time.Now()
	du(t, dir)
	checkDelay(t, stopped.Sub(over), promisedDelay+4*time.Since(stopped), "unpacks a tree")
	return stopped.Sub(over)
}

func checkDelay(t *testing.T, delay, allowed time.Duration, writers string) {
	t.Helper()
	if *timed && delay > allowed {
		t.Errorf("stopped after %v, want at most %v", delay, allowed)
	} else if delay > promisedDelay {
		t.Logf("stopped after %v: %s", delay, writers)
	}
}
