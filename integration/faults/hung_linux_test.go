package faults

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Every write to a frozen file system waits, beyond the reach of SIGKILL.
func TestAKillGetsThroughAFrozenSandbox(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	m := harness.New(t) // goroutines are left behind on purpose
	// The agent's meta/ stays outside: an agent that cannot record an update forwards none.
	image, workDir, dir := m.Dir+"/ext4", m.Dir+"/agent", m.Dir+"/agent/slaves"
	run := func(argv ...string) {
		if out, err := exec.Command(testenv.Program(t, argv[0]), argv[1:]...).CombinedOutput(); err != nil {
			testenv.Lacks(t, "needs %q to work: %v: %s", argv, err, out)
		}
	}
	testenv.Must(t, os.MkdirAll(dir, 0o755))
	run("mkfs.ext4", "-q", image, "16M")
	run("mount", "-o", "loop", image, dir)
	t.Cleanup(func() { run("umount", "--lazy", dir) })

	r := startPlan(t, m, m.PlanTask(single("echo $$ > pid; exec sleep 600")), setup{agent: agent.Config{WorkDir: workDir}})
	pid := r.pidIn("pid")
	r.Await(mesos.TASK_RUNNING)
	run("fsfreeze", "--freeze", dir)
	thaw := sync.OnceFunc(func() { run("fsfreeze", "--unfreeze", dir) })
	defer thaw()

	testenv.Must(t, r.Kill(r.TaskID, &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{}}))
	if status := r.Await(mesos.TASK_KILLED); status.GetSource() != mesos.SOURCE_EXECUTOR || !strings.Contains(status.GetMessage(), "may be hung") {
		t.Errorf("update: %v", status)
	}
	testenv.Until(t, "the process's death", func() bool {
		state := statusField(pid, "State")
		return state == "" || strings.HasPrefix(state, "Z")
	})
	r.MayLeave = true // the runner can die only now
	thaw()
	r.End(mesos.TASK_KILLED)
}
