package disk

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/monitor/internal/alarm"
)

// cpuOf returns the CPU time that the whole process spent during some work, so
// the garbage collector's part is included.
func cpuOf(work func()) time.Duration {
	read := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
		return time.Duration(now.Nano())
	}
	before := read()
	work()
	return read() - before
}

func median(runs int, measure func() time.Duration) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = measure()
	}
	slices.Sort(times)
	return times[runs/2]
}

func duCPU(b *testing.B, dir string) time.Duration {
	cmd := exec.Command(testenv.Program(b, "du"), "-s", dir)
	must(b, cmd.Run())
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// statAll makes only the system calls that no walk can do without.
func statAll(b *testing.B, dir string, dirs int) {
	var (
		stat   statter
		info   inode
		buffer = make([]byte, 16*kib)
	)
	for d := range dirs {
		fd, err := openDir(unix.AT_FDCWD, fmt.Sprint(dir, "/d", d))
		for n := 1; err == nil && n > 0; runtime.Gosched() {
			var unread []byte
			unread, err = readDirents(fd, buffer)
			n = len(unread)
			for entry, ok := nextDirent(&unread); ok; entry, ok = nextDirent(&unread) {
				err = cmp.Or(err, stat.entry(fd, entry.name, &info))
			}
		}
		must(b, cmp.Or(err, unix.Close(fd)))
	}
}

func liveMemory() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// benchmarkTree measures a tree beside du. Its task is one sleeping process, and
// change alters a few files.
func benchmarkTree(b *testing.B, dirs, filesEach, runs int, change func(dir string, round int)) {
	dir := b.TempDir()
	populate(b, dir, dirs, filesEach)
	pids, run := shell(b, dir, nil)
	config := Config{Dir: dir, PIDs: pids, CPUBudget: 100}

	// The two take turns, so that other load on the machine falls on both.
	var first, floor, baseline time.Duration
	for range runs {
		baseline += duCPU(b, dir) / time.Duration(runs)
		floor += cpuOf(func() { statAll(b, dir, dirs) }) / time.Duration(runs)
		s := New(config).sampler
		first += cpuOf(func() { take(b, s) }) / time.Duration(runs)
		s.close()
	}
	report := func(name string, cpu time.Duration) {
		b.ReportMetric(float64(cpu)/float64(baseline), name+"/du")
		b.ReportMetric(cpu.Seconds()*1000, name+"-ms")
	}
	b.ReportMetric(baseline.Seconds()*1000, "du-ms")
	b.ReportMetric(0, "ns/op")

	report("first", first)
	report("floor", floor)
	before := liveMemory()
	s := New(config).sampler
	take(b, s)
	b.ReportMetric(float64(liveMemory()-before)/kib, "heap-KiB")
	report("idle", median(21, func() time.Duration { return cpuOf(func() { takeScheduled(b, s) }) }))
	round := 0
	report("changed", median(9, func() time.Duration {
		round++
		change(dir, round)
		return cpuOf(func() { take(b, s) })
	}))
	used := agree(b, s, nil).UsedBytes
	s.close()

	b.ReportMetric(reaction(b, dir, used, pids, run).Seconds(), "overrun-s")

	// The real schedule, asked for far more than the budget buys.
	c := New(Config{Dir: dir, PIDs: pids, Interval: 100 * time.Millisecond})
	c.sampler.pace.credit = 0
	readings, _ := start(b, c)
	<-readings
	busy := func(from, to int) {
		run(fmt.Sprintf("for i in $(seq %d %d); do touch -c d?/f$i d??/f$i; sleep 0.1; done", from, to))
	}
	busy(20, 69) // spends the budget that was saved up during the first pass
	began := time.Now()
	spent := cpuOf(func() { busy(70, 269) })
	b.ReportMetric(float64(spent)/float64(time.Since(began))/DefaultCPUBudget, "busy/budget")
}

// reaction is the time from an overrun to its report, in the worst case: just
// after a poll.
func reaction(b *testing.B, dir string, used int64, pids func() []int, run func(string)) time.Duration {
	readings, stop := running(b, Config{Dir: dir, PIDs: pids, LimitBytes: used + used/10 + 5*mib, Interval: time.Minute})
	defer stop()
	<-readings // on a busy machine the first pass may outlast any timeout
	run(fmt.Sprintf("head -c %d /dev/zero >d0/runaway", used/10))
	await(b, readings, anyReading)
	start := time.Now()
	run("head -c 20971520 /dev/zero >>d0/runaway")
	await(b, readings, isOverrun)
	return time.Since(start)
}

// onePercent changes a file in one directory of each hundred.
func onePercent(b *testing.B, dirs int) func(string, int) {
	return func(dir string, round int) {
		for d := round; d < dirs; d += 100 {
			grow(b, fmt.Sprint(dir, "/d", d, "/f0"), 4*kib)
		}
	}
}

func BenchmarkHalfAMillionFiles(b *testing.B) {
	benchmarkTree(b, 1000, 500, 5, onePercent(b, 1000))
}

func BenchmarkOneFlatDirectory(b *testing.B) {
	benchmarkTree(b, 1, 500_000, 5, func(dir string, round int) {
		for f := range 5 {
			grow(b, fmt.Sprint(dir, "/d0/f", f), 4*kib)
		}
		grow(b, fmt.Sprint(dir, "/d0/new", round), 4*kib)
	})
}

func BenchmarkTooManyDirectoriesToWatch(b *testing.B) {
	benchmarkTree(b, 20_000, 10, 5, onePercent(b, 20_000))
}

func BenchmarkFiveMillionFiles(b *testing.B) {
	if os.Getenv("DEWAR_BENCH_HUGE") == "" {
		b.Skip("set DEWAR_BENCH_HUGE=1: it takes minutes, and five million inodes")
	}
	benchmarkTree(b, 4000, 1250, 1, onePercent(b, 4000))
}

// smallSandbox is what a task of three processes leaves.
func smallSandbox(b *testing.B) string {
	dir := b.TempDir()
	for i := range 3 {
		grow(b, fmt.Sprint(dir, "/.logs/p", i, "/0/stdout"), 100)
		grow(b, fmt.Sprint(dir, "/.logs/p", i, "/0/stderr"), 0)
	}
	return dir
}

func BenchmarkLastSample(b *testing.B) {
	dir := smallSandbox(b)
	c := New(Config{Dir: dir, LimitBytes: 1 << 30})
	defer c.Close()
	last := median(101, func() time.Duration {
		start := time.Now()
		if _, ok := c.Last(context.Background()); !ok {
			b.Fatal("no reading")
		}
		return time.Since(start)
	})
	b.ReportMetric(float64(last), "ns/op")
	b.ReportMetric(float64(last)/float64(median(5, func() time.Duration { return duCPU(b, dir) })), "last/du")
}

// BenchmarkIdle compares an idle task's cost, with a reservation and without,
// with that of a timer of the polls' period that does nothing.
func BenchmarkIdle(b *testing.B) {
	const period = 10 * pollPeriod
	ticker := time.NewTicker(pollPeriod)
	bare := cpuOf(func() {
		for range period / pollPeriod {
			<-ticker.C
		}
	})
	ticker.Stop()

	dir := smallSandbox(b)
	pids, _ := shell(b, dir, nil)
	idle := func(limit int64) time.Duration {
		readings, stop := running(b, Config{Dir: dir, PIDs: pids, LimitBytes: limit, Interval: time.Minute})
		defer stop()
		await(b, readings, anyReading)
		time.Sleep(4 * pollPeriod)
		return cpuOf(func() { time.Sleep(period) })
	}
	spent := idle(1 << 40)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(spent)/float64(period), "%core")
	b.ReportMetric(float64(spent)/float64(bare), "idle/timer")
	b.ReportMetric(float64(idle(0))/float64(bare), "unreserved/timer")
}

// BenchmarkBusy is the cost of following a task that never stops writing, with
// no reservation. The target is half of the 0.5% of a core that following peaks may take.
func BenchmarkBusy(b *testing.B) {
	const period = 40 * time.Second
	for _, tree := range []struct{ dirs, filesEach int }{{1, 10}, {20, 100}, {1, 20_000}} {
		b.Run(fmt.Sprint(tree.dirs*tree.filesEach, " files"), func(b *testing.B) {
			dir := b.TempDir()
			populate(b, dir, tree.dirs, tree.filesEach)
			pids, run := shell(b, dir, nil)
			readings, _ := running(b, Config{Dir: dir, PIDs: pids, Interval: time.Hour})
			await(b, readings, anyReading)
			busy := func(d time.Duration) {
				run(fmt.Sprintf(`end=$(($(date +%%s) + %.0f)); while [ $(date +%%s) -lt $end ]; do i=$((i + 1)); `+
					`head -c $((i %% 7))M /dev/zero >d0/scratch; echo >>d0/f$((i %% %d)); sleep 0.05; done`, d.Seconds(), tree.filesEach))
			}
			busy(savingsPeriod)
			began := time.Now()
			spent := cpuOf(func() { busy(period) })
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*float64(spent)/float64(time.Since(began)), "%core")
		})
	}
}

// BenchmarkStatfs compares a poll's raw call with the plain one, in a process
// that does nothing else. The cost of waking up is in both.
func BenchmarkStatfs(b *testing.B) {
	fd, err := openDir(unix.AT_FDCWD, b.TempDir())
	must(b, err)
	defer unix.Close(fd)
	clock := alarm.New(b.Context())
	defer clock.Close()
	spent := map[bool]time.Duration{}
	for turn := range 10 {
		a := &activity{fd: fd, rawStatfs: turn%2 == 0}
		spent[a.rawStatfs] += cpuOf(func() {
			for range 20 {
				clock.Wait(time.Now().Add(60 * time.Millisecond))
				a.readFreeSpace()
			}
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent[false])/float64(spent[true]), "plain/raw")
}
