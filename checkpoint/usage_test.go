package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/proto/usage"
)

func newUsageFile(t *testing.T) (*UsageWriter, string) {
	t.Helper()
	dir := t.TempDir()
	w, err := NewUsageWriter(dir, "", 2<<20, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w, filepath.Join(dir, UsageFile)
}

func decodeUsage(data []byte, offset int64) (samples []*usage.Sample, end int64, err error) {
	end, err = ReadUsage(bytes.NewReader(data[offset:]), offset, func(s *usage.Sample) error {
		samples = append(samples, s)
		return nil
	})
	return samples, end, err
}

// wholeUsageFile fails the test unless the file holds whole samples only.
func wholeUsageFile(t *testing.T, path string) ([]*usage.Sample, []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	samples, end, err := decodeUsage(data, 0)
	if err != nil || end != int64(len(data)) {
		t.Fatalf("read %d of %d bytes: %v", end, len(data), err)
	}
	return samples, data
}

// Every later version must read what the first one wrote.
func TestFirstUsageFormat(t *testing.T) {
	samples, _ := wholeUsageFile(t, "testdata/usage/v1")
	var got bytes.Buffer
	for _, s := range samples {
		if err := json.NewEncoder(&got).Encode(s); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("testdata/usage/v1.jsonl")
	if diff := cmp.Diff(string(want), got.String()); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestUsageFollowedByteByByte(t *testing.T) {
	want, data := wholeUsageFile(t, "testdata/usage/v1")
	var got []*usage.Sample
	var offset int64
	for size := range len(data) + 1 {
		samples, end, err := decodeUsage(data[:size], offset)
		if err != nil {
			t.Fatalf("a tail torn at %d: %v", size, err)
		}
		got, offset = append(got, samples...), end
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUsageDamage(t *testing.T) {
	want, data := wholeUsageFile(t, "testdata/usage/v1")
	for _, tail := range []string{"\x00\x00\x00\x02\xff\xff", "\x00\x00\x00\x00", "\x7f\x00\x00\x00"} {
		samples, _, err := decodeUsage(append(bytes.Clone(data), tail...), 0)
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != int64(len(data)) || len(samples) != len(want) {
			t.Errorf("%q: %d samples, then %v", tail, len(samples), err)
		}
	}
	_, err := ReadUsage(bytes.NewReader(data), 0, func(*usage.Sample) error { return io.ErrClosedPipe })
	if _, damaged := errors.AsType[*DamageError](err); damaged || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the caller's own error came back as %v", err)
	}
}

func TestThinningKeepsPeaksAndTheNewest(t *testing.T) {
	const count, spike = 6000, 37
	w, path := newUsageFile(t)
	w.limit = 32 << 10
	for i := range count {
		level := uint64(1)
		if i/12 == spike {
			level = 999
		}
		batch := []*usage.Sample{{
			Collector: usage.CollectorProcess, IntervalSecs: 5, CpusUserTimeSecs: new(float64(i)), MemRssBytes: &level,
			ByProcess: []*usage.Process{{Name: "p", MemRssBytes: &level}},
		}}
		if i%12 == 0 {
			batch = append(batch,
				&usage.Sample{Collector: usage.CollectorDisk, IntervalSecs: 60, DiskUsedBytes: &level},
				&usage.Sample{Collector: usage.CollectorGPU, IntervalSecs: 60, Gpus: []*usage.GPU{{Uuid: "GPU-a", MemUsedBytes: &level}}})
		}
		for _, s := range batch {
			s.Timestamp = float64(5 * i)
			if err := w.Append(s); err != nil || w.file.Size() > w.limit {
				t.Fatalf("%d bytes: %v", w.file.Size(), err)
			}
		}
	}

	samples, _ := wholeUsageFile(t, path)
	var peaks [4]uint64
	var last, widest float64
	covered := map[string]float64{}
	for _, s := range samples {
		if s.Timestamp < last || s.CpusUserTimeSecs != nil && 5**s.CpusUserTimeSecs != s.Timestamp {
			t.Fatalf("out of order, or with another sample's total: %v", s)
		}
		last, widest = s.Timestamp, max(widest, s.IntervalSecs)
		covered[s.Collector] += s.IntervalSecs
		_, gpu, _ := s.GPUTotals()
		peaks[0], peaks[1] = max(peaks[0], s.GetMemRssBytes()), max(peaks[1], s.GetDiskUsedBytes())
		if gpu != nil {
			peaks[2] = max(peaks[2], *gpu)
		}
		for _, p := range s.ByProcess {
			peaks[3] = max(peaks[3], p.GetMemRssBytes())
		}
	}
	if peaks != [4]uint64{999, 999, 999, 999} {
		t.Errorf("peaks %v", peaks)
	}
	if want := (map[string]float64{"process": 5 * count, "disk": 5 * count, "gpu": 5 * count}); !cmp.Equal(covered, want) {
		t.Errorf("the intervals cover %v", covered)
	}
	if widest > 5*count/8 {
		t.Errorf("one sample stands for %v s of %d", widest, 5*count)
	}
	for _, s := range samples[len(samples)-50:] {
		if s.Collector == usage.CollectorProcess && s.IntervalSecs != 5 {
			t.Errorf("a recent sample was merged: %v", s)
		}
	}
}

// A limit on file size tears a write just as a full disk does.
func TestFailedWritesLoseOnlyTheirSamples(t *testing.T) {
	signal.Ignore(syscall.SIGXFSZ)
	defer signal.Reset(syscall.SIGXFSZ)
	w, path := newUsageFile(t)
	large := &usage.Sample{Timestamp: 1, IntervalSecs: 1, Source: string(make([]byte, 1000))}
	// The limit is the whole process's, so it stays above the test's own files.
	const room = 1 << 20
	for w.file.Size() < room-1100 {
		if err := w.Append(large); err != nil {
			t.Fatal(err)
		}
	}
	before, _ := wholeUsageFile(t, path)

	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit)
	err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(w.file.Size()) + 500, Max: limit.Max}))
	lost := w.Append(large)
	if err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit), w.Append(&usage.Sample{Timestamp: 2})); err != nil {
		t.Fatal(err)
	}
	if after, _ := wholeUsageFile(t, path); lost == nil || len(after) != len(before)+1 || after[len(before)].Timestamp != 2 {
		t.Errorf("%d samples, then %v, then %d", len(before), lost, len(after))
	}
}

func FuzzReadUsage(f *testing.F) {
	data, err := os.ReadFile("testdata/usage/v1")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		samples, end, _ := decodeUsage(data, 0)
		again, same, err := decodeUsage(data[:end], 0)
		if err != nil || same != end || len(again) != len(samples) {
			t.Errorf("the %d sound bytes read as %d: %v", end, same, err)
		}
		for i := 1; i < len(samples); i++ {
			mergeEarlier(samples[i], samples[i-1])
		}
	})
}
