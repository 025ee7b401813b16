//go:build mesos && linux

package mesos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

const (
	upUntilDone  = "echo up >>trace; " + untilDone
	notSurviving = "will not survive a restart of the agent"
)

// awaitRecoverable waits for "up", and for the agent to record the container's pid.
// It asks Docker for that once a second, and recovers no container without it.
func (k *task) awaitRecoverable() {
	k.t.Helper()
	k.awaitTrace("up")
	k.until("the container's pid", func() bool { return k.agentRecorded("pids/forked.pid") })
}

// survive restarts the agent twice under tasks that run upUntilDone.
func survive(t *testing.T, a *agent, tasks ...*task) {
	t.Helper()
	for _, k := range tasks {
		k.awaitRecoverable()
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		a.stop(signal)
		a.restart(t)
	}
	for _, k := range tasks {
		k.Touch("done")
		k.ends(finished, "Task finished.")
		k.wantLines("trace", "up")
		if log := k.Read("../stderr"); strings.Contains(log, notSurviving) {
			t.Errorf("the executor warns:\n%s", log)
		}
	}
}

func TestDockerAgentRestart(t *testing.T) {
	t.Parallel()
	d := needDocker(t)
	for name, flags := range map[string][]string{
		"plain": nil,
		"token": tokenFlags(t, "--http_executor_domain_sockets"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, image := ownAgent(t, d.agentFlags(flags...)...), d.newImage(t)
			s := newScheduler(t, a)
			killed := s.launch(s.inDocker(s.taskFile(withFinalizer), image, bridgeNetwork))
			killed.awaitRecoverable()
			survive(t, a,
				s.launch(s.inDocker(s.process(upUntilDone), image, hostNetwork)),
				s.launch(s.inDocker(s.process(upUntilDone), image, bridgeNetwork)))
			killed.kill(nil)
			killed.ends("STARTING RUNNING KILLED", "Instructed to kill task.")
			killed.wantLines("trace", "up", "term", "final")
		})
	}
}

func TestDockerWithTLS(t *testing.T) {
	t.Parallel()
	d := needDocker(t)
	certs, image := newCertificates(t), d.newImage(t)
	a := ownMaster(t, certs).ownAgent(t, d.agentFlags(certs.executorFlag(t))...)
	s := newScheduler(t, a)
	launch := func(line string, network mesos.ContainerInfo_DockerInfo_Network) *task {
		p := s.inDocker(s.process(line), image, network)
		p.executor.Container.Volumes = append(p.executor.Container.Volumes, readOnly(certs.dir, certs.dir))
		return s.launch(p)
	}

	t.Log("the certificate is not for the container's address, so the agent will not talk to its port")
	unreached := launch("echo up >>trace", bridgeNetwork)
	unreached.ends(finished, "Task finished.")
	unreached.wantLines("trace", "up")
	if log := unreached.Read("../stderr"); !strings.Contains(log, notSurviving) {
		t.Errorf("the executor does not warn:\n%s", log)
	}

	onHost := launch(upUntilDone, hostNetwork)
	onHost.awaitRecoverable()
	t.Log("an agent that verifies no server reaches any container")
	a.stop(syscall.SIGTERM)
	a.env = append(a.env, "LIBPROCESS_SSL_VERIFY_SERVER_CERT=0")
	a.restart(t)
	survive(t, a, onHost, launch(upUntilDone, bridgeNetwork))
}

func TestDockerWithoutCheckpoints(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, dockerAgent(t), func(info *mesos.FrameworkInfo) { info.Checkpoint = nil })
	k := s.launch(s.inDocker(s.process("true"), needDocker(t).newImage(t), hostNetwork))
	k.ends(finished, "Task finished.")
	if log := s.agent.log("Got registration for executor"); strings.Contains(log, s.id) {
		t.Errorf("the executor has registered:\n%s", log)
	}
}

// heldLaunch is stopped where the agent has answered the registration, but not yet sent
// the task. In between it resizes the container if a second task has been queued, and
// that takes a "docker inspect", which hangs until release.
type heldLaunch struct {
	*agent
	first, second *task
	release       func()
}

func holdLaunch(t *testing.T) heldLaunch {
	t.Helper()
	d, m := needDocker(t), harness.New(t)
	hold := m.Dir + "/hold"
	client := m.Write("docker", fmt.Sprintf("#!/bin/sh\nwhile [ \"$3 $4\" = 'inspect --type=container' ] && [ -e '%s' ]; do sleep 0.1; done\nexec '%s' \"$@\"\n", hold, d.client))
	testenv.Must(t, os.Chmod(client, 0o755))
	h := heldLaunch{agent: ownAgent(t, d.agentFlags("--docker="+client)...), release: func() { _ = os.Remove(hold) }}
	m.Write("hold", "") // not sooner: a starting agent inspects the other tests' containers
	t.Cleanup(h.release)

	s := newScheduler(t, h.agent)
	p := s.process(upUntilDone)
	p.executor.Command = &mesos.CommandInfo{Value: new(`cd "$MESOS_SANDBOX"; until [ -e go ]; do sleep 0.1; done; exec ` + s.Binary + " executor")}
	p = s.inDocker(p, d.newImage(t), bridgeNetwork)
	h.first = s.launch(p)
	h.awaitLog(t, "Starting container")
	p.tasks[0].TaskID.Value += "-second"
	h.second = s.launch(p)
	h.awaitLog(t, "Queued task '"+h.second.id)
	h.first.Touch("../go")
	h.awaitLog(t, "Got registration for executor '"+h.first.executorID)
	return h
}

func (d *daemon) awaitLog(t *testing.T, text string) {
	t.Helper()
	testenv.Until(t, text+" in the log of "+d.name, func() bool { return d.log(text) != "" })
}

func TestDockerRegistrationGetsHalfAnAnswer(t *testing.T) {
	t.Parallel()
	h := holdLaunch(t)
	h.first.awaitTrace("up")
	h.release()
	if log := h.log("Sending queued task '" + h.first.id + "'"); !strings.Contains(log, "via HTTP") {
		t.Errorf("the task did not come over HTTP: %s", log)
	}
	h.second.ends("LOST", "Task already running")
	survive(t, h.agent, h.first)
}

func TestDockerKillWhileRegistering(t *testing.T) {
	t.Parallel()
	h := holdLaunch(t)
	for _, k := range []*task{h.first, h.second} {
		k.kill(nil)
		h.awaitLog(t, "Asked to kill task "+k.id+" ")
	}
	h.release() // the agent resizes the container before it sends a terminal update, too
	h.first.ends("KILLED", "Killed before delivery")
	h.second.ends("KILLED", "Killed before delivery")
	h.first.awaitExit()
	if h.first.Has("trace") {
		t.Error("the task has run")
	}
}

// The agent keeps no task that it has not delivered, so it loses this one under any executor.
func TestDockerAgentRestartsWhileRegistering(t *testing.T) {
	t.Parallel()
	h := holdLaunch(t)
	h.stop(syscall.SIGKILL)
	h.release()
	h.restart(t)
	if last := h.first.awaitEnd(); last.GetSource() != mesos.SOURCE_AGENT || h.first.Has("trace") {
		t.Errorf("the task has run, or the executor has ended it: %v", last)
	}
}

func TestDockerAddress(t *testing.T) {
	t.Parallel()
	s, d := newScheduler(t, dockerAgent(t)), needDocker(t)
	image := d.newImage(t)
	for _, network := range []mesos.ContainerInfo_DockerInfo_Network{hostNetwork, bridgeNetwork} {
		k := s.launch(s.inDocker(s.process(upUntilDone), image, network))
		k.awaitTrace("up")
		want := bridgeIP
		if network == bridgeNetwork {
			want = d.run(t, "inspect", "--format={{.NetworkSettings.IPAddress}}", k.container())
		}
		k.Touch("done")
		k.ends(finished, "Task finished.")
		for _, status := range k.updates() {
			if got := status.ContainerStatus.NetworkInfos; len(got) != 1 || got[0].IPAddresses[0].GetIPAddress() != want {
				t.Errorf("on %v, %v has %v, want %s", network, status.State, got, want)
			}
		}
	}
}

func TestDockerSchedulerRecipes(t *testing.T) {
	t.Parallel()
	image := needDocker(t).newImage(t, "WORKDIR /tmp")
	for _, form := range []harness.Form{harness.Marathon, harness.Cook, harness.Chronos} {
		t.Run(form.Name, func(t *testing.T) {
			t.Parallel()
			s := newScheduler(t, dockerAgent(t))
			p := s.inDocker(s.sentAs(form, "echo $(</etc/image-name) $PWD"), image, bridgeNetwork)
			if len(p.executor.Command.URIs) > 0 {
				p.executor.Container.Volumes = nil
			}
			k := s.launch(p)
			k.ends(finished, "Task finished.")
			k.awaitExit()
			if !slices.Contains(k.Lines("../stdout"), "test-image /tmp") {
				t.Errorf("the sandbox's stdout holds %q", k.Read("../stdout"))
			}
		})
	}
}

func TestDockerWorkDirIsNotCounted(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, dockerAgent(t))
	k := s.launch(s.inDocker(s.sentAs(harness.Chronos, "head -c 100M /dev/zero >big"), needDocker(t).newImage(t, "WORKDIR /tmp"), hostNetwork))
	k.ends(finished, "Task finished.")
	if summary := k.endStatus().Summary; !summary.DiskPeakLowerBound {
		t.Errorf("the summary does not say that it may have missed some disk use: %v", summary)
	}
}

func TestDockerImageWithAUser(t *testing.T) {
	t.Parallel()
	s, image := newScheduler(t, dockerAgent(t)), needDocker(t).newImage(t, "USER app")
	idInImage := func(flags ...string) plan {
		return s.inDocker(s.process("id -un >trace", flags...), image, hostNetwork)
	}
	sameUID, asRoot := idInImage(), idInImage("--execute-as-user=app")
	sameUID.executor.Command.User = new("nobody")
	asRoot.executor.Container.Docker.Parameters = []mesos.Parameter{{Key: "user", Value: "root"}}
	for _, p := range []plan{sameUID, asRoot} {
		k := s.launch(p)
		k.ends(finished, "Task finished.")
		k.wantLines("trace", "app")
	}
	s.launch(idInImage()).ends("STARTING FAILED", "runs as uid 65534, which may not write in the sandbox")
}

func TestDockerAuroraJob(t *testing.T) {
	t.Parallel()
	const job = `{role: www, name: web, container: {docker: {image: any}}, task: {processes: [{name: main, cmdline: "id -un >trace"}]}}`
	s, image := newScheduler(t, dockerAgent(t)), needDocker(t).newImage(t)
	for user, flags := range map[string]string{"root": "", "app": " --execute-as-user=app"} {
		p := s.auroraLauncher(user, []byte(job))
		*p.executor.Command.Value += flags
		k := s.launch(s.inDocker(p, image, bridgeNetwork))
		k.ends(finished, "Task finished.")
		k.wantLines("trace", user)
	}
}

// Docker signals only process 1. bash, which is sh in the image, makes way for Aurora's command.
func TestDockerStop(t *testing.T) {
	t.Parallel()
	s, d := newScheduler(t, dockerAgent(t)), needDocker(t)
	k := s.launch(s.inDocker(s.auroraLauncher("stopped", []byte(withFinalizer)), d.newImage(t), hostNetwork))
	k.awaitTrace("up")
	d.run(t, "stop", "--time=60", k.container())
	k.ends("STARTING RUNNING KILLED", "signal")
	k.wantLines("trace", "up", "term", "final")
}

func TestDockerRefusesGroups(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, dockerAgent(t))
	s.launch(s.inDocker(s.command("true"), "any", hostNetwork)).ends("ERROR", "Docker ContainerInfo is not supported")
}
