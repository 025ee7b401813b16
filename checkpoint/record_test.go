package checkpoint

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/proto/thermos"
)

func encode(t testing.TB, records ...*thermos.RunnerCkpt) (data []byte) {
	t.Helper()
	for _, record := range records {
		var err error
		if data, err = AppendRecord(data, record); err != nil {
			t.Fatal(err)
		}
	}
	return data
}

func decodeAll(data []byte) (records []*thermos.RunnerCkpt, end int64, err error) {
	end, err = ReadRecords(bytes.NewReader(data), 0, func(record *thermos.RunnerCkpt) error {
		records = append(records, record)
		return nil
	})
	return records, end, err
}

func TestRecordsAreThoseThatThermosDecodes(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.name, func(t *testing.T) {
			var want []*thermos.RunnerCkpt
			r.decode(t, "records.json", &want)
			got, _, err := decodeAll(r.data)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-Thermos +ours)\n%s", diff)
			}
			// Thermos writes fields in another order, so only the size can be the same.
			rewritten := encode(t, got...)
			again, _, err := decodeAll(rewritten)
			if err != nil || len(rewritten) != len(r.data) || !cmp.Equal(want, again) {
				t.Errorf("rewritten as %d bytes, not %d: %v\n%s", len(rewritten), len(r.data), err, cmp.Diff(want, again))
			}
		})
	}
}

func TestFieldsOfALaterVersionAreSkipped(t *testing.T) {
	payload := encode(t, header())[lengthBytes:]
	const stops = 2 // of the header and of the union
	field200 := []byte{11, 0, 200, 0, 0, 0, 2, 'h', 'i'}
	records, _, err := decodeAll(appendFrame(nil, slices.Insert(payload, len(payload)-stops, field200...)))
	if err != nil || !cmp.Equal(records, []*thermos.RunnerCkpt{header()}) {
		t.Errorf("got %v, %v", records, err)
	}
}

func TestAppendRecordRefusesWhatCouldNotBeRead(t *testing.T) {
	huge, crowded := status(TaskFailed), header()
	huge.TaskStatus.Cause = new(string(make([]byte, maxFrameBytes)))
	crowded.RunnerHeader.Ports = map[string]int64{}
	for port := range maxPorts + 1 {
		crowded.RunnerHeader.Ports[string(rune(0x10000+port))] = 1
	}
	for name, record := range map[string]*thermos.RunnerCkpt{"empty": {}, "huge": huge, "crowded": crowded} {
		if data, err := AppendRecord([]byte("kept"), record); err == nil || string(data) != "kept" {
			t.Errorf("%s: %.20q, %v", name, data, err)
		}
	}
}

func FuzzFold(f *testing.F) {
	for _, r := range recordings(f) {
		f.Add(r.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var state, sound State
		end, err := state.Fold(bytes.NewReader(data), 0)
		var damage *DamageError
		if err != nil && (!errors.As(err, &damage) || damage.Offset != end) {
			t.Fatalf("Fold = %d, %v", end, err)
		}
		// What a writer keeps when it cuts the file there reads cleanly, to the same state.
		if again, err := sound.Fold(bytes.NewReader(data[:end]), 0); err != nil || again != end {
			t.Fatalf("the first %d bytes fold to %d, %v", end, again, err)
		}
		if diff := diffStates(&sound, &state); diff != "" {
			t.Fatal(diff)
		}
		for _, p := range state.Processes {
			if len(p.Runs) == 0 || state.Process(p.Name) != p {
				t.Fatalf("process %+v", p)
			}
		}
	})
}
