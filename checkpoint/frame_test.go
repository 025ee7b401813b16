package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/dewar/dewar/proto/thermos"
)

func TestEveryPrefixIsATornTail(t *testing.T) {
	for _, r := range recordings(t) {
		if len(r.data) > 1500 {
			continue // quadratic; TestFoldFollowsAGrowingFile tears these at every byte too
		}
		whole, wholeEnd := 0, 0
		for size := range len(r.data) + 1 {
			if size > 0 && size == wholeEnd+lengthBytes+int(binary.BigEndian.Uint32(r.data[wholeEnd:])) {
				whole, wholeEnd = whole+1, size
			}
			records, end, err := decodeAll(r.data[:size])
			if err != nil || len(records) != whole || end != int64(wholeEnd) {
				t.Fatalf("%s cut at %d: %d records to %d, %v; want %d to %d", r.name, size, len(records), end, err, whole, wholeEnd)
			}
		}
	}
}

func TestDamageIsReportedAtItsOffset(t *testing.T) {
	const start = 1000 // of the reader, in its file
	before := encode(t, status(TaskActive), header(), step(0, RunWaiting))
	sound, after := encode(t, step(1, RunForked)), encode(t, status(TaskCleaning))
	payload := sound[lengthBytes:]
	withLength := func(length int) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(length)), payload...)
	}
	for name, c := range map[string]struct {
		damaged []byte
		reason  string
	}{
		"zeros":                  {make([]byte, 512), "not a Thrift"},
		"text":                   {[]byte("some log line\n"), "above the limit"},
		"length above the limit": {withLength(maxFrameBytes + 1), "above the limit"},
		"length past the end":    {withLength(1 << 20), "past the end"},
		"length too short":       {withLength(len(payload) - 1), "not a Thrift"},
		"length too long":        {withLength(len(payload) + 2), "2 bytes more than its content"},
		"unknown Thrift type":    {appendFrame(nil, []byte{99, 0, 1, 0}), "not a Thrift"},
		"empty union":            {appendFrame(nil, []byte{0}), "an empty record"},
		"second header":          {encode(t, header()), "a second header"},
		"missing record":         {encode(t, step(2, RunRunning)), "sequence number 2 after 0"},
	} {
		t.Run(name, func(t *testing.T) {
			var state State
			end, err := state.Fold(bytes.NewReader(slices.Concat(before, c.damaged, after)), start)
			var damage *DamageError
			if want := int64(start + len(before)); !errors.As(err, &damage) || damage.Offset != want || end != want {
				t.Fatalf("Fold = %d, %v; want damage at %d", end, err, want)
			}
			if !strings.Contains(err.Error(), c.reason) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("got %q, want %q and no end of file", err, c.reason)
			}
			if diff := diffStates(folded(t, status(TaskActive), header(), step(0, RunWaiting)), &state); diff != "" {
				t.Errorf("not the records before the damage:\n%s", diff)
			}
		})
	}
}

func TestAFailedReadIsNeitherDamageNorTheEnd(t *testing.T) {
	broken := errors.New("input/output error")
	first := encode(t, header())
	data := slices.Concat(first, []byte{0, 0, 1, 0}, first[lengthBytes:])
	for _, size := range []int{len(first), len(first) + 2, len(first) + 6, len(data)} {
		end, err := new(State).Fold(io.MultiReader(bytes.NewReader(data[:size]), iotest.ErrReader(broken)), 0)
		if !errors.Is(err, broken) || errors.As(err, new(*DamageError)) || end != int64(len(first)) {
			t.Errorf("after %d bytes: %d, %v", size, end, err)
		}
	}
}

func TestClaimsCostLittleMemory(t *testing.T) {
	const (
		tByte, tString, tStruct, tMap, tList = 3, 11, 12, 13, 15
		padding                              = 1 << 20
	)
	inHeader := func(field ...byte) []byte { return append([]byte{tStruct, 0, 1}, field...) }
	for name, data := range map[string][]byte{
		"frame":            {0xff, 0xff, 0xff, 0xff, tStruct},
		"frame, in limits": {0, 0xff, 0xff, 0xff, 0},
		"string":           appendFrame(nil, inHeader(tString, 0, 1, 0x7f, 0xff, 0xff, 0xff)),
		"negative string":  appendFrame(nil, inHeader(tString, 0, 1, 0xff, 0xff, 0xff, 0xff)),
		"map":              appendFrame(nil, inHeader(tMap, 0, 6, tString, 10, 0x07, 0xff, 0xff, 0xff)),
		"map of bytes":     appendFrame(nil, append(inHeader(tMap, 0, 6, tByte, tByte, 0, 0x07, 0xff, 0xff), bytes.Repeat([]byte{0xff}, padding)...)),
		"unknown list":     appendFrame(nil, inHeader(tList, 0, 99, tStruct, 0x7f, 0xff, 0xff, 0xff)),
		"nested structs":   appendFrame(nil, bytes.Repeat([]byte{tStruct, 0, 99}, padding/3)),
		"nested lists":     appendFrame(nil, append([]byte{tList, 0, 99}, bytes.Repeat([]byte{tList, 0, 0, 0, 1}, padding/5)...)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ReadRecords(bytes.NewReader(data), 0, func(*thermos.RunnerCkpt) error { return nil })
		runtime.ReadMemStats(&after)
		if !errors.As(err, new(*DamageError)) {
			t.Errorf("%s: got %v, want damage", name, err)
		}
		// A buffer that grows by doubling allocates up to four times its content.
		if used, most := after.TotalAlloc-before.TotalAlloc, uint64(5*len(data)+1<<20); used > most {
			t.Errorf("%s: %d bytes allocated for %d read", name, used, len(data))
		}
	}
}
