//go:build mesos && linux

package mesos

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

// A task is one that a scheduler has launched.
type task struct {
	// Sandbox is the executor's. Its methods take names in the directory
	// "sandbox", so a file at the top is "../stdout".
	harness.Sandbox
	id, executorID string

	t testing.TB
	s *scheduler
}

// follow makes a failed test show the task's updates and logs.
func (s *scheduler) follow(info mesos.TaskInfo, executor *mesos.ExecutorInfo) *task {
	k := &task{id: info.TaskID.Value, executorID: info.TaskID.Value, t: s.t, s: s}
	if executor != nil {
		k.executorID = executor.ExecutorID.Value
	}
	k.Sandbox = s.SandboxAt(filepath.Join(s.agent.workDir(), "slaves", s.agent.id, "frameworks", s.id, "executors", k.executorID, "runs/latest"))
	s.t.Cleanup(func() {
		if !s.t.Failed() {
			return
		}
		for _, status := range k.updates() {
			s.t.Logf("%s: %v from %v (%v) %q", k.id, status.GetState(), status.GetSource(), status.Reason, status.GetMessage())
		}
		log := k.Read("../stderr")
		s.t.Logf("the executor's log ends:\n%s", log[max(0, len(log)-4000):])
		s.t.Logf("the agent's log of it ends:\n%s", s.agent.log(k.id, k.executorID))
	})
	return k
}

// updates returns those so far. One that Mesos delivered twice is there once.
func (k *task) updates() (updates []mesos.TaskStatus) {
	for _, event := range k.s.recorded() {
		status := event.GetUpdate().GetStatus()
		repeated := len(status.UUID) > 0 && slices.ContainsFunc(updates, func(old mesos.TaskStatus) bool { return bytes.Equal(old.UUID, status.UUID) })
		if status.TaskID.Value == k.id && !repeated {
			updates = append(updates, status)
		}
	}
	return updates
}

// messages returns what the executor has sent the framework so far.
func (k *task) messages() (messages [][]byte) {
	for _, event := range k.s.recorded() {
		if event.Message != nil && event.Message.ExecutorID.Value == k.executorID {
			messages = append(messages, event.Message.Data)
		}
	}
	return messages
}

// states lists the updates so far, as harness.Updates does.
func (k *task) states() string { return harness.Updates(k.updates(), k.id) }

func (k *task) ended() bool {
	return slices.ContainsFunc(k.updates(), func(status mesos.TaskStatus) bool { return protocol.Terminal(status.GetState()) })
}

// until fails early if the task has ended and done still is not.
func (k *task) until(what string, done func() bool) {
	k.t.Helper()
	testenv.Until(k.t, what, func() bool { return k.ended() || done() })
	if !done() {
		k.t.Fatalf("the task ended while the test waited for %s", what)
	}
}

func (k *task) awaitStates(states string) {
	k.t.Helper()
	k.until(states, func() bool { return strings.HasPrefix(k.states(), states) })
}

// awaitTrace waits for TASK_RUNNING, and for a line in the file "trace".
func (k *task) awaitTrace(line string) {
	k.t.Helper()
	k.awaitStates("STARTING RUNNING")
	k.until(line+" in the trace", func() bool { return slices.Contains(k.Lines("trace"), line) })
}

// awaitEnd returns the terminal update.
func (k *task) awaitEnd() mesos.TaskStatus {
	k.t.Helper()
	k.until("the end", k.ended)
	updates := k.updates()
	return updates[len(updates)-1]
}

// ends wants exactly these states, and the text in the last update's message.
func (k *task) ends(states, text string) mesos.TaskStatus {
	k.t.Helper()
	last := k.awaitEnd()
	if k.states() != states || !strings.Contains(last.GetMessage(), text) {
		k.t.Fatalf("got %s with %q, want %s with %q", k.states(), last.GetMessage(), states, text)
	}
	return last
}

// finishes also wants the executor to exit by itself, with 0.
func (k *task) finishes() mesos.TaskStatus {
	k.t.Helper()
	last := k.ends("STARTING RUNNING FINISHED", "Task finished.")
	if status := k.awaitExit(); status != 0 {
		k.t.Errorf("the executor's wait status is %#x", status)
	}
	return last
}

// awaitExit returns a custom executor's wait status, once its container is gone.
// Mesos does not report the exit of its own command executor.
func (k *task) awaitExit() (status int32) {
	k.t.Helper()
	testenv.Until(k.t, "the executor's exit", func() bool {
		return slices.ContainsFunc(k.s.recorded(), func(event api.Event) bool {
			status = event.GetFailure().GetStatus()
			return event.GetFailure().GetExecutorID().GetValue() == k.executorID
		})
	})
	return status
}

// agentRecorded reports whether the agent's checkpoint of the executor has that file.
func (k *task) agentRecorded(name string) bool {
	_, err := os.Stat(filepath.Join(strings.Replace(k.Path, "/work/slaves/", "/work/meta/slaves/", 1), name))
	return err == nil
}

// kill sends KILL, with a policy unless that is nil.
func (k *task) kill(policy *mesos.KillPolicy) {
	k.t.Helper()
	call := calls.Kill(k.id, k.s.agent.id)
	call.Kill.KillPolicy = policy
	k.s.call(call)
}

func (k *task) wantLines(name string, want ...string) {
	k.t.Helper()
	if got := k.Lines(name); !slices.Equal(got, want) {
		k.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func wantReason(t *testing.T, status mesos.TaskStatus, source mesos.TaskStatus_Source, reason mesos.TaskStatus_Reason) {
	t.Helper()
	if status.GetSource() != source || status.Reason == nil || *status.Reason != reason {
		t.Errorf("%v is from %v with %v, want %v with %v", status.State, status.Source, status.Reason, source, reason)
	}
}

// label returns a label's value, which is empty if the update has no such label.
func label(status mesos.TaskStatus, key string) string {
	for _, label := range status.GetLabels().GetLabels() {
		if label.Key == key {
			return label.GetValue()
		}
	}
	return ""
}

// figure returns the number in the label "dewar.NAME".
func figure(t *testing.T, status mesos.TaskStatus, name string) float64 {
	t.Helper()
	number, err := strconv.ParseFloat(label(status, "dewar."+name), 64)
	if err != nil {
		t.Fatalf("no figure %s in %v", name, status.Labels)
	}
	return number
}

// view runs "dewar COMMAND ID ARGS" on the agent's work directory.
func (k *task) view(command string, args ...string) string {
	k.t.Helper()
	return k.s.Dewar(append([]string{command, k.id, "--mesos-root", k.s.agent.workDir()}, args...)...).Expect(0).Stdout
}

// status is a part of what "dewar status ID --json" prints.
type status struct {
	State, Cause, Reason string
	ExitCode             *int `json:"exit_code"`
	Active               bool
	Usage                *usage.Sample
	Summary              *usage.Summary
}

func (k *task) status() (s status) {
	k.t.Helper()
	testenv.Must(k.t, json.Unmarshal([]byte(k.view("status", "--json")), &s))
	return s
}

// endStatus waits until the task is no longer active.
func (k *task) endStatus() (s status) {
	k.t.Helper()
	testenv.Until(k.t, "the status of a task that has ended", func() bool {
		s = k.status()
		return !s.Active
	})
	return s
}

// lastSample waits for a sample of CPU and memory, and returns the newest.
func (k *task) lastSample() *usage.Sample {
	k.t.Helper()
	k.until("a sample", func() bool { return len(k.processSamples()) > 0 })
	samples := k.processSamples()
	return samples[len(samples)-1]
}

// nextSample waits for a sample of CPU and memory that is taken after the call.
func (k *task) nextSample() *usage.Sample {
	k.t.Helper()
	now := float64(time.Now().UnixNano()) / 1e9
	k.until("a new sample", func() bool { return k.lastSample().Timestamp > now })
	return k.lastSample()
}

// processSamples returns the samples of CPU and memory so far.
func (k *task) processSamples() []*usage.Sample {
	k.t.Helper()
	return slices.DeleteFunc(k.Samples(), func(sample *usage.Sample) bool { return sample.Collector != usage.CollectorProcess })
}
