package monitor

import (
	"os"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestRestOfTheSandboxIsReportedButNotEnforced(t *testing.T) {
	config, logs := newConfig(t)
	config.WorkDir, config.Volumes = config.Sandbox+"/sandbox", []string{config.Sandbox + "/volume"}
	config.DiskInterval, config.Reservation.DiskBytes = time.Hour, 5<<20
	fill(t, config.WorkDir+"/data", 3<<20)
	fill(t, config.Sandbox+"/fetched/archive", 1<<20)
	fill(t, config.Sandbox+"/volume/data", 8<<20)
	m := Start(config)
	defer m.Stop()
	testenv.Until(t, "the rest", func() bool { return m.Latest().GetDiskRestBytes()>>20 == 1 })
	if logs.FilterMessageSnippet("whole sandbox").Len() > 0 {
		t.Fatal("a warning inside the reservation")
	}

	// A working directory that is moved aside still counts, and only once.
	testenv.Must(t, os.Rename(config.WorkDir, config.WorkDir+".old"))
	fill(t, config.Sandbox+"/stdout", 2<<20)
	testenv.Until(t, "the warning", func() bool { return logs.FilterMessageSnippet("whole sandbox").Len() > 0 })
	summary, overrun := m.Stop()
	if overrun != nil || len(m.Overrun()) > 0 || summary.GetDiskPeakBytes()>>20 != 3 || summary.GetDiskRestPeakBytes()>>20 != 3 {
		t.Errorf("got %v, %v", overrun, summary)
	}
	loggedOnce(t, logs, "whole sandbox")
}

func TestADiskSampleHasItsOwnCost(t *testing.T) {
	config, _ := newConfig(t)
	config.WorkDir, config.DiskInterval = config.Sandbox+"/sandbox", time.Hour
	fill(t, config.WorkDir+"/data", 1<<20)
	began := time.Now()
	m := Start(config)
	defer m.Stop()
	testenv.Until(t, "a disk sample", func() bool { return m.Latest().GetDiskUsedBytes() > 0 })
	sample := m.Latest()
	if cpu, took := sample.GetDiskSampleCpuSecs(), sample.GetDiskSampleDurationSecs(); cpu <= 0 || took <= 0 || max(cpu, took) > time.Since(began).Seconds() {
		t.Errorf("it cost %g s of CPU in %g s, and the monitor is %s old", cpu, took, time.Since(began))
	}
}

func TestWholeSandboxCountsLessWhatIsNamed(t *testing.T) {
	config, _ := newConfig(t)
	config.WorkDir = config.Sandbox
	config.Volumes = []string{config.Sandbox + "/volume", config.Sandbox + "/bin/dewar", config.Sandbox + "/records/later"}
	config.DiskInterval, config.Reservation.DiskBytes = time.Hour, 1<<20
	fill(t, config.Sandbox+"/volume/data", 2<<20)
	fill(t, config.Sandbox+"/bin/dewar", 2<<20)
	m := Start(config)
	fill(t, config.Sandbox+"/records/later/runner", 2<<20)
	fill(t, config.Sandbox+"/stdout", 3<<20)
	summary, overrun := m.Stop()
	if overrun == nil || overrun.Used>>20 != 3 || len(overrun.LargestFiles) != 1 || overrun.LargestFiles[0].Path != "stdout" || summary.DiskRestPeakBytes != nil {
		t.Errorf("got %+v, %v", overrun, summary)
	}
}

func TestDirectoryThatHadTheNameOnlyBetweenSamplesIsPartOfTheRest(t *testing.T) {
	config, logs := newConfig(t)
	config.WorkDir = config.Sandbox + "/sandbox"
	config.DiskInterval, config.Reservation.DiskBytes = time.Hour, 2<<20
	fill(t, config.WorkDir+"/data", 3<<20)
	// No sample can come between these steps, as they are before the first.
	testenv.Must(t, os.Rename(config.WorkDir, config.WorkDir+".old"))
	testenv.Must(t, os.Mkdir(config.WorkDir, 0o755))
	m := Start(config)
	defer m.Stop()
	testenv.Until(t, "the warning", func() bool { return logs.FilterMessageSnippet("whole sandbox").Len() > 0 })
	if summary, overrun := m.Stop(); overrun != nil || summary.GetDiskRestPeakBytes()>>20 != 3 {
		t.Errorf("got %v, %v", overrun, summary)
	}
}

func TestOverrunIsOnlyLoggedIfAsked(t *testing.T) {
	config, logs := newConfig(t)
	config.WorkDir, config.WarnOfOverrun = config.Sandbox+"/sandbox", true
	config.DiskInterval, config.Reservation.DiskBytes = 10*time.Millisecond, 1<<20
	fill(t, config.WorkDir+"/cache/blob", 2<<20)
	m := Start(config)
	defer m.Stop()
	const warning = "--disk-overrun stop would have stopped the task"
	testenv.Until(t, "the warning", func() bool { return logs.FilterMessageSnippet(warning).Len() > 0 })
	fill(t, config.WorkDir+"/more", 3<<20)
	testenv.Until(t, "a later sample", func() bool { return m.Latest().GetDiskUsedBytes() >= 5<<20 })
	if limit := m.Latest().GetDiskLimitBytes(); limit != 1<<20 {
		t.Errorf("a later sample has the reservation %d", limit)
	}

	summary, overrun := m.Stop()
	if overrun != nil || len(m.Overrun()) > 0 || summary.GetDiskPeakBytes()>>20 != 5 || summary.GetDiskReservedBytes() != 1<<20 {
		t.Errorf("got %v, %v", overrun, summary)
	}
	loggedOnce(t, logs, warning)
	fields := logs.FilterMessageSnippet(warning).All()[0].ContextMap()
	if fields["used"] != "2.0 MiB" || fields["reserved"] != "1.0 MiB" || fields["largest_file"] != "cache/blob" || fields["largest_directory"] != "cache" {
		t.Errorf("the warning has %v", fields)
	}
	if logs.FilterMessageSnippet("90%").Len() > 0 {
		t.Error("the task was told that it would be stopped")
	}
}

func TestOverrunInTheLastSampleIsOnlyLoggedIfAsked(t *testing.T) {
	config, logs := newConfig(t)
	config.WorkDir, config.WarnOfOverrun = config.Sandbox+"/sandbox", true
	config.DiskInterval, config.Reservation.DiskBytes = time.Hour, 1<<20
	fill(t, config.WorkDir+"/small", 1<<10)
	m := Start(config)
	fill(t, config.WorkDir+"/large", 2<<20)
	if _, overrun := m.Stop(); overrun != nil {
		t.Errorf("got %+v", overrun)
	}
	loggedOnce(t, logs, "would have stopped")
}
