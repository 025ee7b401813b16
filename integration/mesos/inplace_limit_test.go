//go:build mesos && linux

package mesos

import (
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/integration/internal/harness"
)

func capabilities(of ...mesos.CapabilityInfo_Capability) *mesos.CapabilityInfo {
	return &mesos.CapabilityInfo{Capabilities: of}
}

func withCapabilities(effective, bounding *mesos.CapabilityInfo) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) {
		containerOf(info).LinuxInfo = &mesos.LinuxInfo{EffectiveCapabilities: effective, BoundingCapabilities: bounding}
	}
}

// hasEveryCapability reports whether the bounding set is whole, as in a container it seldom is.
func hasEveryCapability() bool {
	for capability := uintptr(0); ; capability++ {
		has, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if err != nil {
			return true // That was past the last one.
		}
		if has == 0 {
			return false
		}
	}
}

func TestInPlaceCapabilities(t *testing.T) {
	t.Parallel()
	const line = `grep ^Cap /proc/self/status | while read -r set; do echo ">$set"; done`
	one := capabilities(mesos.CapabilityInfo_NET_RAW)
	two := capabilities(mesos.CapabilityInfo_NET_RAW, mesos.CapabilityInfo_CHOWN)
	settings := everywhere
	if !hasEveryCapability() {
		t.Log("only as root: Mesos cannot set another user's capabilities under a reduced bounding set")
		settings = []setting{asRoot, asRootInImage}
	}
	isolatedPair(t).compareAll(t, settings, map[string]comparison{
		"effective": {line: line, change: withCapabilities(one, two), states: finished, shows: `CapEff:\s0+200[01]\n>CapBnd:\s0+2001\n`},
		"bounding":  {line: line, change: withCapabilities(nil, two), states: finished, shows: `CapBnd:\s0+2001\n`},
		"none, and a kill": {line: line + "; " + untilTerm, change: withCapabilities(capabilities(), nil), grace: time.Hour, steer: killOnceUp,
			states: killed, shows: `^up\nterm\n(?s:.*)CapEff:\s0+\n>CapBnd:\s0+\n`},
	})
}

func withRlimit(kind mesos.RLimitInfo_RLimit_Type, soft, hard uint64) func(*mesos.TaskInfo) {
	return func(info *mesos.TaskInfo) {
		containerOf(info).RlimitInfo = &mesos.RLimitInfo{Rlimits: []mesos.RLimitInfo_RLimit{{Type: kind, Soft: &soft, Hard: &hard}}}
	}
}

func TestInPlaceRlimits(t *testing.T) {
	t.Parallel()
	const line = `grep -v resident /proc/self/limits >trace`
	const files, fileSize = mesos.RLimitInfo_RLimit_RLMT_NOFILE, mesos.RLimitInfo_RLimit_RLMT_FSIZE
	isolatedPair(t).compareAll(t, bothEnds, map[string]comparison{
		"nofile":       {line: line, change: withRlimit(files, 300, 900), states: finished, shows: `open files +300 +900 `},
		"small nofile": {line: line, change: withRlimit(files, 64, 64), states: finished, shows: `open files +64 +64 `},
		"tiny nofile":  {line: line, change: withRlimit(files, 32, 32), handsOver: true, states: finished, shows: `open files +32 +32 `},
		"core":         {line: line, change: withRlimit(mesos.RLimitInfo_RLimit_RLMT_CORE, 4096, 8192), states: finished, shows: `core file size +4096 +8192 `},
		"fsize": {line: line + `; ulimit -c 0; exec cat /dev/zero >big`, change: withRlimit(fileSize, megabyte, megabyte),
			states: failed, message: signalled("File size limit exceeded"), shows: `Max file size +1048576 +1048576 `},
		"tiny fsize": {line: line, change: withRlimit(fileSize, 65536, 65536), handsOver: true, states: finished, shows: `Max file size +65536 `},
		"as": {line: line, change: withRlimit(mesos.RLimitInfo_RLimit_RLMT_AS, 8<<30, 8<<30), handsOver: true,
			states: finished, shows: `address space +8589934592 `},
	})
}

// The shell outlives the program that the kernel kills. Otherwise it is left to chance
// whether the executor or the agent reports first.
func TestInPlaceOutOfMemory(t *testing.T) {
	t.Parallel()
	isolatedPair(t).compareAll(t, bothEnds, map[string]comparison{
		"sudden": {line: upUntilDone + `; grep x /dev/zero -a; sleep 1000`, steer: finishOnceUp,
			states: failed, message: "Memory limit exceeded: Requested: 160MB ...", varies: `Maximum Used: .*`},
	})
}

// Under Dewar it is not left to chance.
func TestInPlaceTheAgentReportsACommandThatTheKernelKills(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, isolatedPair(t).dewar)
	k := s.launch(s.stockCommand(upUntilDone + "; exec grep x /dev/zero -a"))
	finishOnceUp(k)
	wantReason(t, k.ends(failed, "Memory limit exceeded"), mesos.SOURCE_AGENT, mesos.REASON_CONTAINER_LIMITATION_MEMORY)
	wantDewar(t, k)
}

func TestInPlaceDiskOverrun(t *testing.T) {
	t.Parallel()
	p := ownPair(t, isolation)
	overrun := comparison{
		line: write("big", 6) + "; " + upUntilDone, replan: func(_ *scheduler, p plan) plan { return p.reserve("disk", 4) },
		states: finished,
	}

	t.Log("by default the task goes on after Dewar has measured the overrun")
	p.dewar.fillLauncherDir(t, harness.Binary(t), "--", measureDiskOften)
	overrun.steer = func(k *task) {
		k.awaitNote("up")
		if k.s.agent == p.dewar {
			k.until("two samples of the overrun", func() bool { return k.overrunSamples() >= 2 })
		}
		k.Touch("../done")
	}
	p.compare(t, asNobody, overrun)

	t.Log("the operator's flags outrank the task's variables")
	p.dewar.fillLauncherDir(t, harness.Binary(t), "--", measureDiskOften, "--disk-overrun", "stop")
	s := newScheduler(t, p.dewar, asUser("nobody"))
	for _, env := range [][]string{nil, {"DEWAR_DISK_OVERRUN", "warn"}, {"DEWAR_TASK_DISK_COLLECTION_INTERVAL_SECS", "0"}} {
		overrun.env = env
		k := s.launch(overrun.plan(s))
		wantReason(t, k.ends(failed, "Disk limit exceeded"), mesos.SOURCE_EXECUTOR, mesos.REASON_CONTAINER_LIMITATION_DISK)
		wantDewar(t, k)
	}
}

func (k *task) overrunSamples() (count int) {
	k.t.Helper()
	for _, sample := range k.diskSamples() {
		if sample.GetDiskUsedBytes() > sample.GetDiskLimitBytes() {
			count++
		}
	}
	return count
}
