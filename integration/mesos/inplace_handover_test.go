//go:build mesos && linux

package mesos

import (
	"os"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// handedOver shows that Mesos's executor gets the variables that it would have got.
var handedOver = comparison{
	argv: programEnvironment, env: []string{"a.b", "dotted", "GOMAXPROCS", "7"}, handsOver: true,
	states: finished, shows: `GOMAXPROCS=7\x00.*\x00a.b=dotted\x00`,
}

func TestInPlaceHandsOver(t *testing.T) {
	t.Parallel()
	badVariable := handedOver
	badVariable.env = append([]string{"DEWAR_TASK_PROCESS_COLLECTION_INTERVAL_SECS", "often"}, handedOver.env...)
	isolatedPair(t).compareAll(t, []setting{asNobody, asNobodyInImage}, map[string]comparison{
		"a bad variable": badVariable,
		"a fetched .dewar": {line: `cat .dewar/own >trace; ls -A .dewar >>trace`, script: "the task's\n", handsOver: true,
			change: func(info *mesos.TaskInfo) { info.Command.URIs[0].OutputFile = new(".dewar/own") },
			states: finished, shows: `^the task's\nown\n$`},
		// The agent copies from the terminal to stdout in its own time.
		"a terminal": {line: `[ -t 0 ] && [ -t 1 ] && echo '>terminal'; ` + untilDone, handsOver: true,
			change: func(info *mesos.TaskInfo) { containerOf(info).TTYInfo = &mesos.TTYInfo{} },
			steer: func(k *task) {
				k.until("the terminal's output", func() bool { return strings.Contains(k.Read("../stdout"), ">terminal\r\n") })
				k.Touch("../done")
			}, states: finished, shows: `^>terminal\r\n$`},
	})
}

func TestInPlaceWithAnUnknownFlag(t *testing.T) {
	t.Parallel()
	p, machine := commonMaster(t).newPair(t), harness.New(t)
	// The agent gets a directory that adds a flag, and leads on to Dewar's. Mesos's
	// executor knows the flag, as that of a later release would know a new one.
	dir := p.dewar.launcherDir()
	machine.Write("mesos-executor", "#!/bin/sh\nexec "+dir+`/mesos-executor "$@" --logbufsecs=0`)
	testenv.Must(t, os.Symlink(dir+"/mesos-containerizer", machine.Dir+"/mesos-containerizer"))
	p.dewar.set("--launcher_dir=" + machine.Dir)
	c := comparisons["exit code"]
	c.handsOver = true
	p.startOwn(t).compare(t, asNobody, c)
}

func TestInPlaceOffAndOn(t *testing.T) {
	t.Parallel()
	p, c := ownPair(t, isolation), basics(`PORT0`)["environment"]
	p.dewar.fillLauncherDir(t, harness.Binary(t), "--off")
	_, off := p.run(t, asNobody, c)
	wantNoDewar(t, off)
	p.dewar.fillLauncherDir(t, harness.Binary(t))
	p.compare(t, asNobody, c)
}

func TestInPlaceAfterDewarIsRemoved(t *testing.T) {
	t.Parallel()
	p, machine := ownPair(t, isolation), harness.New(t)
	binary := machine.Write("dewar", testenv.Read(t, machine.Binary))
	p.dewar.fillLauncherDir(t, binary)
	t.Log("a task that is running goes on")
	p.compare(t, asNobody, comparison{line: untilTerm, grace: time.Hour, steer: func(k *task) {
		k.awaitNote("up")
		if k.s.agent == p.dewar {
			testenv.Must(t, os.Remove(binary))
		}
		killOnceUp(k)
	}, states: killed, shows: `^up\nterm\n$`})
	p.compareAll(t, bothEnds, map[string]comparison{"the next task": handedOver})
}
