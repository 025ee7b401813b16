package usagefmt

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/proto/usage"
)

func TestTable(t *testing.T) {
	table := Table{ByProcess: true}
	got := Header()
	for _, s := range []*usage.Sample{
		{Timestamp: 1, Collector: usage.CollectorDisk, IntervalSecs: 60, DiskUsedBytes: new(uint64(3 << 19)), DiskLowerBound: true},
		{
			Timestamp: 2, Collector: usage.CollectorProcess, IntervalSecs: 5,
			CpusRate: new(1.5), CpusUserTimeSecs: new(2.0), CpusSystemTimeSecs: new(1.0), MemRssBytes: new(uint64(0)),
			ByProcess: []*usage.Process{{Name: "done"}, {Name: "a\x1b[2J\nb", CpusRate: new(1.25), Processes: new(uint64(2))}},
		},
		{Timestamp: 60, Collector: usage.CollectorGPU, Gpus: []*usage.GPU{{UtilizationPercent: new(20.0)}, {UtilizationPercent: new(60.0)}}},
		{Summary: &usage.Summary{WallTimeSecs: 61, MemPeakBytes: new(uint64(1 << 20)), MemReservedBytes: new(uint64(1 << 30)), MemOomKills: new(uint64(1))}},
	} {
		got += table.Lines(s)
	}
	const want = `TIME (UTC)            %CPU CPU-TIME       RSS     CACHE PROCS      READ   WRITTEN       DISK %GPU   GPU-MEM  BUSIEST
1970-01-01T00:00:01      -        -         -         -     -         -         -    >1.5MiB    -         -  -
1970-01-01T00:00:02  150.0     3.0s        0B         -     -         -         -    >1.5MiB    -         -  a\x1b[2J\nb
1970-01-01T00:00:02  125.0        -         -         -     2         -         -          -    -         -  |__a\x1b[2J\nb
1970-01-01T00:01:00      -        -         -         -     -         -         -    >1.5MiB   40         -  -
# ran 1m01s; CPU time -; peak cores -; peak memory 1.0 MiB of 1.0 GiB; peak disk -; out-of-memory kills 1
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryFigureHasALabelOfItsJSONName(t *testing.T) {
	want := &usage.Summary{WallTimeSecs: 0.25}
	fields := reflect.ValueOf(want).Elem()
	for i := range fields.NumField() {
		switch field := fields.Field(i).Addr().Interface().(type) {
		case **float64:
			*field = new(float64(i) + 0.5)
		case **uint64:
			*field = new(uint64(i) << 40)
		case *bool:
			*field = true
		}
	}
	labels := Labels(want)
	text, _ := json.Marshal(want)
	text = bytes.ReplaceAll(text, []byte("true"), []byte("1"))
	for _, label := range labels {
		if !strings.Contains(string(text), `"`+strings.TrimPrefix(label.Key, "dewar.usage.")+`":`+label.Value) {
			t.Errorf("%v is not in %s", label, text)
		}
	}
	got, err := FromLabels(append(labels, Label{"owner", "x"}, Label{"dewar.usage.newer", "x"}))
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestLabelsThatAreNoSummary(t *testing.T) {
	if got, err := FromLabels(Labels(nil)); got != nil || err != nil {
		t.Error(got, err)
	}
	if _, err := FromLabels([]Label{{"dewar.usage.cpus_time_secs", "NaN"}}); err == nil {
		t.Error("NaN was accepted")
	}
}

func FuzzText(f *testing.F) {
	f.Add("1.5", "a\x1b\u009b\u202e\xff")
	f.Fuzz(func(t *testing.T, value, name string) {
		summary, _ := FromLabels([]Label{{"dewar.usage.wall_time_secs", value}, {"dewar.usage.cpus_time_secs", value}})
		if _, err := json.Marshal(summary); err != nil {
			t.Error(err)
		}
		line := new(Table).Lines(&usage.Sample{ByProcess: []*usage.Process{{Name: name, CpusRate: new(1.0)}}})
		if strings.ContainsFunc(line[:len(line)-1], func(c rune) bool { return !unicode.IsPrint(c) }) {
			t.Errorf("%q", line)
		}
	})
}
