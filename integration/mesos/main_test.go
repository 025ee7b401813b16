//go:build mesos && linux

package mesos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

// A Mesos agent changes mounts and cgroups, and kills what it takes for orphans.
// So the test binary runs four times over, each stage the child of the one before:
//
//	launcher  is what "go test" starts, and may interrupt or kill
//	keeper    makes the cgroups and the scratch directory, and removes them
//	init      is process 1 of the new namespaces, which end with it
//	tests     runs the tests
const (
	stageVariable   = "DEWAR_TEST_STAGE"
	scratchVariable = "DEWAR_TEST_SCRATCH"
)

func TestMain(m *testing.M) {
	var stage func() (int, error)
	switch os.Getenv(stageVariable) {
	case "":
		stage = runLauncher
	case "keeper":
		stage = runKeeper
	case "init":
		stage = runInit
	default:
		harness.Main(m)
		return
	}
	code, err := stage()
	if err != nil {
		fmt.Fprintln(os.Stderr, "test-mesos:", err)
		code = 1
	}
	os.Exit(code)
}

func nextStage(name string, env ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = "test-mesos-" + name
	cmd.Env = append(append(os.Environ(), stageVariable+"="+name), env...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// exitCode waits for a stage, which has reported its own failure unless a signal
// ended it.
func exitCode(cmd *exec.Cmd) (int, error) {
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func onInterrupt(f func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	go func() {
		<-signals
		f()
	}()
}

// runLauncher holds the keeper's stdin open, so that the keeper notices even its
// death by SIGKILL.
func runLauncher() (int, error) {
	if _, err := installed(); err != nil {
		return 0, err
	}
	if os.Geteuid() != 0 {
		return 0, errors.New("it takes root to make namespaces and cgroups")
	}
	keeper := nextStage("keeper")
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := keeper.StdinPipe()
	if err != nil {
		return 0, err
	}
	onInterrupt(func() { stdin.Close() })
	if err := keeper.Start(); err != nil {
		return 0, err
	}
	return exitCode(keeper)
}

func runKeeper() (code int, err error) {
	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	interrupted := make(chan struct{}, 2)
	onInterrupt(func() { interrupted <- struct{}{} })
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		interrupted <- struct{}{}
	}()

	scratch, err := os.MkdirTemp("", "dewar-mesos-")
	if err != nil {
		return 0, err
	}
	// The mounts beneath it were made in another namespace, and do not show here.
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := os.Chmod(scratch, os.ModeSticky|0o777); err != nil {
		return 0, err
	}
	groups, err := suiteCgroups(scratch)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, groups.remove()) }()
	if err := groups.create(); err != nil {
		return 0, err
	}

	first := nextStage("init", scratchVariable+"="+scratch, "TMPDIR="+scratch)
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Pdeathsig:  syscall.SIGKILL,
	}
	if err := first.Start(); err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	go func() {
		<-interrupted
		_ = first.Process.Kill() // It may have ended.
	}()
	defer groups.thawOnceExiting(first.Process.Pid)()
	return exitCode(first)
}

// runInit also reaps orphans. An executor becomes one when its agent is killed,
// and Mesos takes a zombie for a live process.
func runInit() (int, error) {
	// The cgroup namespace is this thread's alone, and the tests inherit it.
	runtime.LockOSThread()
	if err := isolate(os.Getenv(scratchVariable)); err != nil {
		return 0, err
	}
	tests := nextStage("tests")
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0, err
		case pid == tests.Process.Pid && status.Signaled():
			return 0, fmt.Errorf("the tests died: %v", status.Signal())
		case pid == tests.Process.Pid:
			return status.ExitStatus(), nil
		}
	}
}
