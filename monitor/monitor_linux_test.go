package monitor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/monitor/internal/cgroup"
	"github.com/dewar/dewar/monitor/internal/gpu"
	"github.com/dewar/dewar/monitor/internal/procs"
	"github.com/dewar/dewar/proto/usage"
)

func newConfig(t testing.TB) (Config, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	dir := t.TempDir()
	return Config{Sandbox: dir, RecordDir: dir, WorkDir: t.TempDir(), DiskCPUBudget: 0.5, Log: zap.New(core)}, logs
}

func fill(t testing.TB, path string, bytes int) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, make([]byte, bytes), 0o644))
}

func loggedOnce(t *testing.T, logs *observer.ObservedLogs, snippet string) {
	t.Helper()
	if n := logs.FilterMessageSnippet(snippet).Len(); n != 1 {
		t.Errorf("%q was logged %d times: %v", snippet, n, logs.All())
	}
}

func TestZeroIntervalsMeanNoCollectors(t *testing.T) {
	config, logs := newConfig(t)
	config.Reservation = Reservation{DiskBytes: 1, GPUs: 1}
	others := goleak.IgnoreCurrent()
	m := Start(config)
	goleak.VerifyNone(t, others)
	summary, overrun := m.Stop()
	if files, _ := os.ReadDir(config.Sandbox); len(files) > 0 || overrun != nil || summary.CpusTimeSecs != nil || summary.DiskPeakBytes != nil || m.Latest() != nil {
		t.Errorf("something was measured: %v, %v, %v", files, overrun, summary)
	}
	loggedOnce(t, logs, "neither measured nor enforced")
}

func TestDiskWarningThenOverrun(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	config, logs := newConfig(t)
	config.ProcessInterval, config.DiskInterval = 10*time.Millisecond, 10*time.Millisecond
	config.Reservation.DiskBytes = 10 << 20
	fill(t, config.WorkDir+"/data/a", 9500<<10)
	m := Start(config)
	testenv.Until(t, "CPU and disk in one sample", func() bool { return m.Latest().GetDiskUsedBytes() > 9<<20 && m.Latest().CpusRate != nil })
	if len(m.Overrun()) > 0 {
		t.Fatal("an overrun inside the reservation")
	}

	fill(t, config.WorkDir+"/data/b", 2<<20)
	testenv.Until(t, "the overrun", func() bool { return len(m.Overrun()) > 0 })
	if o := <-m.Overrun(); o.Reserved != 10<<20 || o.Used <= o.Reserved || len(o.Largest) == 0 || !strings.Contains(o.Largest[0].Path, "data") {
		t.Errorf("overrun: %+v", o)
	}
	testenv.Must(t, os.RemoveAll(config.WorkDir+"/data"))
	summary, overrun := m.Stop()
	if overrun != nil || summary.GetDiskPeakBytes() <= 10<<20 || summary.GetDiskReservedBytes() != 10<<20 {
		t.Errorf("after cleaning up: %v, %v", overrun, summary)
	}
	loggedOnce(t, logs, "90%")

	testenv.Until(t, "the summary in both files", func() bool {
		records, _ := readSamples(t, config.RecordDir, 0)
		log, _ := os.ReadFile(filepath.Join(config.Sandbox, usageLogFile))
		return records[len(records)-1].Summary.String() == summary.String() &&
			strings.HasPrefix(string(log), usagefmt.Header()) && strings.HasSuffix(string(log), usagefmt.Summary(summary)+"\n")
	})
}

func TestLastDiskSampleCatchesAnOverrun(t *testing.T) {
	config, _ := newConfig(t)
	config.DiskInterval, config.Reservation.DiskBytes = time.Hour, 1<<20
	m := Start(config)
	fill(t, config.WorkDir+"/a", 2<<20)
	_, overrun := m.Stop()
	if _, again := m.Stop(); overrun == nil || overrun.Used < 2<<20 || again != overrun {
		t.Errorf("overrun: %+v, then %+v", overrun, again)
	}
}

func TestMissingDirectoriesLoseOnlyTheFiles(t *testing.T) {
	config, logs := newConfig(t)
	config.Sandbox, config.RecordDir, config.ProcessInterval = config.Sandbox+"/none", config.Sandbox+"/none", time.Hour
	if summary, _ := Start(config).Stop(); summary.CpusTimeSecs == nil {
		t.Errorf("summary: %v", summary)
	}
	loggedOnce(t, logs, "will not be recorded")
	if _, err := os.Lstat(config.Sandbox); err == nil {
		t.Error("the sandbox has been made")
	}
}

func TestFilesAreNotWrittenThroughLinksOrFIFOs(t *testing.T) {
	config, _ := newConfig(t)
	config.ProcessInterval = time.Hour
	other := filepath.Join(t.TempDir(), "other")
	fill(t, other, 0)
	testenv.Must(t, os.Symlink(other, filepath.Join(config.Sandbox, usageLogFile)))
	testenv.Must(t, unix.Mkfifo(filepath.Join(config.RecordDir, checkpoint.UsageFile), 0o644))
	m := Start(config)
	m.Stop()
	<-m.recorder.done
	records, _ := readSamples(t, config.RecordDir, 0)
	if text, _ := os.ReadFile(other); len(text) > 0 || len(records) < 2 {
		t.Errorf("%d records, and through the link: %q", len(records), text)
	}
}

func TestPanicAndHangCostOnlyTheirCollector(t *testing.T) {
	config, logs := newConfig(t)
	config.ProcessInterval = 5 * time.Millisecond
	m := Start(config)
	release := make(chan struct{})
	m.startCollector(t.Context(), "early", func() func(context.Context) { panic("bug") })
	m.startCollector(t.Context(), "late", func() func(context.Context) { return func(context.Context) { panic("bug") } })
	m.startCollector(t.Context(), "stuck", func() func(context.Context) {
		return func(context.Context) {
			<-release
			m.publish(usage.CollectorDisk, time.Second, &usage.Sample{DiskUsedBytes: new(uint64)})
		}
	})
	testenv.Until(t, "a sample", func() bool { return m.Latest() != nil })
	summary, _ := m.Stop()
	close(release)
	m.collectors.Wait()
	if summary.CpusTimeSecs == nil || m.Latest().DiskUsedBytes != nil {
		t.Errorf("summary %v, latest %v", summary, m.Latest())
	}
	loggedOnce(t, logs, "early figures stop")
	loggedOnce(t, logs, "late figures stop")
	loggedOnce(t, logs, "is stuck")
	if logs.FilterMessageSnippet("stuck figures stop").Len() > 0 {
		t.Error("a sample after Stop panicked")
	}
}

func TestHeartbeatIsBoundedAndKeepsPeaks(t *testing.T) {
	dir := t.TempDir()
	var r recorder
	testenv.Must(t, r.open(Config{Sandbox: dir, RecordDir: dir}))
	defer r.close()
	h, records := r.usageLog, r.records
	h.limit = 32 << 10
	for i := range 1500 {
		s := &usage.Sample{Timestamp: float64(5 * i), Collector: usage.CollectorProcess, IntervalSecs: 5, MemRssBytes: new(uint64(1 << 20))}
		if i == 7 {
			*s.MemRssBytes = 777 << 20
		}
		testenv.Must(t, errors.Join(h.append(s), records.Append(s)))
		if h.file.Size() > h.limit {
			t.Fatalf("%d bytes", h.file.Size())
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, usageLogFile))
	testenv.Must(t, err)
	if int64(len(text)) != h.file.Size() || strings.Count(string(text), "777MiB") != 1 || strings.Count(string(text), "T02:04:55") != 1 {
		t.Errorf("want the peak and the last sample, once each:\n%s", text)
	}
}

func TestGPUs(t *testing.T) {
	// watch runs the GPU collector, with a directory that stands in for /dev,
	// until it has looked at the given devices three times.
	watch := func(t *testing.T, devices ...string) (*usage.Summary, *observer.ObservedLogs) {
		config, logs := newConfig(t)
		config.ProcessInterval, config.Reservation.GPUs = time.Hour, 1
		m := Start(config)
		m.config.GPUInterval = time.Millisecond
		dev := t.TempDir()
		for _, name := range devices {
			fill(t, filepath.Join(dev, name), 0)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if len(devices) == 0 {
			cancel()
		}
		var calls atomic.Int32
		m.watchGPUs(ctx, gpu.New(gpu.Config{Dev: dev, Proc: dev, Reserved: 1, Timeout: time.Hour, Run: func(_ context.Context, argv ...string) ([]byte, error) {
			if argv[1] == "-q" {
				return nil, nil
			}
			if calls.Add(1) == 3 {
				cancel()
			}
			// Made-up rows: 20% and 100 MiB, then 80% and 50 MiB.
			row := []string{"GPU-a, 20, 100, 1000, 40, 70, A\n", "GPU-a, 80, 50, 1000, 40, 70, A\n"}[min(calls.Load()-1, 1)]
			return []byte(strings.Repeat(row, len(devices))), nil
		}}))
		summary, _ := m.Stop()
		return summary, logs
	}

	s, _ := watch(t, "nvidia0")
	if s.GetGpusMeanUtilizationPercent() != 50 || s.GetGpusPeakUtilizationPercent() != 80 || s.GetGpusMemPeakBytes() != 100<<20 || s.GetGpusReserved() != 1 {
		t.Errorf("its own GPU: %v", s)
	}
	s, logs := watch(t, "nvidia0", "nvidia1")
	if loggedOnce(t, logs, "are the host's"); s.GpusMeanUtilizationPercent != nil {
		t.Errorf("the host's figures are in the summary: %v", s)
	}
	_, logs = watch(t)
	loggedOnce(t, logs, "can open none")
}

func TestTaskWithoutGPUsNeverRunsNvidiaSMI(t *testing.T) {
	config, logs := newConfig(t)
	config.GPUInterval = time.Nanosecond
	others := goleak.IgnoreCurrent()
	m := Start(config)
	goleak.VerifyNone(t, others)
	if m.Stop(); logs.FilterLevelExact(zap.WarnLevel).Len() > 0 {
		t.Error(logs.All())
	}
}

func TestLastRateCoversEnoughTime(t *testing.T) {
	var m rateMeter
	m.read(procs.CPU{User: time.Second}, 4*time.Second, time.Second)
	// A tick of 10 ms that lands in a window of 1 ms is not ten cores.
	if rate := m.read(procs.CPU{User: 1010 * time.Millisecond}, 4001*time.Millisecond, time.Second); rate < 0.25 || rate > 0.26 {
		t.Errorf("rate %v", rate)
	}
	if rate := m.read(procs.CPU{}, 9*time.Second, time.Second); rate != 0 {
		t.Errorf("rate %v of a counter that went backwards", rate)
	}
	m = rateMeter{last: reading{used: 4 * time.Millisecond}}
	if rate := m.read(procs.CPU{}, time.Second, 0); rate != 0 {
		t.Errorf("rate %v of a counter that is coarser than the first reading", rate)
	}
}

func TestSharesAreBounded(t *testing.T) {
	const processes = 10000
	config, _ := newConfig(t)
	config.ProcessInterval, config.Processes = time.Hour, make([]string, processes)
	config.Processes[processes-1] = "busiest"
	m := Start(config)
	for i := -1; i <= processes; i++ {
		m.Reaped(i, time.Duration(i+1), 0, 0)
	}
	m.Stop()
	if shares := m.Latest().ByProcess; len(shares) != maxShares || shares[maxShares-1].Name != "busiest" {
		t.Errorf("%d shares", len(shares))
	}
}

func TestPanicInFindingTheGroupCostsOnlyTheOOMCounter(t *testing.T) {
	config, logs := newConfig(t)
	m := Start(config)
	defer m.Stop()
	m.group = func() *cgroup.Group { panic("bug") }
	if path := m.OOMCounterPath(); path != "" {
		t.Errorf("path %q", path)
	}
	loggedOnce(t, logs, "bug in Dewar")
}
