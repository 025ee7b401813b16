package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/usage"
)

// Files that format 1 stored must open, whole, for ever. Neither they nor what
// is expected of them may change.
func TestFilesOfFormat1(t *testing.T) {
	var got struct {
		Header    *checkpoint.Header
		Statuses  []checkpoint.Status
		Processes []*checkpoint.Process
		Samples   []*usage.Sample
	}
	read := func(name string) []byte {
		data, err := os.ReadFile("testdata/v1/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}

	var state checkpoint.State
	data := read("runner")
	if end, err := state.Fold(bytes.NewReader(data), 0); err != nil || end != int64(len(data)) {
		t.Fatalf("the checkpoint reads to %d of %d: %v", end, len(data), err)
	}
	got.Header, got.Statuses, got.Processes = state.Header, state.Statuses, state.Processes

	data = read("usage")
	end, err := checkpoint.ReadUsage(bytes.NewReader(data), 0, func(sample *usage.Sample) error {
		got.Samples = append(got.Samples, sample)
		return nil
	})
	if err != nil || end != int64(len(data)) {
		t.Fatalf("the usage file reads to %d of %d: %v", end, len(data), err)
	}

	text, err := json.MarshalIndent(got, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	var have, want map[string]any
	if json.Unmarshal(text, &have) != nil || json.Unmarshal(read("expected.json"), &want) != nil {
		t.Fatal("not JSON")
	}
	sameInstant := cmp.Comparer(func(a, b string) bool {
		x, errX := time.Parse(time.RFC3339Nano, a)
		y, errY := time.Parse(time.RFC3339Nano, b)
		return a == b || (errX == nil && errY == nil && x.Equal(y))
	})
	// A later version may add fields.
	known := read("expected.json")
	added := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return !bytes.Contains(known, []byte(`"`+key+`":`)) })
	if diff := cmp.Diff(want, have, sameInstant, added); diff != "" {
		t.Errorf("(-stored +read):\n%s", diff)
	}
}
