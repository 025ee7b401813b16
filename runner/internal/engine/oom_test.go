package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/sys/child"
)

func TestWhichEndsAnOutOfMemoryKillExplains(t *testing.T) {
	type end struct {
		kills       int // as the kernel counts them by then
		code        child.Code
		started, at time.Duration // in seconds
		explained   bool
	}
	for name, ends := range map[string][]end{
		"the victim, and nobody after it": {{1, -9, 1, 20, true}, {1, -9, 1, 21, false}},
		"a shell's report":                {{1, 137, 1, 20, true}},
		"a run that ends first":           {{1, 1, 1, 20, false}, {1, -9, 1, 21, true}},
		"a run that started since":        {{1, 0, 1, 20, false}, {1, -9, 21, 22, false}},
		"a kill long before":              {{1, 0, 1, 20, false}, {1, -9, 1, 60, false}},
		"two at once":                     {{2, -9, 1, 20, true}, {2, -9, 1, 20, true}},
	} {
		path := filepath.Join(t.TempDir(), "memory.events")
		if err := os.WriteFile(path, []byte("oom_kill 0\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		counter := newOOMCounter(path)
		defer counter.kills.Close()
		for i, e := range ends {
			if err := os.WriteFile(path, fmt.Appendf(nil, "oom 7\noom_kill %d\n", e.kills), 0o644); err != nil {
				t.Fatal(err)
			}
			if got := counter.explains(e.code, e.started*time.Second, e.at*time.Second); got != e.explained {
				t.Errorf("%s: end %d is explained: %v", name, i, got)
			}
		}
	}
}
