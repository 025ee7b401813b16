package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/threads"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// meanwhile repeats some work until the test ends or the result is called.
func meanwhile(t testing.TB, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		for ctx.Err() == nil {
			work()
		}
	})
	stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestTaskInsideItsReservationIsNeverOverrun(t *testing.T) {
	const dirs = 8
	place := func(dir string, i int) string { return fmt.Sprint(dir, "/d", i%dirs, "/moving") }
	for name, move := range map[string]func(from, to string) error{
		"renames": os.Rename,
		"links": func(from, to string) error {
			if os.Link(from, to) != nil { // a directory
				return os.Rename(from, to)
			}
			return os.Remove(from)
		},
		"rewrites": func(from, to string) error {
			if err := os.RemoveAll(from); err != nil {
				return err
			}
			return os.WriteFile(to, make([]byte, 2*mib), 0o644)
		},
	} {
		for kind, suffix := range map[string]string{"a file": "", "a tree": "/sub/file"} {
			t.Run(name+" "+kind, func(t *testing.T) {
				eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
					dir := t.TempDir()
					populate(t, dir, dirs, 100)
					grow(t, place(dir, 0)+suffix, 2*mib)
					limit := du(t, dir) + mib
					s := open(Config{Dir: dir, LimitBytes: limit})
					take(t, s)
					i := 0
					stop := meanwhile(t, func() {
						if err := move(place(dir, i), place(dir, i+3)); err != nil {
							t.Error(err)
						}
						i += 3
					})
					for range 100 {
						if got := take(t, s); got.Overrun || got.UsedBytes > limit {
							t.Fatalf("got %+v with a limit of %d", got, limit)
						}
					}
					stop()
					agree(t, s, nil)
				})
			})
		}
	}
}

// chaser is a context that acts whenever a pass checks it, which is every few
// hundred files: a task with perfect timing.
type chaser struct {
	context.Context
	act func()
}

func (c chaser) Err() error {
	c.act()
	return nil
}

// reading returns the top directory that the pass is in, or "".
func reading(s *sampler) string {
	top, _, _ := strings.Cut(string(s.walker.path), "/")
	return top
}

// populateAround makes directories dN, each with a directory "own" that is read only
// after the pass has checked its context.
func populateAround(t *testing.T, root string, dirs int) {
	for d := range dirs {
		dir := fmt.Sprint(root, "/d", d)
		populate(t, dir, 2, 2*stepsPerCheck)
		listed, err := os.Open(dir)
		must(t, err)
		names, err := listed.Readdirnames(0)
		must(t, errors.Join(err, listed.Close()))
		must(t, os.Symlink(names[1], dir+"/own"))
	}
}

func TestWhatKeepsAheadOfEveryPassIsNoOverrun(t *testing.T) {
	for kind, suffix := range map[string]string{"a file": "", "a tree": "/sub/file"} {
		t.Run(kind, func(t *testing.T) {
			dir := t.TempDir()
			populateAround(t, dir, 3)
			at := dir + "/d0/own/moving"
			grow(t, at+suffix, 2*mib)
			limit := du(t, dir) + mib
			s := walkingSampler(t, Config{Dir: dir, LimitBytes: limit})
			var highest int64
			got := betweenReads(t, s, func() {
				highest = max(highest, s.walker.bytes)
				if top := reading(s); top != "" {
					next := dir + "/" + top + "/own/moving"
					must(t, unix.Rename(at, next))
					at = next
				}
			})
			// A directory is known when it is met again, so only a file fools a pass.
			if fooled := highest > limit; fooled != (suffix == "") || got.Overrun || got.UsedBytes > limit {
				t.Errorf("got %+v with a limit of %d, after passes of up to %d", got, limit, highest)
			}
		})
	}
}

func walkingSampler(t *testing.T, config Config) *sampler {
	s := testSampler(t, config)
	s.walker.watchFrom = never
	return s
}

func TestFileThatNeverStopsGrowingIsAnOverrun(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		populate(t, dir, 1, 1000)
		s := open(Config{Dir: dir, LimitBytes: mib})
		take(t, s)
		grow(t, dir+"/d0/log", 2*mib)
		got, err := s.sample(chaser{context.Background(), func() { grow(t, dir+"/d0/log", 4*kib) }}, mayBeOver)
		if err != nil || !got.Overrun {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestOldFilesNeedNoSecondPass(t *testing.T) {
	dir := t.TempDir()
	for i := range 4 {
		grow(t, fmt.Sprint(dir, "/sub/file", i), 256*kib)
	}
	age(t)
	s := testSampler(t, Config{Dir: dir, LimitBytes: 800 * kib})
	if got := take(t, s); !got.Overrun || s.pace.hurried || got.Largest[0].Path != "sub" || len(got.LargestFiles) != 4 {
		t.Errorf("got %+v; confirmed apart: %v", got, s.pace.hurried)
	}
}

func TestFilesFromBeforeTheClockWasSetBackAreOld(t *testing.T) {
	now := time.Now()
	for offset, want := range map[time.Duration]bool{-time.Hour: false, 0: true, time.Hour: false} {
		file := inode{changed: now.Add(offset).UnixNano()}
		if got := file.changedSince(now.UnixNano()); got != want {
			t.Errorf("changed at %v from now: got %v", offset, got)
		}
	}
}

func TestPollFindsAWriterLongBeforeTheInterval(t *testing.T) {
	for name, files := range map[string]int{"small": 1, "large": watchWeight} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			populate(t, dir, 1, files)
			readings, _ := running(t, Config{Dir: dir, LimitBytes: 5 * mib, Interval: time.Hour})
			await(t, readings, anyReading)
			grow(t, dir+"/out/big", 20*mib)
			if got := await(t, readings, isOverrun); got.Largest[0].Path != "out" {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestPacerKeepsToItsBudget(t *testing.T) {
	const budget = 0.05
	for _, hurried := range []bool{false, true} {
		p := &pacer{budget: budget, accrued: time.Now(), urgent: func() bool { return hurried }}
		start := time.Now()
		p.begin(context.Background(), false)
		began := threads.CPUTime()
		for threads.CPUTime()-began < 50*time.Millisecond {
			must(t, p.step(1))
		}
		p.end()
		// Load only makes the elapsed time longer.
		allowed := p.income(time.Since(start)+shortestPause) + p.loan + 5*time.Millisecond
		if allowed < 50*time.Millisecond || !hurried && p.loan > 0 {
			t.Errorf("hurried=%v: used 50ms of %v, with a loan of %v", hurried, allowed, p.loan)
		}
	}
}

func TestLoansAreBounded(t *testing.T) {
	p := &pacer{budget: 1e-5, accrued: time.Now(), urgent: func() bool { return true }}
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	p.begin(ctx, false)
	defer p.end()
	began := threads.CPUTime()
	for p.step(1) == nil {
		continue
	}
	if used := threads.CPUTime() - began; p.loan > p.income(loanPeriod) || used > 50*time.Millisecond {
		t.Errorf("used %v, with a loan of %v", used, p.loan)
	}
}

func TestInterruptedPassLeavesTheLastSampleExact(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		s := open(Config{Dir: dir})
		take(t, s)
		populate(t, dir, 5, stepsPerCheck)
		for checks := range 6 {
			for d := range 5 {
				grow(t, fmt.Sprint(dir, "/d", d, "/f0"), 9*kib)
				must(t, os.Link(fmt.Sprint(dir, "/d", d, "/f0"), fmt.Sprint(dir, "/d", (d+1)%5, "/link", checks)))
			}
			ctx, cancel := context.WithCancel(context.Background())
			_, err := s.sample(countdown{ctx, &checks, cancel}, scheduled)
			if cancel(); err == nil {
				t.Fatal("the pass was not interrupted")
			}
			agree(t, s, nil)
		}
	})
}

// countdown is a context that ends after being checked some number of times.
type countdown struct {
	context.Context
	checks *int
	cancel func()
}

func (c countdown) Err() error {
	if *c.checks--; *c.checks < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestScheduleAndLastSample(t *testing.T) {
	dir := t.TempDir()
	c := New(Config{Dir: dir, Interval: time.Millisecond, CPUBudget: 1})
	defer c.Close()
	ctx, cancel := context.WithCancel(context.Background())
	samples := 0
	c.Run(ctx, func(Reading) {
		if samples++; samples == 3 {
			cancel()
		}
	})
	grow(t, dir+"/late", mib)
	if got, ok := c.Last(context.Background()); !ok || got.UsedBytes != du(t, dir) {
		t.Errorf("got %+v, %v", got, ok)
	}
}

// A call that never returns stands in for a file system that hangs.
func TestHungSampleHoldsNobodyUp(t *testing.T) {
	hung, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	c := New(Config{Dir: t.TempDir(), Interval: time.Hour, PIDs: sync.OnceValue(func() []int {
		close(hung)
		<-release
		return nil
	})})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-hung
		cancel()
	}()
	c.Run(ctx, func(r Reading) { t.Errorf("got %+v", r) })
	ctx, cancel = context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	if got, ok := c.Last(ctx); ok {
		t.Errorf("got %+v", got)
	}
	c.Close()
}

func TestMissingDirectoryIsUnknownAndLogged(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	c := New(Config{Dir: t.TempDir() + "/missing", Interval: time.Millisecond, Log: zap.New(core)})
	defer c.Close()
	if got, ok := c.Last(context.Background()); ok || logs.Len() != 1 {
		t.Errorf("got %+v, %v, and logs %v", got, ok, logs.All())
	}
}

func TestPacedWalkRestoresIOPriority(t *testing.T) {
	priority := func() uintptr {
		value, _, _ := unix.RawSyscall(unix.SYS_IOPRIO_GET, ioprioWhoProcess, 0, 0)
		return value
	}
	p := newPacer(100)
	p.begin(context.Background(), false)
	defer p.end()
	before := priority()
	must(t, p.step(stepsPerCheck))
	during := priority()
	if p.hurry(); during != ioprioIdle || priority() != before {
		t.Errorf("priority went from %#x to %#x to %#x", before, during, priority())
	}
}

func TestPanicEndsOnlyTheMeasuring(t *testing.T) {
	for name, trigger := range map[string]func(*Collector){
		"scheduled": func(c *Collector) { c.Run(t.Context(), func(Reading) {}) },
		"last":      func(c *Collector) { c.Last(t.Context()) },
	} {
		core, logs := observer.New(zap.WarnLevel)
		c := New(Config{Dir: t.TempDir(), Interval: time.Hour, Log: zap.New(core), PIDs: func() []int { panic("bug") }})
		go trigger(c)
		testenv.Until(t, "the warning", func() bool { return logs.Len() > 0 })
		if got, ok := c.Last(t.Context()); ok || logs.FilterMessageSnippet("bug in Dewar").Len() != 1 {
			t.Errorf("%s: got %+v, %v, and logs %v", name, got, ok, logs.All())
		}
		c.Close()
	}
}

func TestIdleTaskIsSearchedOnlyIfItsFilesChange(t *testing.T) {
	eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
		dir := t.TempDir()
		pids, run := shell(t, dir, nil)
		searches := 0
		s := open(Config{Dir: dir, PIDs: func() []int { searches++; return pids() }})
		run("exec 4>held; echo data >&4")
		testenv.Until(t, "a sample without a search", func() bool {
			before := searches
			take(t, s)
			return searches == before
		})
		want := take(t, s).UsedBytes
		must(t, os.Remove(dir+"/held"))
		if got := take(t, s).UsedBytes; got != want {
			t.Errorf("%d bytes once another process has deleted the open file, want %d", got, want)
		}
	})
}

// betweenReads samples, and calls act every few hundred files.
func betweenReads(t testing.TB, s *sampler, act func()) Reading {
	t.Helper()
	got, err := s.sample(chaser{context.Background(), act}, mayBeOver)
	must(t, err)
	return got
}

func TestManyGrowingFilesAreAnOverrun(t *testing.T) {
	const files = 768
	for _, deleted := range []bool{false, true} {
		t.Run(fmt.Sprint("deleted=", deleted), func(t *testing.T) {
			eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
				dir := t.TempDir()
				s := open(Config{Dir: dir, LimitBytes: files * 4 * kib * 9 / 10, PIDs: self})
				take(t, s)
				var logs []*os.File
				for i := range files {
					file, err := os.Create(fmt.Sprint(dir, "/log", i))
					must(t, err)
					defer file.Close()
					if logs = append(logs, file); deleted {
						must(t, os.Remove(file.Name()))
					}
				}
				got := betweenReads(t, s, func() {
					for _, file := range logs {
						_, err := file.WriteString("x")
						must(t, err)
					}
				})
				if !got.Overrun {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
}

func TestMoreFilesChangeThanCanBeSwept(t *testing.T) {
	const files = 3 * maxListBytes / refBytes
	dir := t.TempDir()
	name := func(i int) string { return fmt.Sprint(dir, "/d", i%20, "/f", i) }
	for i := range files {
		grow(t, name(i), 4*kib)
	}
	s := walkingSampler(t, Config{Dir: dir, LimitBytes: du(t, dir) * 9 / 10})
	var began int64
	got := betweenReads(t, s, func() {
		if s.walker.began != began { // once in each pass
			began = s.walker.began
			for i := range files {
				must(t, os.Chmod(name(i), 0o644))
			}
		}
	})
	if got.Overrun || !got.LowerBound || !s.unconfirmed {
		t.Errorf("got %+v while they changed", got)
	}
	testenv.Until(t, "the overrun, once they are left alone", func() bool { return take(t, s).Overrun })
}

// Each pass finds both directories full, though only one is at any time.
func TestVeryManyFilesThatTakeTurnsAreNoOverrun(t *testing.T) {
	const files = 5 * maxListBytes / refBytes / 4
	dir := t.TempDir()
	populate(t, dir, 2, files)
	resize := func(sub string, bytes int) {
		for i := range files {
			must(t, os.WriteFile(fmt.Sprint(dir, "/", sub, "/f", i), make([]byte, bytes), 0o644))
		}
	}
	s := walkingSampler(t, Config{Dir: dir, LimitBytes: du(t, dir) + files*4*kib*5/4})
	var (
		highest int64
		full    string
	)
	got := betweenReads(t, s, func() {
		highest = max(highest, s.walker.bytes)
		if at := reading(s); at != "" && at != full {
			if full != "" {
				resize(full, 0)
			}
			resize(at, 1)
			full = at
		}
	})
	if highest <= s.config.LimitBytes || got.Overrun {
		t.Errorf("got %+v with a limit of %d, after passes of up to %d", got, s.config.LimitBytes, highest)
	}
}

// In each case the space goes to whichever directory the pass will read next.
func TestWorkersThatTakeTurnsAreNoOverrun(t *testing.T) {
	for name, release := range map[string]func(string) error{
		"removing":   os.Remove,
		"truncating": func(path string) error { return os.Truncate(path, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			populateAround(t, dir, 3)
			for d := range 3 {
				grow(t, fmt.Sprint(dir, "/d", d, "/own/scratch"), 0)
			}
			at := dir + "/d0/own/scratch"
			grow(t, at, 2*mib)
			limit := du(t, dir) + mib
			s := walkingSampler(t, Config{Dir: dir, LimitBytes: limit})
			var highest int64
			got := betweenReads(t, s, func() {
				highest = max(highest, s.walker.bytes)
				if next := dir + "/" + reading(s) + "/own/scratch"; reading(s) != "" && next != at {
					must(t, release(at))
					grow(t, next, 2*mib)
					at = next
				}
			})
			if highest <= limit || got.Overrun || got.UsedBytes > limit {
				t.Errorf("got %+v with a limit of %d, after passes of up to %d", got, limit, highest)
			}
		})
	}
}

func TestDeletedFilesThatTakeTurnsAreNotAddedUp(t *testing.T) {
	dir := t.TempDir()
	// Two workers' descriptors, with enough between them for the search to pause.
	var slots []int
	for range 2 * stepsPerCheck {
		fd, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		must(t, err)
		defer unix.Close(fd)
		slots = append(slots, fd)
	}
	empty, workers := slots[1], []int{slots[0], slots[len(slots)/2], slots[len(slots)-1]}
	for _, limit := range []int64{3 * mib, 0} {
		s := testSampler(t, Config{Dir: dir, LimitBytes: limit, PIDs: self})
		turn := 0
		for range 30 {
			got := betweenReads(t, s, func() {
				for _, worker := range workers {
					must(t, unix.Dup3(empty, worker, unix.O_CLOEXEC))
				}
				turn++
				grow(t, fmt.Sprint(dir, "/done", limit, "-", turn), 0) // takes the freed inode number
				file, err := os.CreateTemp(dir, "")
				must(t, err)
				must(t, os.Remove(file.Name()))
				must(t, unix.Fallocate(int(file.Fd()), 0, 0, 2*mib))
				must(t, unix.Dup3(int(file.Fd()), workers[turn/2%len(workers)], unix.O_CLOEXEC))
				must(t, file.Close())
			})
			if got.Overrun || got.UsedBytes > 3*mib {
				t.Fatalf("got %+v", got)
			}
		}
		if peak := s.peak.get(); peak.Bytes < 2*mib {
			t.Errorf("got %+v", peak)
		}
	}
}

func TestWhatNeverStopsMovingIsAnOverrun(t *testing.T) {
	for kind, suffix := range map[string]string{"a file": "", "a tree": "/sub/file"} {
		t.Run(kind, func(t *testing.T) {
			eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
				dir := t.TempDir()
				populate(t, dir, 2, 100)
				place := func(i int) string { return fmt.Sprint(dir, "/d", i%2, "/moving", i) }
				grow(t, place(0)+suffix, 2*mib)
				s, i := open(Config{Dir: dir, LimitBytes: mib}), 0
				meanwhile(t, func() {
					if err := os.Rename(place(i), place(i+1)); err != nil {
						t.Error(err)
					}
					i++
				})
				testenv.Until(t, "the overrun", func() bool { return take(t, s).Overrun })
			})
		})
	}
}

func TestFilesThatTakeTurnsInsideAreNoOverrun(t *testing.T) {
	outside := t.TempDir()
	dir := outside + "/task"
	populateAround(t, dir, 2)
	for d := range 2 {
		grow(t, fmt.Sprint(outside, "/file", d), 2*mib)
	}
	limit := du(t, dir) + 3*mib
	s := walkingSampler(t, Config{Dir: dir, LimitBytes: limit})
	var highest int64
	var inside, home string
	moves := 0
	got := betweenReads(t, s, func() {
		highest = max(highest, s.walker.bytes)
		if next := outside + "/file" + strings.TrimPrefix(reading(s), "d"); reading(s) != "" && next != home {
			if inside != "" {
				must(t, os.Rename(inside, home))
			}
			moves++
			inside, home = fmt.Sprint(dir, "/", reading(s), "/own/file", moves), next
			must(t, os.Rename(home, inside))
		}
	})
	if highest <= limit || got.Overrun {
		t.Errorf("got %+v with a limit of %d, after passes of up to %d", got, limit, highest)
	}
}

// The file always moves to the directory that the pass is not in.
func TestSweptFileCountsThoughThePassMissesIt(t *testing.T) {
	dir := t.TempDir()
	populateAround(t, dir, 2)
	grow(t, dir+"/d0/own/file", 2*mib)
	limit := du(t, dir) - mib
	s := walkingSampler(t, Config{Dir: dir, LimitBytes: limit})
	at := dir + "/d0/own/file"
	got := betweenReads(t, s, func() {
		if top := reading(s); top != "" && s.pace.hurried && strings.HasPrefix(at, dir+"/"+top) {
			next := dir + map[string]string{"d0": "/d1", "d1": "/d0"}[top] + "/own/file"
			must(t, os.Rename(at, next))
			at = next
		}
	})
	if s.walker.last.bytes > limit || !got.Overrun || got.UsedBytes/mib != 2 {
		t.Errorf("got %+v, after a pass of %d", got, s.walker.last.bytes)
	}
}

func TestTaskThatOutlivesItsOverrunIsMeasuredAsWithoutALimit(t *testing.T) {
	dir := t.TempDir()
	grow(t, dir+"/big", 2*mib)
	c := New(Config{Dir: dir, LimitBytes: mib, OverrunOnce: true, Interval: time.Millisecond, CPUBudget: 1})
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Timeout)
	defer cancel()
	overruns, later := 0, 0
	c.Run(ctx, func(r Reading) {
		if r.Overrun {
			overruns++
		} else if overruns > 0 {
			later++
		}
		if later == 3 {
			cancel()
		}
	})
	grow(t, dir+"/big", 2*mib)
	last, ok := c.Last(context.Background())
	if overruns != 1 || !ok || last.Overrun || last.Peak.Bytes < 4*mib {
		t.Errorf("got %d overruns, and at last %+v, %v", overruns, last, ok)
	}

	s := c.sampler
	s.activity.signs = signs{ran: true, written: 100 * mib, fall: 100 * mib, lost: 100 * mib}
	s.walker.bytes = 100 * mib
	if s.mayBeOver() || s.urgent() || s.pace.hurried {
		t.Errorf("may be over: %v, urgent: %v, hurried: %v", s.mayBeOver(), s.urgent(), s.pace.hurried)
	}
}
