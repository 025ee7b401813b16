package protocol

import (
	"bytes"
	"os"
	"slices"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

func recorded(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestMetaDir(t *testing.T) {
	const run = "slaves/S1/frameworks/F/executors/runs/runs/C"
	for sandbox, want := range map[string]string{
		"/var/lib/mesos/" + run:             "/var/lib/mesos/meta/" + run,
		"/slaves/" + run + "/":              "/slaves/meta/" + run,
		"/" + run:                           "/meta/" + run,
		run:                                 "meta/" + run,
		"/var/lib/mesos/" + run + "/stdout": "",
		"/tmp/runs/C":                       "",
		"":                                  "",
	} {
		if got, ok := MetaDir(sandbox); got != want || ok != (want != "") {
			t.Errorf("MetaDir(%q) = %q, %v; want %q", sandbox, got, ok, want)
		}
	}
}

func TestDecodeTask(t *testing.T) {
	data := recorded(t, TaskInfoFile)
	task, err := DecodeTask(data)
	if err != nil || task.Name != "billing.report" || task.TaskID.Value != "out-of-memory" || len(task.Resources) != 3 {
		t.Errorf("got %v, %v", task, err)
	}
	if _, err := DecodeTask(data[:len(data)-1]); err == nil {
		t.Error("a torn record was read")
	}
}

func TestDecodeUpdatesCutAnywhere(t *testing.T) {
	data := recorded(t, TaskUpdatesFile)
	want := []mesos.TaskState{mesos.TASK_STARTING, mesos.TASK_RUNNING, mesos.TASK_FAILED}
	var states []mesos.TaskState
	for size := range len(data) + 1 {
		statuses, err := DecodeUpdates(data[:size])
		if err != nil || len(statuses) < len(states) {
			t.Fatalf("%d bytes give %d statuses, %v", size, len(statuses), err)
		}
		if len(statuses) > len(states) {
			states = append(states, statuses[len(states)].GetState())
		}
	}
	if !slices.Equal(states, want) {
		t.Errorf("got %v, want %v", states, want)
	}
	if statuses, err := DecodeUpdates(append(data, 0, 0, 0, 0)); err == nil || len(statuses) != len(want) {
		t.Errorf("an empty record at the end gives %d statuses, %v", len(statuses), err)
	}
}

func TestRecordsAreEncodedAsMesosDoes(t *testing.T) {
	for data := recorded(t, TaskUpdatesFile); len(data) > 0; {
		body, rest, _ := cutRecord(data)
		var record UpdateRecord
		if err := unmarshal(body, &record); err != nil {
			t.Fatal(err)
		}
		if got, err := EncodeRecord(&record); err != nil || !bytes.Equal(got, data[:4+len(body)]) {
			t.Errorf("%v became %q, %v; want %q", &record, got, err, data[:4+len(body)])
		}
		data = rest
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(recorded(f, TaskInfoFile))
	f.Add(recorded(f, TaskUpdatesFile))
	f.Fuzz(func(t *testing.T, data []byte) {
		if task, err := DecodeTask(data); (task == nil) == (err == nil) {
			t.Errorf("got %v, %v", task, err)
		}
		statuses, _ := DecodeUpdates(data)
		for _, status := range statuses {
			if status.State == nil || status.Timestamp == nil {
				t.Errorf("%v lacks its state or its time", status)
			}
		}
	})
}
