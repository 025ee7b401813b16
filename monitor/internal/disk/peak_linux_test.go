package disk

import "testing"

// It is not parallel, as this process's own writes count.
func TestBoundCoversWhatCameAndWentBetweenSamples(t *testing.T) {
	const fill = "head -c 8388608 /dev/zero"
	for name, test := range map[string]struct {
		line        string
		peak, bound int64
	}{
		"removed":           {fill + " >scratch; rm scratch", 0, 8 * mib},
		"truncated":         {fill + " >old; : >old", 0, 8 * mib},
		"kept":              {fill + " >result", 8 * mib, 8 * mib},
		"written elsewhere": {fill + " >../other", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/task"
			grow(t, dir+"/old", 0)
			pids, run := shell(t, dir, nil)
			s := testSampler(t, Config{Dir: dir, PIDs: pids})
			age(t)
			take(t, s)
			run(test.line)
			got := take(t, s).Peak
			if got.LowerBound || got.Bytes/mib != test.peak/mib || got.BoundBytes/mib != test.bound/mib {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestWritesThatAreCountedLateAreNotAddedAgain(t *testing.T) {
	var p peak
	for _, step := range []struct{ used, written, bound int64 }{
		{50, 1000, 50},
		{150, 1020, 150}, // the writer ran on between the counters and the files
		{150, 1100, 150},
		{150, 1130, 180},
	} {
		p.add(Reading{UsedBytes: step.used}, writeCount{step.written, true}, true)
		if got := p.get(); got != (Peak{Bytes: step.used, BoundBytes: step.bound}) {
			t.Errorf("%+v: got %+v", step, got)
		}
	}
	if p.add(Reading{}, writeCount{}, true); !p.get().LowerBound {
		t.Error("without counts of writes, the bound passes for certain")
	}
}
