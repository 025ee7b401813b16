package cgroupfs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestOOMCounterWithAndWithoutTheKernelsCount(t *testing.T) {
	testenv.Root(t)
	groups, err := Locate("/proc")
	testenv.Must(t, err)
	own, ok := groups["memory"]
	if !ok {
		testenv.Lacks(t, "needs the memory controller of cgroup v1")
	}
	parent := own.Child(uuid.NewString())
	group, sibling := parent.Child("a"), parent.Child("b")
	for _, g := range []Group{parent, group, sibling} {
		testenv.Must(t, os.Mkdir(g.Dir, 0o755))
		t.Cleanup(func() { testenv.Until(t, "the group to empty", func() bool { return os.Remove(g.Dir) == nil }) })
		testenv.Must(t, os.WriteFile(g.Dir+"/memory.swappiness", []byte("0"), 0))
	}
	testenv.Must(t, parent.LimitMemory(32<<20))
	testenv.Must(t, group.LimitMemory(16<<20))

	current, old := OpenOOMCounter(group.Dir+"/memory.oom_control"), OpenOOMCounter(group.Dir+"/memory.oom_control")
	defer current.Close()
	defer old.Close()
	// The notifications are real, and the file is as Linux 4.12 has it.
	oldFile := filepath.Join(t.TempDir(), "old")
	testenv.Must(t, os.WriteFile(oldFile, []byte("oom_kill_disable 0\nunder_oom 0\n"), 0o644))
	testenv.Must(t, unix.Close(old.file))
	old.file, err = unix.Open(oldFile, unix.O_RDONLY, 0)
	testenv.Must(t, err)

	for want, victim := range []Group{sibling, group, group} {
		if exec.Command("sh", "-c", `echo 0 >"$0/cgroup.procs" && exec dd if=/dev/zero of=/dev/null bs=64M count=1`, victim.Dir).Run() == nil {
			t.Fatal("dd was not killed")
		}
		for name, counter := range map[string]*OOMCounter{"current": current, "old": old} {
			if kills, known := counter.Count(); kills != uint64(want) || !known {
				t.Errorf("%s kernel: %d kills (known %t), want %d", name, kills, known, want)
			}
		}
	}
}

func TestOOMCountIsUnknownWithoutASign(t *testing.T) {
	old := groupOf(t, false, map[string]string{"memory.oom_control": "oom_kill_disable 0\nunder_oom 0\n"})
	for _, path := range []string{"", old.Dir + "/memory.oom_control"} {
		counter := OpenOOMCounter(path)
		if _, known := counter.Count(); known {
			t.Errorf("%q gives a count", path)
		}
		counter.Close()
	}
}
