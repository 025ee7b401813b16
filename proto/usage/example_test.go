package usage_test

import (
	"encoding/json"
	"fmt"

	"github.com/dewar/dewar/proto/usage"
)

// A measured zero survives the wire, and an unknown figure stays absent.
func ExampleSample() {
	wire, _ := (&usage.Sample{Timestamp: 1700000000, Source: "procfs", CpusRate: new(0.0)}).Marshal()

	var sample usage.Sample
	_ = sample.Unmarshal(wire)
	text, _ := json.Marshal(&sample)
	fmt.Println(string(text))
	// Output: {"timestamp":1700000000,"source":"procfs","cpus_rate":0}
}

func ExampleLatest() {
	var latest usage.Latest
	latest.Add(&usage.Sample{Timestamp: 1, Collector: usage.CollectorProcess, CpusRate: new(2.0)})
	latest.Add(&usage.Sample{Timestamp: 2, Collector: usage.CollectorDisk, DiskUsedBytes: new(uint64(4096))})
	latest.Add(&usage.Sample{Timestamp: 3, Collector: usage.CollectorProcess, CpusRate: new(0.5)})

	text, _ := json.Marshal(latest.Merged())
	fmt.Println(string(text))
	// Output: {"timestamp":3,"cpus_rate":0.5,"disk_used_bytes":4096}
}
