package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

const quickSamples = "--task-process-collection-interval-secs=0.05"

// wantShown checks the verdicts of "dewar status" on the group and on each member.
func (p *pod) wantShown(want ...string) shownEnd {
	p.t.Helper()
	shown := p.machine.Dewar("status", "--json", "the-pod").Expect(0).Stdout
	group := decodeOutput[shownEnd](p.t, shown)
	got := []string{group.String()}
	for _, m := range decodeOutput[struct{ Members []shownEnd }](p.t, shown).Members {
		got = append(got, m.String())
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("status shows %q, want %q", got, want)
	}
	return group
}

func (p *pod) awaitShare(process string, bytes uint64) {
	p.t.Helper()
	p.awaitMember(process, "STARTING RUNNING")
	p.until(fmt.Sprint(process, " was seen to hold ", bytes), func() bool {
		return slices.ContainsFunc(p.Files.Samples(), func(s *usage.Sample) bool {
			return slices.ContainsFunc(s.ByProcess, func(share *usage.Process) bool { return share.Name == process && share.GetMemRssBytes() >= bytes })
		})
	})
}

func (p *pod) forgetAgentRecords() {
	meta, _ := protocol.MetaDir(p.Sandbox)
	noError(p.t, os.RemoveAll(meta))
}

func TestViewersShowAGroupsMembersAndTheirSum(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	testenv.Program(t, "python3")
	p := launchPod(t, []mesos.TaskInfo{
		harness.Member("init", "echo prepared"),
		harness.Member("cache", `echo warming; exec python3 -c 'import time; held = b"x" * (50 << 20); time.sleep(600)'`),
		harness.Member("job", untilDone+"; exit 3"),
	}, quickSamples)
	dewar := func(args ...string) string { return p.machine.Dewar(args...).Expect(0).Stdout }
	p.awaitMember("init", "STARTING RUNNING FINISHED")
	p.awaitShare("cache", 50<<20)
	p.wantShown("ACTIVE ", "SUCCESS finished 0", "ACTIVE ", "ACTIVE ")
	for _, command := range []string{"status", "top"} {
		wantLines(t, dewar(command), `^the-pod +ACTIVE .*/1\.50 .*M/768M`, `^- init +SUCCESS`, `^- cache +ACTIVE .*/0\.50 +5\d\.\dM/256M`, `^- job +ACTIVE`)
	}
	wantLines(t, dewar("status", "pod.cache"), `^the-pod +ACTIVE`, `^cache +ACTIVE .* 5\d\.\dM/256M .* pod\.cache +echo warming`)
	wantLines(t, dewar("tail", "the-pod"), `^init .*prepared$`, `^cache .*warming$`)
	if got := dewar("tail", "--follow", "pod.init"); got != "prepared\n" {
		t.Errorf("tail of a member shows %q", got)
	}
	p.machine.Dewar("kill", "pod.init").Expect(1, "has already ended", "kill the-pod")

	p.Files.Touch("../done")
	p.memberEnds("job", "STARTING RUNNING FAILED", "exit 3", "")
	wantLines(t, dewar("status"), `^the-pod +FAILED +exit:3 .*Member "job" ended the group`, `^- cache +KILLED +killed .* [56]\d\.\dM`, `^- job +FAILED +exit:3`)
	wantLines(t, dewar("usage", "the-pod"), `^# ran .* of 768 MiB`, `^# "cache": CPU time .*peak memory [56]\d\.\d MiB`)
	ends := []string{"FAILED exit 3", "SUCCESS finished 0", "KILLED killed", "FAILED exit 3"}
	p.wantShown(ends...)
	p.forgetAgentRecords()
	p.wantShown(ends...)
}

func TestViewersTellHowAGroupRanOutOfMemory(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	p := launchPod(t, []mesos.TaskInfo{
		harness.Member("init", "true"),
		harness.Member("steady", "sleep 600"),
		harness.Member("hog", `held=$(head -c 40000000 /dev/zero | tr '\0' x); `+untilDone+"; tail /dev/zero; sleep 600"),
	}, quickSamples)
	p.awaitMember("init", "STARTING RUNNING FINISHED")
	p.awaitShare("hog", 35e6)
	p.Files.Touch("../done")
	p.End(mesos.TASK_FAILED)
	for _, name := range []string{"steady", "hog"} {
		wantStatusReason(t, p.LastUpdate(name), mesos.REASON_CONTAINER_LIMITATION_MEMORY)
	}
	group := p.wantShown("FAILED memory", "SUCCESS finished 0", "FAILED memory", "FAILED memory")
	if oom := group.OutOfMemory; oom.Growth.Process != "hog" || oom.LimitBytes != 768<<20 {
		t.Errorf("%#v", group)
	}
}
