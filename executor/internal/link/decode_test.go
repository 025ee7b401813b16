package link

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/mesos/transport"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestEventAboveFourMiB(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 1<<20)
	r := newFixture(t, setup{data: data}).dial()
	r.expect(executor.Event_SUBSCRIBED)
	if !bytes.Equal(r.expect(executor.Event_LAUNCH).Launch.Task.Data, data) {
		t.Error("the task's data was changed")
	}
}

func TestOversizedLaunchFailsItsTask(t *testing.T) {
	huge := make([]byte, maxEventBytes)
	for name, s := range map[string]setup{"task": {data: huge}, "group": {data: huge, group: true}, "executor": {executorData: huge}} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, s).dial()
			r.expectLost("the limit is 64 MiB")
			<-r.container.Updates()
			r.delivered(mesos.TASK_FAILED)
			if got := r.container.Statuses()[0]; !strings.Contains(got.GetMessage(), "the limit is 64 MiB") {
				t.Errorf("the scheduler was told %q", got.GetMessage())
			}
			if n := len(r.called(executor.Call_SUBSCRIBE)); n != 1 {
				t.Errorf("subscribed %d times", n)
			}
		})
	}
}

func TestUpdatesGoOnAfterAnUndecodableEvent(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	testenv.Must(t, r.container.Send(&executor.Event{Type: executor.Event_KILL}))
	r.expectLost("KILL has no body")
	r.update(mesos.TASK_FAILED)
	r.delivered(mesos.TASK_FAILED)
}

func TestUpdatesGoOnAfterBrokenFraming(t *testing.T) {
	var subscriptions, updates atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call executor.Call
		if body, err := io.ReadAll(r.Body); err != nil || call.Unmarshal(body) != nil {
			t.Error("unreadable call")
		}
		if call.Type == executor.Call_SUBSCRIBE {
			subscriptions.Add(1)
			_, _ = io.WriteString(w, "<html>\n")
			return
		}
		updates.Add(1)
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	r := &fixture{t: t, env: agentEnv("MESOS_AGENT_ENDPOINT=" + server.Listener.Addr().String())}
	r.dial().expectLost("not in RecordIO format")
	r.update(mesos.TASK_FAILED)
	testenv.Must(t, r.flush())
	if subscriptions.Load() != 1 || updates.Load() != 1 {
		t.Errorf("%d subscriptions and %d updates", subscriptions.Load(), updates.Load())
	}
}

func TestRecordsNeedNotFollowChunks(t *testing.T) {
	var stream bytes.Buffer
	writeEvent(&stream, message([]byte("one\n")))
	writeEvent(&stream, message([]byte("12\ntwo")))
	stream.WriteString("9\ncut")
	records := transport.NewReader(iotest.OneByteReader(&stream), maxEventBytes)
	for _, want := range []string{"one\n", "12\ntwo"} {
		if event, err := readEvent(records); err != nil || string(event.Message.Data) != want {
			t.Fatalf("got %v and %v, want %q", event, err, want)
		}
	}
	if _, err := readEvent(records); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a record that is cut short gives %v", err)
	}
}

func TestClaimedLengthIsNotAllocated(t *testing.T) {
	for _, stream := range []string{"60000000\nshort", "9000000000000\nshort"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readEvent(transport.NewReader(strings.NewReader(stream), maxEventBytes))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 1<<20 {
			t.Errorf("%q took %d bytes, and gave %v", stream, allocated, err)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	var stream bytes.Buffer
	writeEvent(&stream, &executor.Event{Type: executor.Event_LAUNCH, Launch: &executor.Event_Launch{
		Task: mesos.TaskInfo{TaskID: mesos.TaskID{Value: taskID}, Data: []byte("data")},
	}})
	writeEvent(&stream, message([]byte("hello")))
	f.Add(stream.Bytes())
	// An unknown field whose length overflows once the offset is added.
	f.Add([]byte("12\n\x08\x09\x7a\xf5\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records := transport.NewReader(bytes.NewReader(data), maxEventBytes)
		for {
			event, err := readEvent(records)
			if _, skipped := errors.AsType[*badEvent](err); err != nil && !skipped {
				return
			}
			if err == nil && !hasBody(event) {
				t.Fatalf("an incomplete event got through: %v", event)
			}
		}
	})
}
