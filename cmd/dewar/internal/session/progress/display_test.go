package progress

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode"
	"unicode/utf8"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/launch"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/proto/usage"
)

// onPlainTerminal returns a display whose stdout and stderr are one terminal
// without colour. A real one is in the integration tests.
func onPlainTerminal(processes ...string) (*Display, *bytes.Buffer) {
	screen := new(bytes.Buffer)
	d := New(screen, screen, processes)
	d.out.terminal, d.errs.terminal, d.errs.cursor = true, true, d.out.cursor
	return d, screen
}

func unstamped(text string) string {
	return regexp.MustCompile(`(?m)^\[[ 0-9.ms]+\] `).ReplaceAllString(text, "[] ")
}

func expect(t *testing.T, got *bytes.Buffer, want string) {
	t.Helper()
	if text := unstamped(got.String()); text != want {
		t.Errorf("got\n%s\nwant\n%s\n(%q)", text, want, text)
	}
}

func TestProcessesDoNotCutIntoEachOthersLines(t *testing.T) {
	var out bytes.Buffer
	d := New(&out, io.Discard, []string{"a", "long"})
	for _, piece := range [][2]string{{"a", "one\ntw"}, {"long", "other\n"}, {"a", "o\nthr"}, {"new\nline", "\x1b\n"}} {
		_ = d.Output(piece[0], false, []byte(piece[1]))
	}
	_ = d.Close()
	expect(t, &out, "a    | one\nlong | other\na    | two\nnew\\nline | \x1b\na    | thr\n")
}

func TestAnEndlessLineIsNotHeld(t *testing.T) {
	var out bytes.Buffer
	d := New(&out, io.Discard, []string{"a", "b"})
	for range 100 {
		_ = d.Output("a", false, bytes.Repeat([]byte("x"), 10000))
	}
	if held := len(d.streams["a"][0].held); held > maxHeldBytes || out.Len()+held != len("a | ")+1000000 {
		t.Errorf("%d bytes are written and %d held", out.Len(), held)
	}
}

func TestATerminalShowsProgressAndOnlyText(t *testing.T) {
	d, screen := onPlainTerminal("a", "b")
	_ = d.Output("a", false, []byte("dos\r\n10%\r20% \xc3"))
	_, _ = d.Tick(), d.Tick()
	_ = d.Output("a", false, []byte("\xa9\u009b\u202e\xff\n"))
	d.Warn("a\x1b[2J\nb")
	d.Run("b\a", checkpoint.Run{Number: 2, State: checkpoint.RunKilled, ReturnCode: new(-9), OutOfMemory: true})
	expect(t, screen, "a | dos\na | 10%\ra | 20% é\\u009b\\u202e\\xff\n[] warning: a\\x1b[2J\n         b\n"+
		"[] b\\a (run 2) was killed by signal 9 (SIGKILL), out of memory\n")
}

func TestAPipeWithoutAReaderIsNoticed(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	d := New(writer, io.Discard, nil)
	if err := d.Tick(); err != nil {
		t.Fatal(err)
	}
	reader.Close()
	if err := d.Tick(); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("got %v", err)
	}
}

func TestUnknownUsageIsNotZero(t *testing.T) {
	var errs bytes.Buffer
	d := New(io.Discard, &errs, nil)
	asked := &launch.Task{ID: "t"}
	asked.Reserved.DiskBytes = 1 << 20
	d.Begin(asked)
	d.Sample(&usage.Sample{Collector: usage.CollectorProcess, CpusRate: new(0.5)})
	expect(t, &errs, "[] task t, reserving disk 1.0 MiB\n[] cpu 0.50   memory -   disk - / 1.0 MiB\n")
}

func TestSummary(t *testing.T) {
	const mib = 1 << 20
	for name, test := range map[string]struct {
		state   mesos.TaskState
		summary *usage.Summary
		want    string
	}{
		"nothing measured": {mesos.TASK_FINISHED, &usage.Summary{WallTimeSecs: 1}, "[] TASK_FINISHED\n"},
		"no summary":       {mesos.TASK_LOST, nil, "[] TASK_LOST\n"},
		"finished": {mesos.TASK_FINISHED, &usage.Summary{
			WallTimeSecs: 10, CpusTimeSecs: new(4.0), CpusPeakRate: new(0.7), CpusReserved: new(2.0),
			MemPeakBytes: new(uint64(100 * mib)), DiskReservedBytes: new(uint64(mib)),
			GpusReserved: new(uint64(1)), GpusPeakUtilizationPercent: new(0.0), GpusMeanUtilizationPercent: new(0.0),
		}, `[] TASK_FINISHED

               peak   reserved
  cpu          0.70       2.00   35%  4.0s of CPU in 10.0s
  memory    100 MiB       none
  disk            -    1.0 MiB
  gpus           0%          1  mean 0%, memory - / -

  Next time, reserve --cpus 0.7 --mem 116 --gpus 1
  The GPUs were idle in every sample.
`},
		"over its disk": {mesos.TASK_FINISHED, &usage.Summary{
			WallTimeSecs: 1, DiskPeakBytes: new(uint64(20 * mib)), DiskReservedBytes: new(uint64(5 * mib)),
		}, `[] TASK_FINISHED

               peak   reserved
  cpu             -       none
  memory          -       none
  disk     20.0 MiB    5.0 MiB  400%

  It used 20.0 MiB of disk, over the 5.0 MiB reserved, and was not stopped for it.
  With --disk-overrun stop, a running task that does so is stopped.

  Next time, reserve --disk 24
`},
		"out of memory": {mesos.TASK_FAILED, &usage.Summary{
			WallTimeSecs: 1, MemPeakBytes: new(uint64(32 * mib)), MemReservedBytes: new(uint64(64 * mib)), MemOomKills: new(uint64(1)),
		}, `[] TASK_FAILED

               peak   reserved
  cpu             -       none
  memory   32.0 MiB   64.0 MiB   50%  out-of-memory kills: 1
  disk            -       none

  Next time, reserve --mem 128
  The task ran out of memory, so its need is unknown: this is twice what it had.
  The figures are from an unfinished run, and a whole one may need more.
`},
	} {
		t.Run(name, func(t *testing.T) {
			status := mesos.TaskStatus{State: &test.state, Labels: &mesos.Labels{}}
			for _, label := range usagefmt.Labels(test.summary) {
				status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: label.Key, Value: &label.Value})
			}
			var errs bytes.Buffer
			if got := New(io.Discard, &errs, nil).Finish(status); got != (test.state == mesos.TASK_FINISHED) {
				t.Errorf("succeeded: %v", got)
			}
			expect(t, &errs, test.want)
		})
	}
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte("a\x1b[31mb\r\n\xc2\x9bé"), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var piped bytes.Buffer
		alone := New(&piped, io.Discard, []string{"a"})
		shared, screen := onPlainTerminal("a", "b")
		for _, d := range []*Display{alone, shared} {
			for rest := data; len(rest) > 0; {
				n := min(len(rest), int(step)+1)
				_, _ = d.Output("a", false, rest[:n]), d.Tick()
				_, rest = d.Tick(), rest[n:]
			}
			_ = d.Close()
		}
		if !bytes.Equal(piped.Bytes(), data) {
			t.Errorf("a pipe got %q", &piped)
		}
		acts := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }
		if !utf8.Valid(screen.Bytes()) || bytes.ContainsFunc(screen.Bytes(), acts) {
			t.Errorf("a terminal got %q", screen)
		}
		for _, line := range strings.FieldsFunc(screen.String(), func(r rune) bool { return r == '\r' || r == '\n' }) {
			if !strings.HasPrefix(line, "a | ") {
				t.Errorf("a line lacks its name: %q", line)
			}
		}
	})
}

// wait lets about a second pass.
func wait(d *Display) { _, _ = d.Tick(), d.Tick() }

func TestAnUnfinishedLineIsShownPromptly(t *testing.T) {
	for _, onTerminal := range []bool{false, true} {
		d, screen := onPlainTerminal("a", "b")
		d.out.terminal = onTerminal
		// It grows between any two ticks.
		for range 2 {
			_, _ = d.Output("a", false, []byte(".")), d.Tick()
		}
		expect(t, screen, "a | ..")
		_ = d.Output("a", false, []byte("."))
		expect(t, screen, "a | ...")

		// The next line waits for its end again.
		_ = d.Output("a", false, []byte(" done\nName? "))
		_, _ = d.Tick(), d.Output("b", false, []byte("one\n"))
		expect(t, screen, "a | ... done\nb | one\n")
		_ = d.Tick()
		expect(t, screen, "a | ... done\nb | one\na | Name? ")

		// Its newline is not repeated after another process has ended the line.
		_, _ = d.Output("b", false, []byte("two\n")), d.Output("a", false, []byte("\n\nend\n"))
		expect(t, screen, "a | ... done\nb | one\na | Name? \nb | two\na | \na | end\n")
	}
}

func TestAPipeKeepsALineWholeAcrossBufferedWrites(t *testing.T) {
	var out bytes.Buffer
	d := New(&out, io.Discard, []string{"a", "b"})
	first := strings.Repeat("x", 4092) + "\n"
	_ = d.Output("a", false, []byte(first+"hal"))
	wait(d)
	_, _ = d.Output("b", false, []byte("other\n")), d.Output("a", false, []byte("f\n"))
	expect(t, &out, "a | "+first+"b | other\na | half\n")

	out.Reset()
	_ = d.Output("a", false, []byte(first+"ok?"))
	for range bufferedHoldTicks {
		_ = d.Tick()
	}
	expect(t, &out, "a | "+first+"a | ok?")
}
