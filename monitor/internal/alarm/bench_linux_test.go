package alarm

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/monitor/internal/procs"
)

// BenchmarkWake measures the whole process, which does nothing but wake. The
// baselines are a Go timer, and a timerfd with ordinary system calls. It also
// shows what reading a CPU clock adds, with a raw call and with an ordinary one.
func BenchmarkWake(b *testing.B) {
	const rounds, period = 100, 30 * time.Millisecond
	a := New(b.Context())
	defer a.Close()
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	testenv.Must(b, err)
	file := os.NewFile(uintptr(fd), "timerfd")
	defer file.Close()

	cost := func(name string, wait func()) float64 {
		var before, after unix.Rusage
		testenv.Must(b, unix.Getrusage(unix.RUSAGE_SELF, &before))
		for range rounds {
			wait()
		}
		testenv.Must(b, unix.Getrusage(unix.RUSAGE_SELF, &after))
		b.ReportMetric(float64(after.Nvcsw-before.Nvcsw)/rounds, name+"-wakes")
		return float64(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	}
	for b.Loop() {
		ours := cost("alarm", func() { a.Wait(time.Now().Add(period)) })
		timer := cost("timer", func() { sleep(b.Context(), time.Now().Add(period)) })
		plain := cost("plain", func() {
			testenv.Must(b, unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(period))}, nil))
			_, err := file.Read(make([]byte, 8))
			testenv.Must(b, err)
		})
		rawClock := cost("rawclock", func() {
			a.Wait(time.Now().Add(period))
			procs.CPUClock(1)
		})
		plainClock := cost("plainclock", func() {
			a.Wait(time.Now().Add(period))
			testenv.Must(b, unix.ClockGettime(^1<<3|2, new(unix.Timespec)))
		})
		b.ReportMetric(plainClock/rawClock, "plainclock/rawclock")
		b.ReportMetric(timer/ours, "timer/alarm")
		b.ReportMetric(plain/ours, "plain/alarm")
	}
}
