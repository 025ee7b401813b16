package link

import (
	"os/exec"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// BenchmarkUpdate times an update from the queue to its acknowledgement, and
// compares it with starting a shell.
func BenchmarkUpdate(b *testing.B) {
	const rounds = 200
	bash := testenv.Program(b, "bash")
	r := newFixture(b, setup{}).launched()
	var updating, baseline time.Duration
	for b.Loop() {
		for range rounds {
			began := time.Now()
			r.update(running)
			testenv.Must(b, r.flush())
			acknowledged := time.Now()
			testenv.Must(b, exec.Command(bash, "-c", "true").Run())
			updating, baseline = updating+acknowledged.Sub(began), baseline+time.Since(acknowledged)
		}
	}
	b.ReportMetric(float64(updating.Microseconds())/float64(b.N*rounds), "µs/update")
	b.ReportMetric(float64(updating)/float64(baseline), "x-bash")
}
