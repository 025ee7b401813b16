package master

import (
	"fmt"
	"net/http"

	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/internal/mesos/transport"
)

// serveScheduler follows Master::Http::scheduler.
func (c *Cluster) serveScheduler(w http.ResponseWriter, r *http.Request) {
	var call scheduler.Call
	if !c.readCall(w, r, &call) {
		return
	}
	principal, _ := r.Context().Value(principalKey{}).(string)
	streamID := r.Header.Get(transport.StreamHeader)
	subscribes := call.Type == scheduler.Call_SUBSCRIBE
	switch err := checkCall(&call, principal); {
	case err != nil:
		c.refuse(w, http.StatusBadRequest, "Failed to validate scheduler::Call: "+err.Error())
	case subscribes && streamID != "":
		c.refuse(w, http.StatusBadRequest, "Subscribe calls should not include the 'Mesos-Stream-Id' header")
	case subscribes:
		c.serveEvents(w, r, &call, principal)
	case streamID == "":
		c.refuse(w, http.StatusBadRequest, "All non-subscribe calls should include the 'Mesos-Stream-Id' header")
	default:
		code, message, fault := c.handle(&call, principal, streamID)
		if fault == Hung {
			<-r.Context().Done()
		}
		if fault == Hung || fault == CutBefore || fault == CutAfter {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(code)
		fmt.Fprint(w, message)
	}
}

func (c *Cluster) handle(call *scheduler.Call, principal, streamID string) (code int, message string, fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A correct scheduler can get these, since its view may be out of date.
	f := c.frameworks[call.FrameworkID.Value]
	switch {
	case f == nil || f.removed:
		return http.StatusBadRequest, "Framework cannot be found", NoFault
	case principal != "" && principal != f.info.GetPrincipal():
		return http.StatusBadRequest, fmt.Sprintf("Authenticated principal '%s' does not match principal '%s' set in `FrameworkInfo`", principal, f.info.GetPrincipal()), NoFault
	case f.stream == nil:
		return http.StatusForbidden, "Framework is not subscribed", NoFault
	case streamID != f.streamID:
		return http.StatusBadRequest, fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with framework ID %s", streamID, f.id()), NoFault
	}
	c.calls = append(c.calls, *call)
	if c.cfg.Intercept != nil {
		fault = c.cfg.Intercept(call)
	}
	if fault == Rescinded {
		c.dropOffers(f, true)
	}
	if fault == CutAfter {
		f.silenced = true
	}
	code = http.StatusAccepted
	if fault != Lost && fault != CutBefore && fault != Hung && !c.apply(f, call) {
		code = http.StatusNotImplemented
	}
	if fault == CutBefore || fault == CutAfter {
		c.disconnect(f)
	}
	return code, "", fault
}

func (c *Cluster) apply(f *framework, call *scheduler.Call) (known bool) {
	switch call.Type {
	case scheduler.Call_TEARDOWN:
		c.remove(f)
	case scheduler.Call_ACCEPT:
		c.accept(f, call.Accept)
	case scheduler.Call_DECLINE:
		for _, id := range call.Decline.OfferIDs {
			if o := c.offers[id.Value]; o != nil && o.to == f {
				c.recoverOffer(o, call.Decline.Filters)
			}
		}
	case scheduler.Call_SUPPRESS:
		f.suppressed = true
	case scheduler.Call_REVIVE:
		f.suppressed, f.filters = false, nil
	case scheduler.Call_KILL:
		c.kill(f, call.Kill)
	case scheduler.Call_ACKNOWLEDGE:
		c.acknowledge(f, call.Acknowledge)
	case scheduler.Call_RECONCILE:
		c.reconcile(f, call.Reconcile.Tasks)
	default:
		return false
	}
	return true
}

// serveEvents answers 200 even to a subscription that is refused, as Mesos does.
func (c *Cluster) serveEvents(w http.ResponseWriter, r *http.Request, call *scheduler.Call, principal string) {
	c.mu.Lock()
	c.calls = append(c.calls, *call)
	f, events, streamID := c.subscribe(*call.Subscribe, principal)
	c.mu.Unlock()

	w.Header().Set("Content-Type", protobuf)
	w.Header().Set(transport.StreamHeader, streamID)
	for http.NewResponseController(w).Flush() == nil {
		event, ok := events.Next(r.Context().Done())
		if !ok {
			break
		}
		record, err := event.Marshal()
		if err != nil {
			panic(err) // our own mistake
		}
		if transport.WriteRecord(w, record) != nil {
			break
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if f != nil && f.stream == events {
		c.disconnect(f)
	}
}
