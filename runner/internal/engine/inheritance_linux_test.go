package engine

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/dewar/dewar/internal/sys/proctree"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestOrphanThatTheExecutorNoLongerListsIsKeptUntilItHasGone(t *testing.T) {
	// The test's parent plays an executor whose child has just moved to another parent.
	cmd := exec.Command("sleep", "600")
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	orphan, _ := proctree.Inspect(cmd.Process.Pid)
	e := &engine{executorPID: os.Getppid(), inheritance: map[int]proctree.Stat{}}
	e.inherit([]proctree.Stat{orphan})
	found := func() bool {
		orphans := e.inheritedOrphans(func(int) bool { return false })
		return slices.ContainsFunc(orphans, func(s proctree.Stat) bool { return s.PID == orphan.PID })
	}
	for range 2 {
		if !found() {
			t.Error("it was forgotten while it lived")
		}
	}
	testenv.Must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the signal
	if found() {
		t.Error("it is still there after its end")
	}
}
