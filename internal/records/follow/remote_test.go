package follow

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// A rotating log in memory, which may be written between any two fetches.
type rotating struct {
	files         map[string][]byte
	size, backups int
	written       []byte
	meanwhile     func()
}

func (r *rotating) write(data []byte) {
	r.written, r.files["log"] = append(r.written, data...), append(r.files["log"], data...)
	if len(r.files["log"]) < r.size {
		return
	}
	for age := r.backups; age > 0; age-- {
		if older, ok := r.files[backup("log", age-1)]; ok {
			r.files[backup("log", age)] = older
		}
	}
	r.files["log"] = nil
}

func (r *rotating) fetch(name string, offset int64, length int) ([]byte, error) {
	if r.meanwhile != nil {
		r.meanwhile()
	}
	data, ok := r.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	data = data[min(int(offset), len(data)):]
	return data[:min(length, len(data))], nil
}

func (r *rotating) follow(t *testing.T) (got *bytes.Buffer, gaps *int, read func(limit int64)) {
	got, gaps = new(bytes.Buffer), new(int)
	l := &remoteLog{fetch: r.fetch, name: "log", lost: func() { *gaps++ }}
	return got, gaps, func(limit int64) {
		if err := l.read(nil, limit, func(data []byte) error { got.Write(data); return nil }); err != nil {
			t.Fatal(err)
		}
	}
}

func TestARemoteLogIsWholeThoughItRotatesBetweenFetches(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 1))
		// Output that repeats needs room for every backup; any other, only for those unread.
		r, repeats := &rotating{files: map[string][]byte{}, size: 600 + random.IntN(2000), backups: 4}, seed%2 == 0
		if repeats {
			r.backups = maxBackups
		}
		got, gaps, read := r.follow(t)
		lines := 0
		r.meanwhile = func() {
			if random.IntN(3) > 0 || len(r.written)-got.Len() > r.size || len(r.written) > 30000 {
				return
			}
			var piece []byte
			for range random.IntN(100) {
				if lines++; repeats {
					lines = 0
				}
				piece = fmt.Appendln(piece, lines)
			}
			r.write(piece)
		}
		for range 300 {
			read(1 + random.Int64N(3000))
		}
		r.meanwhile = nil
		if read(math.MaxInt64); !bytes.Equal(got.Bytes(), r.written) || *gaps > 0 || len(r.files) < 5 {
			t.Fatalf("seed %d: read %d bytes of %d in %d files, with %d gaps", seed, got.Len(), len(r.written), len(r.files), *gaps)
		}
	}
}

func TestARemoteLogReportsAGapButNotATruncation(t *testing.T) {
	r := &rotating{files: map[string][]byte{}, size: 4, backups: 1}
	got, gaps, read := r.follow(t)
	r.write([]byte("abc"))
	read(turnBytes)
	r.files["log"] = []byte("d")
	if read(turnBytes); got.String() != "abcd" || *gaps != 0 {
		t.Fatalf("after a truncation: %q, with %d gaps", got, *gaps)
	}
	for _, piece := range []string{"lost", "also", "kept", "end"} {
		r.write([]byte(piece))
	}
	if read(turnBytes); got.String() != "abcdkeptend" || *gaps != 1 {
		t.Errorf("after a flood: %q, with %d gaps", got, *gaps)
	}
}

func TestARemoteCheckpointResumesAtATornRecordAndRestartsWhenReplaced(t *testing.T) {
	r := &rotating{files: map[string][]byte{}}
	l := &remoteLedger{fetch: r.fetch}
	long := strings.Repeat("0123456789", 20000)
	for _, step := range []struct {
		file, rest   string
		offset, upTo int64
	}{
		{"whole,to", "whole,to", 0, 6},
		{"whole,torn," + long, "torn," + long, 6, 11},
		{"other,file,longer", "other,file,longer", 0, 17},
		{"short", "short", 0, 5},
	} {
		r.files["runner"] = []byte(step.file)
		rest, offset, err := l.unread("runner")
		if err != nil {
			t.Fatal(err)
		}
		if data, _ := io.ReadAll(rest); string(data) != step.rest || offset != step.offset {
			t.Fatalf("got %.20q at %d, want %.20q at %d", data, offset, step.rest, step.offset)
		}
		l.readTo(step.upTo)
	}
}
