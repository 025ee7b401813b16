package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// launch starts a command task as an agent does, with more flags for its executor.
func (l launcher) launch(info mesos.TaskInfo, flags ...string) *placed {
	l.t.Helper()
	info.Name, info.TaskID.Value = "test", "the-task"
	command := &mesos.CommandInfo{
		Shell: new(false), Value: new(l.script()), Environment: info.Command.Environment,
		Arguments: append([]string{"mesos-executor", "--launcher_dir=" + l.dir}, flags...),
	}
	return &placed{t: l.t, Executor: l.Launch(l.Agent(agent.Config{WorkDir: l.t.TempDir(), Authenticate: true}), agent.Launch{
		Framework: mesos.FrameworkInfo{Name: "test"},
		Executor:  mesos.ExecutorInfo{ExecutorID: mesos.ExecutorID{Value: info.TaskID.Value}, Command: command},
		Tasks:     []mesos.TaskInfo{info},
	})}
}

func shellTask(line string, variables ...string) mesos.TaskInfo {
	return mesos.TaskInfo{Command: &mesos.CommandInfo{Value: &line, Environment: harness.Variables(variables...)}}
}

func argvTask(argv []string, variables ...string) mesos.TaskInfo {
	info := shellTask(argv[0], variables...)
	info.Command.Shell, info.Command.Arguments = new(false), argv
	return info
}

func patiently(info mesos.TaskInfo) mesos.TaskInfo {
	info.KillPolicy = gracePeriod(time.Hour)
	return info
}

func healthCommand(line string) *mesos.HealthCheck {
	return &mesos.HealthCheck{
		Type: mesos.HealthCheck_COMMAND, Command: &mesos.CommandInfo{Value: &line},
		DelaySeconds: new(0.0), IntervalSeconds: new(0.05), TimeoutSeconds: new(600.0), GracePeriodSeconds: new(600.0),
	}
}

func (p *placed) endsWith(states, message string) {
	p.t.Helper()
	if last := p.ends(states, ""); last.GetMessage() != message {
		p.t.Errorf("the message is %q, want %q", last.GetMessage(), message)
	}
}

func TestInPlaceMessagesBeginWithMesossWords(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	const failed = "STARTING RUNNING FAILED"
	l.launch(shellTask("")).endsWith("STARTING RUNNING FINISHED", "Command exited with status 0")
	l.launch(shellTask("echo no such table >&2; exit 3")).endsWith(failed,
		"Command exited with status 3\nTask failed. Process \"main\" exited with code 3. The stderr of \"main\" ends:\nno such table")
	l.launch(shellTask("kill -USR1 $$")).ends(failed, "Command terminated with signal User defined signal 1\n")
	unstarted := l.launch(argvTask([]string{l.Write("orphaned-script", "#!/no/such/interpreter")}))
	unstarted.ends(failed, "Command exited with status 1\nTask failed. Process \"main\" could not be started")
	if stderr := unstarted.Files.Read("../stderr"); strings.Count(stderr, "could not be started") != 1 {
		t.Errorf("its stderr is %q", stderr)
	}

	limited := shellTask("exec sleep 1000")
	limited.MaxCompletionTime = &mesos.DurationInfo{Nanoseconds: 1}
	if last := l.launch(limited).ends(failed, "Command terminated with signal Terminated\n"); last.GetReason() != mesos.REASON_MAX_COMPLETION_TIME_REACHED {
		t.Errorf("the reason is %v", last.Reason)
	}

	p := l.launch(patiently(shellTask("trap 'exit 7' TERM; touch up; while :; do sleep 0.02; done")))
	p.Files.Await("../up")
	p.kill(nil)
	p.endsWith("STARTING RUNNING KILLED", "Command exited with status 7\nInstructed to kill task.")
}

func TestInPlaceTaskGetsItsEnvironmentWhole(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	decoy := t.TempDir()
	own := []string{
		"a.b", "1", "GODEBUG", "gctrace=1,inittrace=1", "GOMEMLIMIT", "malformed", "MESOS_SANDBOX", decoy, "MESOS_DIRECTORY", decoy,
		"MESOS_AGENT_ENDPOINT", "http://for.the.task", "DEWAR_LAYOUT", "thermos", "BYTES", "\xff", "LAYERED", "task",
	}
	info := argvTask([]string{"env"}, own...)
	const fromImage = `--task_environment={"variables": [{"name": "LAYERED", "value": "image"}, {"name": "SECRET", "type": "VALUE", "value": "s3cret"}]}`
	p := l.launch(info, fromImage)
	p.ends("STARTING RUNNING FINISHED", "")
	env := p.Files.Lines("../stdout")
	for pair := range slices.Chunk(append(own, "SECRET", "s3cret", "MESOS_EXECUTOR_ID", "the-task"), 2) {
		if !slices.Contains(env, pair[0]+"="+pair[1]) {
			t.Errorf("the task lacks %q", pair)
		}
	}
	has := func(prefix string) bool {
		return slices.ContainsFunc(env, func(setting string) bool { return strings.HasPrefix(setting, prefix) })
	}
	if !has("MESOS_SLAVE_PID=") || has("PWD=") || has("SHLVL=") || has("GOMAXPROCS=") || has("DEWAR_SAVED") || has("MESOS_CONTAINER_IP=") {
		t.Errorf("the environment is %q", env)
	}
	if left, _ := os.ReadDir(decoy); len(left) > 0 || p.Files.Read("../stderr") != "" || strings.Contains(p.Files.Log(), "s3cret") {
		t.Errorf("the task's variables acted on Dewar, which left %v", left)
	}
}

func TestInPlaceTaskKeepsItsStandingWithTheKernel(t *testing.T) {
	t.Parallel()
	p := newLauncher(t).make().launch(shellTask("cat /proc/self/oom_score_adj"))
	p.ends("STARTING RUNNING FINISHED", "")
	p.wantLines("../stdout", strings.TrimSpace(testenv.Read(t, "/proc/self/oom_score_adj")))
}

func TestInPlaceLeavesToTheAgentWhatTheCommandLeaves(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	// Each notes SIGTERM and outlasts it. Only the first is in the command's session.
	helper := l.Write("helper", "#!/bin/sh\ntrap 'echo $1 >>trace' TERM; echo $$ >$1.new; mv $1.new $1; while :; do sleep 0.02; done")
	start := fmt.Sprintf("(%[1]s member & setsid %[1]s daemon &); until [ -e member -a -e daemon ]; do sleep 0.02; done; touch up; ", helper)
	wantBothLeft := func(p *placed) {
		t.Helper()
		p.MayLeave = true
		for _, name := range []string{"member", "daemon"} {
			pid, err := strconv.Atoi(p.Files.Lines("../" + name)[0])
			if err != nil || !slices.ContainsFunc(p.Wait().Leftovers, func(left agent.Process) bool { return left.PID == pid }) {
				t.Errorf("the %s, %d (%v), is not among %v", name, pid, err, p.Wait().Leftovers)
			}
		}
	}
	p := l.launch(shellTask(start + "true"))
	p.endsWith("STARTING RUNNING FINISHED", "Command exited with status 0")
	p.wantLines("../trace")
	wantBothLeft(p)

	p = l.launch(patiently(shellTask("trap 'until [ -s trace ]; do sleep 0.02; done; exit' TERM; " + start + "while :; do sleep 0.02; done")))
	p.Files.Await("../up")
	p.kill(nil)
	p.ends("STARTING RUNNING KILLED", "")
	p.wantLines("../trace", "member")
	wantBothLeft(p)
}

func TestInPlaceDiskOverrun(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	overrun := func(variables ...string) *placed {
		info := shellTask("head -c 3M /dev/zero >big", variables...)
		info.Resources = []mesos.Resource{{Name: "disk", Type: mesos.SCALAR.Enum(), Scalar: &mesos.Value_Scalar{Value: 1}}}
		return l.launch(info)
	}
	const stopped = "\nDisk limit exceeded."
	warned := overrun()
	warned.endsWith("STARTING RUNNING FINISHED", "Command exited with status 0")
	if stderr := warned.Files.Read("../stderr"); stderr != "" || !strings.Contains(warned.Files.Log(), "would have stopped") {
		t.Errorf("the warning belongs in Dewar's log, and stderr is %q", stderr)
	}
	overrun("DEWAR_DISK_OVERRUN", "stop").ends("STARTING RUNNING FAILED", stopped)
	l.make("--disk-overrun", "stop")
	overrun("DEWAR_DISK_OVERRUN", "warn", "DEWAR_TASK_DISK_COLLECTION_INTERVAL_SECS", "0").ends("STARTING RUNNING FAILED", stopped)
}

func TestInPlaceCheckNeedNotBeRunnableAtFirst(t *testing.T) {
	t.Parallel()
	l := newLauncher(t).make()
	late := shellTask("ln -s /bin/true ok; "+untilDone, "PATH", "/usr/bin:/bin:.")
	late.HealthCheck = healthCommand("ok")
	late.HealthCheck.Command.Shell = new(false)
	p := l.launch(late)
	p.awaitStates("STARTING RUNNING RUNNING+")
	p.Files.Touch("../done")
	p.ends("STARTING RUNNING RUNNING+ FINISHED", "")

	never := shellTask("exec sleep 1000")
	never.HealthCheck = &mesos.HealthCheck{
		Type: mesos.HealthCheck_TCP, TCP: &mesos.HealthCheck_TCPCheckInfo{},
		DelaySeconds: new(0.0), GracePeriodSeconds: new(0.0), ConsecutiveFailures: new(uint32(1)),
	}
	l.launch(never).ends("STARTING RUNNING RUNNING- KILLED-", "port")
}

func TestInPlaceLeavesAMissingProgramToTheContainerizer(t *testing.T) {
	t.Parallel()
	p := newLauncher(t).make().launch(argvTask([]string{"no-such-program", "x"}))
	p.ends("STARTING RUNNING FAILED", "Command exited with status 1\n")
	args := p.Files.Lines("../containerizer-args")
	var info struct{ Command struct{ Arguments []string } }
	testenv.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(args[1], "--launch_info=")), &info))
	if args[0] != "launch" || !slices.Equal(info.Command.Arguments, []string{"no-such-program", "x"}) {
		t.Errorf("the containerizer got %q", args)
	}
}

func TestInPlaceChecksAndTheRunnerFollowTheTaskIntoItsImage(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	l := newLauncher(t)
	image := filepath.Join(l.Dir, "image")
	testenv.RootFS(t, image, "cat", "sleep")
	// This changes the root as Mesos's does, once the test allows it.
	l.Write("the Mesos's/mesos-containerizer", fmt.Sprintf(`#!/bin/sh -e
until [ -e go ]; do sleep 0.02; done
mount --bind %[1]s %[1]s; mkdir -p %[1]s/proc %[1]s/dev %[1]s/box %[1]s/old
mount -t proc proc %[1]s/proc; mount --rbind /dev %[1]s/dev; mount --bind . %[1]s/box
echo preparing >&2; echo 'Changing root to %[1]s' >&2
%[2]s %[1]s %[1]s/old; cd /box
exec /bin/sh -c 'echo $PPID >runner; %[3]s; echo it broke >&2; exit 3'`, image, testenv.Program(t, "pivot_root"), untilDone))
	info := shellTask("unused")
	info.HealthCheck = healthCommand(`[ "$(cat /etc/image-name) $PWD" = "test-image /" ]`)
	info.HealthCheck.GracePeriodSeconds = new(0.0) // a run on the host would show as a failure
	p := l.make().launch(info, "--rootfs="+image, "--sandbox_directory=/box", "--user=www-data")
	p.awaitStates("STARTING RUNNING")
	p.Files.Touch("../go")
	p.awaitStates("STARTING RUNNING RUNNING+")

	p.until("the runner's pid", func() bool { return strings.HasSuffix(p.Files.Read("../runner"), "\n") })
	runner := p.Files.Lines("../runner")[0]
	if name := testenv.Read(t, "/proc", runner, "root/etc/image-name"); !strings.HasPrefix(name, "test-image") {
		t.Errorf("the runner's root is %q", name)
	}
	p.killRunner("../runner")
	p.until("a successor", func() bool { return strings.Contains(p.Files.Log(), "successor") })
	p.Files.Touch("../done")
	last := p.ends("STARTING RUNNING RUNNING+ FAILED", "Command exited with status 3\n")
	if message := last.GetMessage(); !strings.HasSuffix(message, "it broke") || strings.Contains(message, "preparing") || strings.Contains(message, "Changing root") {
		t.Errorf("the message is %q", message)
	}
	if others, err := exec.Command("find", p.Files.Path+"/.dewar", "!", "-user", "www-data").CombinedOutput(); err != nil || len(others) > 0 {
		t.Errorf("the task's user does not own %s (%v)", others, err)
	}
}

func TestInPlaceATaskCannotHaveRootStartItAgain(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	l := newLauncher(t)
	l.Write("the Mesos's/mesos-containerizer", "#!/bin/sh\necho $PPID >>runners; "+untilDone)
	p := l.make().launch(shellTask("unused"), "--user=www-data")
	p.MayLeave = true
	p.awaitStates("STARTING RUNNING")
	p.until("the runner's pid", func() bool { return strings.HasSuffix(p.Files.Read("../runners"), "\n") })

	// The header and the task's first state stay.
	records, size := []byte(testenv.Read(t, p.Files.Checkpoint())), 0
	for range 2 {
		size += 4 + int(binary.BigEndian.Uint32(records[size:]))
	}
	testenv.Must(t, os.Truncate(p.Files.Checkpoint(), int64(size)))
	p.killRunner("../runners")
	p.ends("STARTING RUNNING FAILED", "it has run already")
}

// killRunner takes the file in which the task has written its parent's pid.
func (p *placed) killRunner(file string) {
	p.t.Helper()
	pid, err := strconv.Atoi(p.Files.Lines(file)[0])
	testenv.Must(p.t, err)
	testenv.Must(p.t, syscall.Kill(pid, syscall.SIGKILL))
}
