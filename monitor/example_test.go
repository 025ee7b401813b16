package monitor_test

import (
	"fmt"
	"time"

	"github.com/dewar/dewar/monitor"
)

func Example() {
	m := monitor.Start(monitor.Config{
		Reservation:     monitor.Reservation{CPUs: 0.5},
		ProcessInterval: 5 * time.Second,
	})

	// Start the task's processes here, and wait for them or for m.Overrun().

	summary, overrun := m.Stop()
	fmt.Println("cores reserved:", summary.GetCpusReserved())
	fmt.Println("disk measured:", summary.DiskPeakBytes != nil)
	fmt.Println("over its disk:", overrun != nil)
	// Output:
	// cores reserved: 0.5
	// disk measured: false
	// over its disk: false
}
