package link

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/goleak"

	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

const (
	starting = mesos.TASK_STARTING
	running  = mesos.TASK_RUNNING
	finished = mesos.TASK_FINISHED
)

func message(data []byte) *executor.Event {
	return &executor.Event{Type: executor.Event_MESSAGE, Message: &executor.Event_Message{Data: data}}
}

func loseAll(mesos.TaskStatus) bool { return true }

// onCall spoils the first few calls of one type.
func onCall(kind executor.Call_Type, times int, fault agent.Fault) func(*executor.Call) agent.Fault {
	return func(call *executor.Call) agent.Fault {
		if call.Type != kind || times == 0 {
			return agent.Fault{}
		}
		times--
		return fault
	}
}

func TestTaskThatEndsAtOnce(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	r.update(starting, running, finished)
	r.delivered(starting, running, finished)
	for _, s := range r.container.Statuses() {
		if s.GetExecutorID().GetValue() != "executor" || s.GetTimestamp() < 1e9 {
			t.Errorf("the update is incomplete: %v", &s)
		}
	}
}

func TestEventsArriveInOrderAndUnknownOnesAreIgnored(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	for _, event := range []*executor.Event{
		{Type: executor.Event_HEARTBEAT}, {Type: 99}, {Type: executor.Event_UNKNOWN}, {Type: executor.Event_ERROR}, message([]byte("hello")),
	} {
		testenv.Must(t, r.container.Send(event))
	}
	testenv.Must(t, r.container.Launch(true, mesos.TaskInfo{TaskID: mesos.TaskID{Value: "member"}}))
	testenv.Must(t, r.container.Kill(taskID, &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: 7}}))
	r.container.Shutdown()

	if data := r.expect(executor.Event_MESSAGE).Message.Data; string(data) != "hello" {
		t.Errorf("the message is %q", data)
	}
	r.expect(executor.Event_LAUNCH_GROUP)
	if kill := r.expect(executor.Event_KILL).Kill; kill.KillPolicy.GracePeriod.Nanoseconds != 7 {
		t.Errorf("the kill is %v", kill)
	}
	r.expect(executor.Event_SHUTDOWN)
}

func TestAcknowledgementsFlowWhileEventsAreNotRead(t *testing.T) {
	r := newFixture(t, setup{}).launched(neverResend)
	for range 10 * maxWaitingMessages {
		testenv.Must(t, r.container.Send(message([]byte("unread"))))
	}
	testenv.Must(t, r.container.Kill(taskID, nil))
	r.update(finished)
	r.delivered(finished)
	for range maxWaitingMessages {
		r.expect(executor.Event_MESSAGE)
	}
	r.expect(executor.Event_KILL)
}

func TestNextUpdateDoesNotWaitForAnAcknowledgement(t *testing.T) {
	r := newFixture(t, setup{}).launched(neverResend)
	r.inject(nil, func(s mesos.TaskStatus) bool { return s.GetState() != finished })
	r.update(starting, running, finished)
	r.delivered(starting, running, finished)
	if calls := len(r.called(executor.Call_UPDATE)); calls != 3 {
		t.Errorf("three updates took %d calls", calls)
	}
}

func TestUpdateIsResentUnprompted(t *testing.T) {
	for name, fault := range map[string]agent.Fault{
		"503":           {Status: http.StatusServiceUnavailable},
		"404":           {Status: http.StatusNotFound},
		"403":           {Status: http.StatusForbidden},
		"dropped call":  {Drop: true},
		"dropped reply": {DropReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, setup{}).launched(neverResend)
			r.inject(onCall(executor.Call_UPDATE, 3, fault), nil)
			r.update(starting, running, finished)
			r.delivered(starting, running, finished)
		})
	}
}

func TestLostAcknowledgementNeverBringsBackAnOlderUpdate(t *testing.T) {
	r := newFixture(t, setup{}).launched(soonResend)
	lost := 0
	r.inject(nil, func(s mesos.TaskStatus) bool {
		if s.GetState() == finished {
			lost++
		}
		return lost < 3
	})
	r.update(running, finished)
	r.delivered(running, finished)
	var sent []mesos.TaskState // TASK_RUNNING is 1, and TASK_FINISHED 2.
	for _, call := range r.called(executor.Call_UPDATE) {
		sent = append(sent, call.Update.Status.GetState())
	}
	if !slices.IsSorted(sent) || len(sent) < 4 {
		t.Errorf("the calls were %v", sent)
	}
}

func TestWaitAfterTeardownIsBounded(t *testing.T) {
	r := newFixture(t, setup{}).launched(soonResend)
	r.container.Teardown()
	r.expect(executor.Event_SHUTDOWN)
	r.update(mesos.TASK_KILLED)
	r.untilCalled(executor.Call_UPDATE, 3)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := r.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Flush returned %v", err)
	}
}

func TestInvalidUpdateDoesNotHoldUpTheRest(t *testing.T) {
	for name, invalid := range map[string]mesos.TaskStatus{"refused": status(mesos.TASK_STAGING), "without a state": {}} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, setup{}).launched()
			r.Update(invalid)
			r.update(finished)
			testenv.WantError(t, r.flush(), "invalid status update")
			if got := r.container.Statuses(); len(got) != 1 || got[0].GetState() != finished {
				t.Errorf("the scheduler saw %v", got)
			}
		})
	}
}

func TestAgentRestart(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	r.inject(nil, loseAll)
	r.update(starting)
	r.untilCalled(executor.Call_UPDATE, 1)
	r.agent.Stop()
	r.update(running)
	r.inject(nil, nil)
	testenv.Must(t, r.agent.Resume(50*time.Millisecond))
	r.expect(executor.Event_SUBSCRIBED)
	// This one meets the 503s of the reregistration window.
	r.update(finished)
	r.delivered(starting, running, finished)

	subscriptions := r.called(executor.Call_SUBSCRIBE)
	listed := subscriptions[len(subscriptions)-1].Subscribe
	if len(listed.UnacknowledgedTasks) != 1 || len(listed.UnacknowledgedUpdates) != 2 {
		t.Errorf("the subscription listed %v", listed)
	}
}

func TestTaskIsListedUntilOneOfItsUpdatesIsAcknowledged(t *testing.T) {
	r := newFixture(t, setup{group: true}).dial()
	r.expect(executor.Event_SUBSCRIBED)
	r.expect(executor.Event_LAUNCH_GROUP)
	for i, want := range []int{1, 0} {
		r.container.Disconnect()
		r.expect(executor.Event_SUBSCRIBED)
		if listed := r.called(executor.Call_SUBSCRIBE)[i+1].Subscribe; len(listed.UnacknowledgedTasks) != want || len(listed.UnacknowledgedUpdates) != 0 {
			t.Errorf("subscription %d listed %v", i+1, listed)
		}
		r.update(running)
		testenv.Must(t, r.flush())
	}
	r.schedulerSaw(running, running)
}

func TestTaskThatEndsWhileDisconnected(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	r.agent.Stop()
	r.update(starting, running, finished)
	testenv.Must(t, r.agent.Resume(0))
	r.delivered(starting, running, finished)
}

func TestRetriesFitTheWindow(t *testing.T) {
	for _, reregisterTimeout := range []time.Duration{100 * time.Millisecond, 2 * time.Second, 15 * time.Second} {
		backoff := (&Link{cfg: Config{reregisterTimeout: reregisterTimeout}}).newBackoff()
		for range 100 {
			if pause := backoff.next(); pause <= 0 || pause > min(reregisterTimeout/8, time.Second) {
				t.Fatalf("a pause of %v in a window of %v", pause, reregisterTimeout)
			}
		}
	}
}

func TestFirstSubscriptionIsRetried(t *testing.T) {
	for _, noCheckpoint := range []bool{false, true} {
		r := newFixture(t, setup{noCheckpoint: noCheckpoint})
		r.inject(onCall(executor.Call_SUBSCRIBE, 2, agent.Fault{Status: http.StatusServiceUnavailable}), nil)
		r.launched(func(cfg *Config) { cfg.reregisterTimeout = testenv.Timeout })
	}
}

func TestAgentThatStaysAway(t *testing.T) {
	r := newFixture(t, setup{agent: agent.Config{RecoveryTimeout: 100 * time.Millisecond}}).launched()
	stopped := time.Now()
	r.agent.Stop()
	r.update(running)
	r.expectLost("recovery timeout of 100ms")
	if waited := time.Since(stopped); waited < 100*time.Millisecond {
		t.Errorf("gave up after only %v", waited)
	}
	testenv.WantError(t, r.flush(), "1 status updates were not delivered")
}

func TestWithoutCheckpointing(t *testing.T) {
	t.Run("the agent dies", func(t *testing.T) {
		r := newFixture(t, setup{noCheckpoint: true}).launched()
		r.agent.Stop()
		r.expectLost("does not checkpoint")
		r.update(mesos.TASK_KILLED)
		testenv.WantError(t, r.flush(), "not delivered")
	})
	t.Run("only the stream ends", func(t *testing.T) {
		r := newFixture(t, setup{noCheckpoint: true}).launched()
		r.container.Disconnect()
		r.expectLost("does not checkpoint")
		r.update(running, mesos.TASK_KILLED)
		r.delivered(running, mesos.TASK_KILLED)
		if n := len(r.called(executor.Call_SUBSCRIBE)); n != 1 {
			t.Errorf("subscribed %d times", n)
		}
	})
	t.Run("there never is an agent", func(t *testing.T) {
		r := newFixture(t, setup{noCheckpoint: true})
		r.agent.Stop()
		r.dial(func(cfg *Config) { cfg.reregisterTimeout = 10 * time.Millisecond }).expectLost("cannot reach the agent at " + r.agent.Address())
	})
}

func TestPermanentRefusal(t *testing.T) {
	t.Run("of a subscription", func(t *testing.T) {
		r := newFixture(t, setup{})
		r.env["MESOS_EXECUTOR_ID"] = "stranger"
		r.dial().expectLost("Executor cannot be found")
	})
	t.Run("of an update", func(t *testing.T) {
		r := newFixture(t, setup{}).launched()
		r.inject(onCall(executor.Call_UPDATE, 1, agent.Fault{Status: http.StatusUnauthorized}), nil)
		r.update(running)
		r.expectLost("401")
		testenv.WantError(t, r.flush(), "not delivered")
	})
}

func TestKillBeforeLaunch(t *testing.T) {
	r := newFixture(t, setup{})
	testenv.Must(t, r.container.Kill(taskID, nil))
	r.dial().expect(executor.Event_SHUTDOWN)
	r.delivered(mesos.TASK_KILLED)
}

func TestShutdownWhileDisconnected(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	r.agent.Stop()
	r.update(running)
	r.container.Shutdown()
	testenv.Must(t, r.agent.Resume(0))
	r.expect(executor.Event_SHUTDOWN)
	subscriptions := len(r.called(executor.Call_SUBSCRIBE))
	r.update(mesos.TASK_KILLED)
	r.delivered(running, mesos.TASK_KILLED)
	if n := len(r.called(executor.Call_SUBSCRIBE)); n != subscriptions {
		t.Errorf("subscribed %d more times after SHUTDOWN", n-subscriptions)
	}
}

func TestSilentStreamOutlivesTheCallTimeout(t *testing.T) {
	r := newFixture(t, setup{}).dial(func(cfg *Config) { cfg.callTimeout, cfg.heartbeat = time.Second, 100*time.Millisecond })
	r.expect(executor.Event_SUBSCRIBED)
	subscriptions := len(r.called(executor.Call_SUBSCRIBE))
	r.untilCalled(executor.Call_HEARTBEAT, len(r.called(executor.Call_HEARTBEAT))+15)
	if n := len(r.called(executor.Call_SUBSCRIBE)); n != subscriptions || !r.container.Connected() {
		t.Error("the silent stream was dropped")
	}
}

func TestCallThatHangsIsRepeated(t *testing.T) {
	for _, kind := range []executor.Call_Type{executor.Call_SUBSCRIBE, executor.Call_UPDATE} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, setup{})
			first := make(chan struct{}, 1)
			first <- struct{}{}
			r.agent.SetFaults(agent.Faults{Call: func(call *executor.Call) agent.Fault {
				if call.Type == kind {
					select {
					case <-first:
						<-t.Context().Done()
						return agent.Fault{Drop: true}
					default:
					}
				}
				return agent.Fault{}
			}})
			r.launched(func(cfg *Config) { cfg.callTimeout = 2 * time.Second })
			r.update(finished)
			r.delivered(finished)
		})
	}
}

func TestWaitingMessagesGoBeforeATerminalUpdate(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	release, calls := make(chan struct{}), make(chan executor.Call_Type, 100)
	r.agent.SetFaults(agent.Faults{Call: func(call *executor.Call) agent.Fault {
		calls <- call.Type
		<-release
		return agent.Fault{}
	}})
	r.Message([]byte("in flight"))
	<-calls
	r.Message([]byte("exit code"))
	r.update(mesos.TASK_FAILED)
	close(release)
	r.delivered(mesos.TASK_FAILED)
	if next := <-calls; next != executor.Call_MESSAGE {
		t.Errorf("%v overtook the message", next)
	}
}

func TestMessages(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	release := make(chan struct{})
	r.agent.SetFaults(agent.Faults{Call: func(*executor.Call) agent.Fault { <-release; return agent.Fault{} }})
	r.Message(nil)
	buffer := make([]byte, 1)
	for i := range 1000 {
		buffer[0] = byte(i)
		r.Message(buffer)
	}
	close(release)
	r.delivered()
	messages := r.container.Messages()
	if len(messages) != maxWaitingMessages || len(<-messages) != 0 {
		t.Fatalf("%d messages arrived, or the first is not empty", len(messages))
	}
	for i := range maxWaitingMessages - 1 {
		if got := <-messages; !bytes.Equal(got, []byte{byte(i)}) {
			t.Fatalf("message %d is %v", i, got)
		}
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	r := newFixture(t, setup{})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r.launched()
	r.inject(nil, loseAll)
	r.update(running)
	r.untilCalled(executor.Call_UPDATE, 1)
	r.Close()
	r.update(finished)
	testenv.WantError(t, r.flush(), "closed")
	if len(r.Lost()) > 0 {
		t.Error("closing counts as a loss")
	}
}

func TestEveryUpdateArrivesInOrderUnderRandomFaults(t *testing.T) {
	faults := []agent.Fault{{Status: 503}, {Status: 404}, {Status: 500}, {Status: 403}, {Drop: true}, {DropReply: true}}
	for seed := range uint64(10) {
		r := newFixture(t, setup{}).launched(soonResend, func(cfg *Config) { cfg.reregisterTimeout = 40 * time.Millisecond })
		calls, acks, steps := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2)), rand.New(rand.NewPCG(seed, 3))
		r.inject(func(call *executor.Call) agent.Fault {
			if i := calls.IntN(3 * len(faults)); i < len(faults) && (faults[i].Status != 403 || call.Type == executor.Call_UPDATE) {
				return faults[i]
			}
			return agent.Fault{}
		}, func(mesos.TaskStatus) bool { return acks.IntN(3) == 0 })

		const updates = 100
		for i := range updates {
			s := status(running)
			s.Message = new(strconv.Itoa(i))
			r.Update(s)
			switch steps.IntN(10) {
			case 0:
				r.container.Disconnect()
			case 1:
				testenv.Must(t, r.flush())
			}
		}
		r.delivered(slices.Repeat([]mesos.TaskState{running}, updates)...)
		for i, s := range r.container.Statuses() {
			if s.GetMessage() != strconv.Itoa(i) {
				t.Fatalf("seed %d: update %s arrived in place %d", seed, s.GetMessage(), i)
			}
		}
	}
}
