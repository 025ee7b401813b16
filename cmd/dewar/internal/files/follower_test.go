package files

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/proto/usage"
)

// A fixture is a sandbox that a test writes as a runner would, and its follower.
type fixture struct {
	*Follower
	t    *testing.T
	dir  string
	seqs map[string]int64
	// seen holds the output, and every other event in angle brackets.
	seen strings.Builder
	// truncations counts the warnings of one, which are not in seen.
	truncations int
}

const runnerFile = "checkpoints/checkpoints/id/runner"

func newFixture(t *testing.T) *fixture {
	s := &fixture{t: t, dir: t.TempDir(), seqs: map[string]int64{}}
	s.Follower = NewFollower(Config{
		Sandbox: Local(s.dir),
		TaskID:  "id",
		Output: func(_ string, _ bool, data []byte) error {
			s.seen.Write(data)
			return nil
		},
		Run:    func(p string, run checkpoint.Run) { fmt.Fprintf(&s.seen, "<%s %d %v>", p, run.Number, run.State) },
		Sample: func(sample *usage.Sample) { fmt.Fprintf(&s.seen, "<sample %v>", sample.Timestamp) },
		Warn: func(err error) {
			if errors.Is(err, ErrTruncated) {
				s.truncations++
			} else {
				fmt.Fprintf(&s.seen, "<%v>", err)
			}
		},
	})
	t.Cleanup(s.Close)
	return s
}

func (s *fixture) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *fixture) path(name string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (s *fixture) append(name, text string) {
	file, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	s.must(err)
	_, err = file.WriteString(text)
	s.must(errors.Join(err, file.Close()))
}

func (s *fixture) record(process string, states ...thermos.ProcessState) {
	for _, state := range states {
		one, now := new(int32(1)), new(1e9)
		frame, err := checkpoint.AppendRecord(nil, &thermos.RunnerCkpt{ProcessStatus: &thermos.ProcessStatus{
			Seq: new(s.seqs[process]), Process: &process, State: &state,
			Pid: one, CoordinatorPid: one, ReturnCode: one, ForkTime: now, StartTime: now, StopTime: now,
		}})
		s.must(err)
		s.seqs[process]++
		s.append(runnerFile, string(frame))
	}
}

func (s *fixture) start(process string) {
	s.record(process, thermos.ProcessState_WAITING, thermos.ProcessState_FORKED, thermos.ProcessState_RUNNING)
}

func (s *fixture) end(process string) { s.record(process, thermos.ProcessState_FAILED) }

func stdout(process string, run int) string {
	return fmt.Sprintf("sandbox/.logs/%s/%d/stdout", process, run)
}

// rotate moves the backups up, the oldest first, and starts a new file.
func (s *fixture) rotate(name string, backups int) {
	for age := backups; age > 0; age-- {
		s.must(IgnoreMissing(os.Rename(s.path(backupName(name, age-1)), s.path(backupName(name, age)))))
	}
	s.append(name, "")
}

func (s *fixture) expect(want string) {
	s.t.Helper()
	s.must(s.Drain(s.t.Context()))
	if got := s.seen.String(); got != want {
		s.t.Errorf("got  %.2000q\nwant %.2000q", got, want)
	}
	s.seen.Reset()
}

func TestTheCheckpointSetsTheOrder(t *testing.T) {
	s := newFixture(t)
	s.expect("")
	s.start("z")
	s.end("z")
	s.start("z")
	s.end("z")
	s.start("a")
	s.append(stdout("a", 0), "third")
	s.append(stdout("z", 1), "second")
	s.append(stdout("z", 0), "first")
	s.expect("<z 0 RUNNING>first<z 0 FAILED><z 1 RUNNING>second<z 1 FAILED><a 0 RUNNING>third")
	s.append(stdout("z", 1), "from a child left behind")
	s.expect("from a child left behind")
	s.must(os.WriteFile(s.path(stdout("a", 0)), []byte("cut"), 0o644))
	s.expect("cut")
	s.must(os.WriteFile(s.path(stdout("a", 0)), []byte("longer than before"), 0o644))
	s.expect("longer than before")
	if s.truncations != 1 {
		t.Errorf("%d warnings of truncation, want one", s.truncations)
	}
}

func TestNothingIsLostToARotationInProgress(t *testing.T) {
	const lines, perFile = 1200, 20
	s := newFixture(t)
	s.start("a")
	var want strings.Builder
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range lines {
			fmt.Fprintln(&want, i)
			if s.append(stdout("a", 0), fmt.Sprintln(i)); i%perFile == 0 {
				s.rotate(stdout("a", 0), i/perFile+1)
			}
		}
	}()
	s.must(s.Until(t.Context(), done, func() (bool, error) {
		select {
		case <-done:
			return true, nil
		default:
			_, err := s.Poll(t.Context()) // as often as it can
			return false, err
		}
	}))
	s.expect("<a 0 RUNNING>" + want.String())
}

func TestOutputThatRotationDroppedIsReported(t *testing.T) {
	s, name := newFixture(t), stdout("a", 0)
	s.start("a")
	s.append(name, "0")
	s.expect("<a 0 RUNNING>0")
	// Each gap is reported where it is, and ends the line that it cut.
	for range 2 {
		for i := range 4 {
			s.append(name, strconv.Itoa(i+1))
			s.rotate(name, 2)
		}
		s.expect("1\n<" + name + ": it was rotated or replaced faster than it was read, so some output may be missing>34")
	}
}

func TestAReplacedCheckpointRepeatsNothing(t *testing.T) {
	s := newFixture(t)
	s.start("a")
	s.append(stdout("a", 0), "before")
	s.expect("<a 0 RUNNING>before")
	s.end("a")
	data, err := os.ReadFile(s.path(runnerFile))
	s.must(errors.Join(err, os.Remove(s.path(runnerFile))))
	s.append(runnerFile, string(data))
	s.append(stdout("a", 0), "after")
	s.expect("after<a 0 FAILED>")
	s.append(runnerFile, "\x00\x00\x00\x01x")
	s.must(s.Drain(t.Context()))
	if !strings.Contains(s.seen.String(), "damaged record") {
		t.Errorf("damage gave %q", s.seen.String())
	}
}

func TestThinnedSamplesAreNotRepeated(t *testing.T) {
	s := newFixture(t)
	s.append(runnerFile, "")
	for newest := range 2 {
		w, err := checkpoint.NewUsageWriter(filepath.Dir(s.path(runnerFile)), "", 2<<20, nil)
		s.must(err)
		for i := range newest + 1 {
			s.must(w.Append(&usage.Sample{Collector: usage.CollectorDisk, Timestamp: float64(i + 1)}))
		}
		s.must(w.Close())
		s.expect(fmt.Sprintf("<sample %d>", newest+1))
	}
}

func TestOnlyRegularFilesInTheSandboxAreRead(t *testing.T) {
	for name, plant := range map[string]func(secret, log string) error{
		"a link": os.Symlink,
		"a hard link to a private file, where anyone can write": func(secret, log string) error {
			return errors.Join(os.Chmod(secret, 0o600), os.Chmod(filepath.Dir(log), 0o777), os.Link(secret, log))
		},
		"a FIFO":      func(_, log string) error { return syscall.Mkfifo(log, 0o644) },
		"a directory": func(_, log string) error { return os.Mkdir(log, 0o755) },
		"a linked directory": func(secret, log string) error {
			return errors.Join(os.Remove(filepath.Dir(log)), os.Symlink(filepath.Dir(secret), filepath.Dir(log)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.append("elsewhere/0/stdout", "SECRET")
			s.must(plant(s.path("elsewhere/0/stdout"), s.path(stdout("a", 0))))
			s.start("a")
			s.start("../../elsewhere")
			s.must(errors.Join(s.Drain(t.Context()), s.Drain(t.Context())))
			if got := s.seen.String(); strings.Contains(got, "SECRET") || strings.Count(got, stdout("a", 0)) != 1 {
				t.Errorf("got %q, want one complaint", got)
			}
		})
	}
}

func TestAHugeLogNeitherStarvesOthersNorDefiesCancelling(t *testing.T) {
	s := newFixture(t)
	s.start("huge")
	s.start("small")
	s.append(stdout("huge", 0), "")
	s.must(os.Truncate(s.path(stdout("huge", 0)), 1<<36))
	s.append(stdout("small", 0), "heard")
	if progress, err := s.Poll(t.Context()); !progress || err != nil || !strings.HasSuffix(s.seen.String(), "heard") {
		t.Errorf("progress: %v, %v", progress, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Drain(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTailGivesTheLastLinesWhereverTheyAre(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		s := newFixture(t)
		s.cfg.Run, s.buffer = nil, NewBuffer(3)
		var lines []string
		runs := rapid.IntRange(1, 3).Draw(r, "runs")
		for run := range runs {
			s.start("a")
			var text string
			for age := rapid.IntRange(0, 2).Draw(r, "backups"); age >= 0; age-- {
				piece := rapid.StringMatching(`[ab\n]{0,8}`).Draw(r, "piece")
				s.append(backupName(stdout("a", run), age), piece)
				text += piece
			}
			for line := range strings.Lines(text) {
				lines = append(lines, line)
			}
			if run < runs-1 {
				s.end("a")
			}
		}
		n := rapid.SampledFrom([]int{0, 1, 2, 3, 5, 8, math.MaxInt}).Draw(r, "n")
		s.must(s.Tail(t.Context(), n))
		s.append(stdout("a", runs-1), "new")
		s.must(s.Drain(t.Context()))
		if got, want := s.seen.String(), strings.Join(lines[max(0, len(lines)-n):], "")+"new"; got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestALogWithASecondNameIsReadIfTheTaskCouldReadIt(t *testing.T) {
	for _, mode := range []os.FileMode{0o644, 0o600} {
		s := newFixture(t)
		s.start("a")
		s.append(stdout("a", 0), "kept")
		s.must(errors.Join(os.Chmod(s.path(stdout("a", 0)), mode), os.Link(s.path(stdout("a", 0)), s.path("saved"))))
		s.expect("<a 0 RUNNING>kept")
	}
}

func TestAHardLinkToAnotherUsersPrivateFileIsRefused(t *testing.T) {
	testenv.Root(t)
	s := newFixture(t)
	s.start("a")
	s.append("secret", "SECRET")
	log := s.path(stdout("a", 0))
	s.must(errors.Join(os.Chmod(s.path("secret"), 0o640), os.Chown(filepath.Dir(log), 12345, 12345), os.Link(s.path("secret"), log)))
	s.expect("<a 0 RUNNING><" + stdout("a", 0) + ": " + errForeignLink.Error() + ">")
}

func TestARemovedLogDoesNotRepeatItsBackups(t *testing.T) {
	s, name := newFixture(t), stdout("a", 0)
	s.start("a")
	s.append(name+".1", "old,")
	created := func(name string) int64 {
		file, err := Local(s.dir).Open(name)
		s.must(err)
		defer file.Close()
		return file.ID().CreatedNanos
	}
	if created(name+".1") == 0 {
		testenv.Lacks(t, "a file system that records when a file was created")
	}
	testenv.Until(t, "the file system's clock to tick", func() bool {
		s.must(IgnoreMissing(os.Remove(s.path(name))))
		s.append(name, "first")
		return created(name) > created(name+".1")
	})
	s.expect("<a 0 RUNNING>old,first")
	s.must(os.Remove(s.path(name)))
	s.expect("")
	s.append(name, "second")
	s.expect("\n<" + name + ": " + ErrGap.Error() + ">second")
}

func FuzzParsePosition(f *testing.F) {
	f.Add("12_34_5_88_600_7")
	f.Fuzz(func(t *testing.T, text string) {
		p := ParsePosition(text)
		if size := p.mark.end - p.mark.start; (p == Position{}) != (text == "") || p.age < 0 || p.mark.start < 0 || size < 0 || size > markBytes || text != "" && ParsePosition(p.String()) != p {
			t.Errorf("got %+v", p)
		}
	})
}
