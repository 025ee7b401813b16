package agent

import (
	"errors"
	"net/http"
	"syscall"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestExecutorThatExitsEarly(t *testing.T) {
	c := launch(t, start(t, Config{}), "exit 3")
	if exit := wait(t, c); exit.String() != "exited with status 3" || len(exit.Leftovers) > 0 {
		t.Errorf("the executor %v, leaving %v", exit, exit.Leftovers)
	}
	wantEnd(t, c, mesos.TASK_FAILED, mesos.REASON_EXECUTOR_TERMINATED)
	testenv.WantError(t, c.Launch(false, taskInfo("late")), "terminating")
}

func TestExecutorThatNeverSubscribes(t *testing.T) {
	c := launch(t, start(t, Config{RegistrationTimeout: time.Millisecond}), idle)
	wait(t, c)
	wantEnd(t, c, mesos.TASK_FAILED, mesos.REASON_EXECUTOR_REGISTRATION_TIMEOUT)
}

func TestKillBeforeDeliveryTakesTheGroup(t *testing.T) {
	c := launch(t, start(t, Config{}), idle, func(l *Launch) { l.Group, l.Tasks = true, append(l.Tasks, taskInfo("sibling")) })
	testenv.Must(t, c.Kill("t", nil))
	wantEnd(t, c, mesos.TASK_KILLED, mesos.REASON_TASK_KILLED_DURING_LAUNCH)
	if n := len(c.Statuses()); n != 2 {
		t.Errorf("%d tasks were killed", n)
	}
	subscribe(t, c).expect(executor.Event_SHUTDOWN)
}

func TestFurtherTasksAndKills(t *testing.T) {
	c := launch(t, start(t, Config{}), idle)
	events := subscribe(t, c)
	events.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH)
	testenv.WantError(t, c.Launch(false, taskInfo("u"), taskInfo("t")), "already in use")
	testenv.WantError(t, c.Kill("u", nil), "no task")
	testenv.Must(t, c.Launch(true, taskInfo("u"), taskInfo("v")))
	testenv.Must(t, c.Kill("v", nil))
	if kill := events.expect(executor.Event_LAUNCH_GROUP, executor.Event_KILL).Kill; kill.TaskID.Value != "v" {
		t.Errorf("got %v", kill)
	}
	c.Disconnect()
	events.expectEnd()
	if err := c.Kill("v", nil); !errors.Is(err, ErrNotConnected) {
		t.Errorf("a kill without a stream gives %v", err)
	}
}

func TestShutdownEndsWithSIGKILL(t *testing.T) {
	c := launch(t, start(t, Config{ShutdownGrace: time.Hour}), idle, func(l *Launch) {
		l.Executor.ShutdownGracePeriod = &mesos.DurationInfo{Nanoseconds: int64(50 * time.Millisecond)}
	})
	events := subscribe(t, c)
	asked := time.Now()
	c.Shutdown()
	events.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH, executor.Event_SHUTDOWN)
	if exit := wait(t, c); exit.Status.Signal() != syscall.SIGKILL || time.Since(asked) < 50*time.Millisecond {
		t.Errorf("the executor %v after %v", exit, time.Since(asked))
	}
	wantEnd(t, c, mesos.TASK_FAILED, mesos.REASON_EXECUTOR_TERMINATED)
}

func TestStagingTaskThatIsNotListedIsLost(t *testing.T) {
	for capability, want := range map[mesos.FrameworkInfo_Capability_Type]mesos.TaskState{
		mesos.FrameworkInfo_Capability_GPU_RESOURCES:   mesos.TASK_LOST,
		mesos.FrameworkInfo_Capability_PARTITION_AWARE: mesos.TASK_DROPPED,
	} {
		c := launch(t, start(t, Config{}), idle, func(l *Launch) {
			l.Framework.Capabilities = []mesos.FrameworkInfo_Capability{{Type: capability}}
		})
		first := subscribe(t, c)
		first.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH)
		subscribe(t, c, taskInfo("t"))
		first.expectEnd()
		if statuses := c.Statuses(); len(statuses) > 0 {
			t.Fatalf("a listed task got %v", statuses)
		}
		subscribe(t, c)
		wantEnd(t, c, want, mesos.REASON_AGENT_RESTARTED)
	}
}

// finishStep makes the step of a recovery that is due happen now.
func finishStep(t *testing.T, a *Agent, next phase) {
	a.mu.Lock()
	a.recovery.Reset(0)
	a.mu.Unlock()
	testenv.Until(t, "the next phase", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.phase == next
	})
}

func TestRestart(t *testing.T) {
	a := start(t, Config{ReregistrationTimeout: time.Hour})
	c, absent := launch(t, a, idle), launch(t, a, idle, named("absent"))
	volatile := launch(t, a, idle, named("volatile"), func(l *Launch) { l.Framework.Checkpoint = nil })
	events := subscribe(t, c)
	events.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH)
	subscribe(t, absent)

	a.Stop()
	events.expectEnd()
	if _, err := new(http.Transport).RoundTrip(request(t, c, calls.Heartbeat())); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("a stopped agent gives %v", err)
	}
	_, err := a.Launch(describe(idle, named("new")))
	testenv.WantError(t, err, "restarting")

	testenv.Must(t, a.Resume(time.Hour))
	post(t, c, calls.Heartbeat(), 503)
	post(t, c, calls.Subscribe(nil, nil), 503)

	finishStep(t, a, reregistering)
	wait(t, volatile)
	wantEnd(t, volatile, mesos.TASK_LOST, mesos.REASON_AGENT_RESTARTED)
	subscribe(t, c, taskInfo("t")).expect(executor.Event_SUBSCRIBED)
	post(t, c, calls.Heartbeat(), 202)
	post(t, c, update("t", mesos.TASK_RUNNING), 503)
	post(t, c, calls.Message([]byte("x")), 503)

	recovered := a.Recovered()
	finishStep(t, a, running)
	<-recovered
	post(t, c, update("t", mesos.TASK_RUNNING), 202)
	wait(t, absent)
	wantEnd(t, absent, mesos.TASK_LOST, mesos.REASON_EXECUTOR_REREGISTRATION_TIMEOUT)
	if len(c.Statuses()) != 1 || len(c.Violations()) > 0 {
		t.Errorf("the executor that came back has %v and %q", c.Statuses(), c.Violations())
	}
}

func TestManyRestartsKeepTheAddress(t *testing.T) {
	a := start(t, Config{DomainSocket: true})
	address := a.Address()
	for range 100 {
		testenv.Must(t, a.Restart())
	}
	testenv.WantError(t, a.Resume(0), "not stopped")
	testenv.Must(t, a.Close())
	if err := a.Restart(); !errors.Is(err, ErrClosed) || a.Address() != address {
		t.Errorf("the closed agent at %s restarts with %v", a.Address(), err)
	}
}

func TestFaults(t *testing.T) {
	a := start(t, Config{})
	c := launch(t, a, idle)
	events := subscribe(t, c)
	for _, fault := range []Fault{{Status: 500}, {Drop: true}, {DropReply: true}} {
		a.SetFaults(Faults{Call: func(*executor.Call) Fault { return fault }, LoseAck: func(mesos.TaskStatus) bool { return true }})
		if fault.Status != 0 {
			post(t, c, update("t", mesos.TASK_RUNNING), fault.Status)
		} else if _, err := new(http.Transport).RoundTrip(request(t, c, update("t", mesos.TASK_RUNNING))); err == nil {
			t.Errorf("%+v was answered", fault)
		}
		if taken := len(c.Statuses()) > 0; taken != fault.DropReply || len(c.Violations()) > 0 {
			t.Errorf("%+v left %v and %q", fault, c.Statuses(), c.Violations())
		}
	}
	c.Shutdown()
	events.expect(executor.Event_SUBSCRIBED, executor.Event_LAUNCH, executor.Event_SHUTDOWN)
}
