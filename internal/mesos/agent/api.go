package agent

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/mesos/mesos-go/api/v1/lib/executor"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/mesos/transport"
)

const (
	// processID is the agent's name in libprocess, and so in its URLs.
	processID = "slave(1)"
	apiPath   = "/api/v1/executor"
)

// A refusal is an HTTP error in answer to a call.
type refusal struct {
	status int
	reason string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// An eventQueue holds the events that wait to be written to one subscription.
type eventQueue = async.Queue[*executor.Event]

// serveCall answers one call of the executor API.
func (a *Agent) serveCall(w http.ResponseWriter, r *http.Request) {
	// The body is read first, so that any refusal can be recorded against its
	// sender. A malformed body is reported after the checks that Mesos makes first.
	call, malformed := readCall(r)
	if call == nil {
		panic(http.ErrAbortHandler)
	}
	var fault Fault
	if hook := a.currentFaults().Call; hook != nil && malformed == nil {
		fault = hook(call)
	}
	switch {
	case fault.Drop:
		panic(http.ErrAbortHandler)
	case fault.Status != 0:
		http.Error(w, "Refused by an injected fault", fault.Status)
		return
	}

	events, refused := a.handleCall(r, call, malformed)
	if events != nil {
		defer a.dropStream(call, events)
	}
	switch {
	case fault.DropReply:
		panic(http.ErrAbortHandler)
	case refused != nil:
		switch refused.status {
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", `Bearer realm="mesos-agent-executor"`)
		case http.StatusMethodNotAllowed:
			w.Header().Set("Allow", http.MethodPost)
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(refused.status)
		_, _ = io.WriteString(w, refused.reason) // The executor may have hung up.
	case events != nil:
		serveEvents(w, r, events)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

// handleCall acts on a call, or refuses it. For SUBSCRIBE it returns the stream.
func (a *Agent) handleCall(r *http.Request, call *executor.Call, malformed *refusal) (*eventQueue, *refusal) {
	a.mu.Lock()
	c := a.latest[keyOf(call)]
	a.mu.Unlock()
	if c != nil {
		// A quick executor can call before its launch has returned.
		<-c.launched
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if refused := a.admit(r, call, malformed, c); refused != nil {
		a.recordRefusal(c, call, refused)
		return nil, refused
	}
	switch call.Type {
	case executor.Call_SUBSCRIBE:
		return c.subscribe(call.Subscribe), nil
	case executor.Call_UPDATE:
		c.handleUpdate(call.Update.Status)
	case executor.Call_MESSAGE:
		select {
		case c.messages <- call.Message.Data:
		default:
		}
	}
	return nil, nil
}

func keyOf(call *executor.Call) executorKey {
	return executorKey{call.FrameworkID.Value, call.ExecutorID.Value}
}

// admit makes Mesos's checks, in Mesos's order. c is the container that the
// call names, or nil.
func (a *Agent) admit(r *http.Request, call *executor.Call, malformed *refusal, c *Container) *refusal {
	_, overSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	owner := a.tokens[token]
	subscribing := call.Type == executor.Call_SUBSCRIBE
	switch {
	case overSocket && r.URL.Path != "/"+processID+apiPath:
		return refuse(http.StatusForbidden, "The domain socket serves only /%s%s", processID, apiPath)
	case r.URL.Path != apiPath && r.URL.Path != "/"+processID+apiPath:
		return refuse(http.StatusNotFound, "No route %q", r.URL.Path)
	case a.cfg.Authenticate && (!bearer || owner == nil):
		return refuse(http.StatusUnauthorized, "The bearer token is missing or invalid")
	case a.phase != running && a.phase != reregistering:
		return refuse(http.StatusServiceUnavailable, "Agent has not finished recovery")
	case malformed != nil:
		return malformed
	case subscribing && eventType(r) == "":
		return refuse(http.StatusNotAcceptable, "Expecting 'Accept' to allow '%s' or '%s'", protobufType, jsonType)
	case call.Type == executor.Call_HEARTBEAT:
		return nil
	case !subscribing && a.phase == reregistering:
		return refuse(http.StatusServiceUnavailable, "Agent has not finished recovery")
	case (c == nil || c.state == exited) && !a.hasLiveExecutor(call.FrameworkID.Value):
		return refuse(http.StatusBadRequest, "Framework cannot be found")
	case c == nil || c.state == exited:
		return refuse(http.StatusBadRequest, "Executor cannot be found")
	case a.cfg.Authenticate && owner != c:
		return refuse(http.StatusForbidden, "The token was issued for another executor or container")
	case !subscribing && c.state == registering:
		return refuse(http.StatusForbidden, "Executor is not subscribed")
	case call.Type == executor.Call_UNKNOWN:
		return refuse(http.StatusNotImplemented, "The call's type is UNKNOWN")
	}
	return nil
}

func (a *Agent) hasLiveExecutor(framework string) bool {
	for key, c := range a.latest {
		if key.framework == framework && c.state != exited {
			return true
		}
	}
	return false
}

// recordRefusal counts a refusal as a violation, unless the executor could not have
// avoided it. A call that names no known executor is recorded for all.
func (a *Agent) recordRefusal(c *Container, call *executor.Call, refused *refusal) {
	if refused.status == http.StatusServiceUnavailable {
		return
	}
	for sender := range a.open {
		if (c == nil || c == sender) && sender.state != exited {
			sender.addViolation("%v refused with %d: %s", max(call.Type, executor.Call_UNKNOWN), refused.status, refused.reason)
		}
	}
}

// serveEvents writes a stream until it ends or the executor hangs up.
func serveEvents(w http.ResponseWriter, r *http.Request, events *eventQueue) {
	contentType := eventType(r)
	w.Header().Set("Content-Type", contentType)
	response := http.NewResponseController(w)
	for response.Flush() == nil {
		event, ok := events.Next(r.Context().Done())
		if !ok {
			return
		}
		encode := event.Marshal
		if contentType == jsonType {
			encode = event.MarshalJSON
		}
		record, err := encode()
		if err != nil || transport.WriteRecord(w, record) != nil {
			return
		}
	}
}

// dropStream forgets a subscription whose connection has closed.
func (a *Agent) dropStream(call *executor.Call, events *eventQueue) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.latest[keyOf(call)]; c.stream == events {
		c.endStream()
	}
}
