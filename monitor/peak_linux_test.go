package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

// burst has three processes hold 40 MiB each at once, for two seconds.
var burst = `for i in 1 2 3; do
	dd if=/dev/zero bs=40M count=1 2>/dev/null | (head -c1 >/dev/null; : >held$i; until [ -e enough ]; do sleep 0.1; done) &
done
until [ -e held1 -a -e held2 -a -e held3 ]; do sleep 0.1; done; sleep ` + fmt.Sprint(2*slowness) + `; : >enough; wait
`

// peakAfterFirstSample runs a script where no sample is due, and returns the summary.
func peakAfterFirstSample(t *testing.T, groups []string, before, script string) *usage.Summary {
	r := job{Interval: time.Hour, Scripts: []string{before + gate + script}}.start(t, groups...)
	r.open()
	o, samples := r.finish()
	if len(samples) != 2 {
		t.Errorf("%d samples, want the first and the last", len(samples))
	}
	return o.Summary
}

// The monitor's own process is in the peak, and is large under the race detector.
const ownBytes = 60 * mib

func TestPeakOfSeveralProcessesBetweenSamples(t *testing.T) {
	t.Parallel()
	memorySources(t, func(t *testing.T, groups []string) {
		cache := "dd if=/dev/zero of=" + diskFile(t) + " bs=1M count=300 2>/dev/null; "
		s := peakAfterFirstSample(t, groups, cache, burst)
		// Without a cgroup nothing tells of a task that stirs, so it may only be bounded.
		safe := max(s.GetMemPeakBytes(), s.GetMemPeakBoundBytes())
		if safe < 120*mib || safe > 130*mib+ownBytes || groups != nil && s.GetMemPeakBytes() < 120*mib || s.MemTmpfsUnseen != (groups == nil) {
			t.Errorf("want 120 MiB: %v", s)
		}
	})
}

func TestScratchFileIsMemoryOnlyInTmpfs(t *testing.T) {
	t.Parallel()
	for _, path := range []string{tmpfsFile(t), diskFile(t)} {
		script := fmt.Sprintf("dd if=/dev/zero of=%s bs=1M count=62 2>/dev/null; sleep 1; rm %[1]s", path)
		s := peakAfterFirstSample(t, newContainer(t, controllerVersion, "", "memory").members, "", script)
		if counted := max(s.GetMemPeakBytes(), s.GetMemPeakBoundBytes()) > 62*mib; counted != strings.HasPrefix(path, "/dev/shm") {
			t.Errorf("%s: %v", path, s)
		}
	}
}

// fillBuffers queues 64 MiB in pipes or in sockets, as its argument says, and waits.
const fillBuffers = `python3 -c 'import fcntl, os, socket, sys
def pipe():
    r, w = os.pipe(); fcntl.fcntl(w, 1031, 1 << 20); return w  # F_SETPIPE_SZ
def sockets():
    return [end.detach() for end in socket.socketpair()][0]
queued = 0
while queued < 64 << 20:
    fd = globals()[sys.argv[1]](); os.set_blocking(fd, False)
    try:
        while True: queued += os.write(fd, bytes(32768))
    except BlockingIOError: pass
open("ready", "w"); os.read(3, 1)' `

func TestBoundHasTheKernelMemoryThatCannotBeDropped(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	for name, test := range map[string]struct {
		script string
		pinned bool
	}{
		"pipes":   {fillBuffers + "pipe", true},
		"sockets": {fillBuffers + "sockets", true},
		"cached names": {`python3 -c 'import os
for i in range(350000): os.access(str(i), 0)
open("ready", "w"); os.read(3, 1)'`, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := job{Scripts: []string{test.script}}.start(t, newContainer(t, controllerVersion, "", "memory").members...)
			r.await("ready")
			resident := r.fresh().GetMemRssBytes()
			o, _ := r.finish()
			if counted := o.Summary.GetMemPeakBoundBytes() >= resident+56*mib; counted != test.pinned {
				t.Errorf("with %d MiB resident: %v", resident/mib, o.Summary)
			}
		})
	}
}
