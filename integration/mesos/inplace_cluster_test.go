//go:build mesos && linux

package mesos

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// ownDewarAgent is the only agent of a new master, and has Dewar's launcher directory.
func ownDewarAgent(t *testing.T, flags ...string) *agent {
	t.Helper()
	a := ownMaster(t, nil).newDewarAgent(t, flags...)
	testenv.Must(t, a.start(a.registered))
	a.stopWith(t, syscall.SIGUSR1)
	return a
}

func TestInPlaceUnderMesosExecute(t *testing.T) {
	t.Parallel()
	mesos, err := installed()
	testenv.Must(t, err)
	machine := harness.New(t)
	report := regexp.MustCompile(`TASK_\w+|SOURCE_\w+|REASON_\w+|Command exited with status \d+`)
	execute := func(a *agent) (words string, code int, sandbox harness.Sandbox) {
		cmd := exec.Command(mesos.execute, "--master="+a.master.address, "--name=job", "--command=echo hello; exit 3")
		cmd.Env = a.master.env
		r := machine.StartCommand(cmd).Wait()
		found, _ := filepath.Glob(a.workDir() + "/slaves/*/frameworks/*/executors/job/runs/latest")
		if len(found) != 1 {
			t.Fatalf("the sandboxes are %q after %v", found, r)
		}
		return strings.Join(report.FindAllString(r.Stdout, -1), " "), r.Code, machine.SandboxAt(found[0])
	}
	_, stock := ownCluster(t)
	want, wantCode, _ := execute(stock)
	got, code, sandbox := execute(ownDewarAgent(t, isolation))
	if !strings.HasSuffix(want, "TASK_FAILED "+exited(3)+" SOURCE_EXECUTOR") || got != want || code != wantCode {
		t.Errorf("under Dewar it reports %q and exits with %d, and under Mesos's executor %q and %d", got, code, want, wantCode)
	}
	k := &task{Sandbox: sandbox}
	wantDewar(t, k)
	if !slices.Contains(k.Lines("../stdout"), "hello") {
		t.Errorf("the sandbox's stdout holds %q", k.Read("../stdout"))
	}
}

const otherExecutor = ".* run by another executor"

func TestInPlaceBesideAPod(t *testing.T) {
	t.Parallel()
	a := ownDewarAgent(t, isolation)
	s := newScheduler(t, a)
	command := s.launch(s.stockCommand(untilDone))
	pod := s.launchAll(s.group("sleep 600", "sleep 600").underDefaultExecutor())
	for _, k := range append(pod, command) {
		k.awaitStates("STARTING RUNNING")
	}
	v := viewer{s.Machine, t, []string{"--master", a.master.address}}
	// An agent's figures would begin with "~" or ">".
	v.shows("status", command.row("ACTIVE")+`.* \d\.\d\d/0\.\d\d +[\d.]+[KM]/\d+M`, "^"+pod[0].executorID+" "+otherExecutor)
	v.shows("usage "+command.id+" --json", `"source":"cgroup`)

	command.Touch("../done")
	figure(t, command.ends(finished, exited(0)), "usage.cpus_time_secs")
	wantDewar(t, command)
	pod[0].kill(nil)
	for _, member := range pod {
		member.ends("STARTING RUNNING KILLED", "")
		wantNoDewar(t, member)
	}
}

func TestInPlaceBesideDocker(t *testing.T) {
	t.Parallel()
	d := needDocker(t)
	a := ownDewarAgent(t, d.agentFlags(isolation, "--containerizers=docker,mesos")...)
	s := newScheduler(t, a)
	p := s.stockCommand(`cd $MESOS_SANDBOX; cat /etc/image-name >trace; ` + untilDone)
	p.tasks[0].Container = &mesos.ContainerInfo{
		Type: mesos.ContainerInfo_DOCKER.Enum(), Docker: &mesos.ContainerInfo_DockerInfo{Image: d.newImage(t), Network: hostNetwork.Enum()},
	}
	docker, command := s.launch(p), s.launch(s.stockCommand("exit 3"))
	docker.awaitNote("test-image")
	command.ends(failed, exited(3))
	wantDewar(t, command)
	viewer{s.Machine, t, []string{"--master", a.master.address}}.shows("status", docker.row("ACTIVE")+otherExecutor, command.row("FAILED")+" *exit:3 ")
	docker.Touch("../done")
	docker.ends(finished, "Container exited with status 0")
	wantNoDewar(t, docker)
}
