package sizing

import (
	"testing"

	"github.com/dewar/dewar/proto/usage"
)

func TestTallyOfMemory(t *testing.T) {
	for name, c := range map[string]struct {
		samples     []usage.Sample
		peak, bound uint64
		tmpfsUnseen bool
	}{
		"a peak between samples": {[]usage.Sample{{MemRssBytes: mebibytes(5), MemRssPeakBytes: mebibytes(90), MemPeakBytes: mebibytes(700)}}, 90, 0, false},
		"a bound":                {[]usage.Sample{{MemRssBytes: mebibytes(5), MemRssPeakBytes: mebibytes(9), MemRssPeakBoundBytes: mebibytes(50)}}, 9, 50, false},
		"a bound that is overtaken": {[]usage.Sample{
			{MemRssBytes: mebibytes(5), MemRssPeakBytes: mebibytes(9), MemRssPeakBoundBytes: mebibytes(50)},
			{MemRssBytes: mebibytes(60), MemRssPeakBytes: mebibytes(60)},
		}, 60, 0, false},
		"the first release's cgroup": {[]usage.Sample{{Source: "cgroup1", MemRssBytes: mebibytes(5), MemPeakBytes: mebibytes(700)}}, 5, 700, false},
		"the first release's procfs": {[]usage.Sample{{Source: "cgroup1", MemSource: "procfs", MemRssBytes: mebibytes(5), MemPeakBytes: mebibytes(70)}}, 70, 0, true},
	} {
		var tally Tally
		for i := range c.samples {
			tally.Add(&c.samples[i])
		}
		if s := tally.Summary(); s.GetMemPeakBytes() != c.peak<<20 || s.GetMemPeakBoundBytes() != c.bound<<20 || s.MemTmpfsUnseen != c.tmpfsUnseen {
			t.Errorf("%s: %v", name, s)
		}
	}
}
