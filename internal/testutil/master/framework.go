package master

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/internal/async"
)

type stream = async.Queue[*scheduler.Event]

type framework struct {
	info mesos.FrameworkInfo
	// stream is nil while the framework is disconnected, and has been since disconnectedAt.
	stream                        *stream
	streamID                      string
	disconnectedAt, lastHeartbeat time.Time

	suppressed, silenced, removed bool
	filters                       []filter
	tasks                         []*task
}

func (f *framework) id() string { return f.info.ID.Value }

func (f *framework) hasCapability(capability mesos.FrameworkInfo_Capability_Type) bool {
	return capable(&f.info, capability)
}

func capable(info *mesos.FrameworkInfo, capability mesos.FrameworkInfo_Capability_Type) bool {
	return slices.Contains(info.Capabilities, mesos.FrameworkInfo_Capability{Type: capability})
}

func rolesOf(info *mesos.FrameworkInfo) []string {
	if capable(info, mesos.FrameworkInfo_Capability_MULTI_ROLE) {
		return info.Roles
	}
	return []string{info.GetRole()}
}

// send drops the event if the framework is disconnected.
func (f *framework) send(event *scheduler.Event) {
	if f.stream != nil && !f.silenced {
		f.stream.Add(event)
	}
}

func errorEvent(message string) *scheduler.Event {
	return &scheduler.Event{Type: scheduler.Event_ERROR, Error: &scheduler.Event_Error{Message: message}}
}

// subscribe returns no framework if the stream only holds a refusal.
func (c *Cluster) subscribe(call scheduler.Call_Subscribe, principal string) (f *framework, events *stream, streamID string) {
	events, streamID = async.NewQueue[*scheduler.Event](), uuid.NewString()
	info := *call.FrameworkInfo
	if principal != "" {
		info.Principal = &principal
	}
	if err := c.admit(&info, call.SuppressedRoles); err != nil {
		events.Add(errorEvent(err.Error()))
		events.End()
		return nil, events, streamID
	}
	if info.GetID().GetValue() == "" {
		info.ID = &mesos.FrameworkID{Value: c.newID("")}
	}
	if f = c.frameworks[info.ID.Value]; f == nil {
		f = &framework{}
		c.frameworks[info.ID.Value] = f
	}
	f.send(errorEvent("Framework failed over"))
	c.disconnect(f)
	f.info, f.stream, f.streamID = info, events, streamID
	f.silenced, f.suppressed, f.lastHeartbeat = false, len(call.SuppressedRoles) > 0, time.Time{}
	f.send(&scheduler.Event{Type: scheduler.Event_SUBSCRIBED, Subscribed: &scheduler.Event_Subscribed{
		FrameworkID:              info.ID,
		MasterInfo:               &mesos.MasterInfo{ID: c.id, Port: new(uint32(5050)), Domain: domain(HomeRegion)},
		HeartbeatIntervalSeconds: new(c.cfg.Heartbeat.Seconds()),
	}})
	return f, events, streamID
}

// admit follows Master::validateFramework.
func (c *Cluster) admit(info *mesos.FrameworkInfo, suppressed []string) error {
	if err := checkFramework(info, suppressed); err != nil {
		c.addViolation("SUBSCRIBE: %v", err)
		return err
	}
	for _, role := range rolesOf(info) {
		if len(c.cfg.Roles) > 0 && role != "*" && !slices.Contains(c.cfg.Roles, role) {
			return fmt.Errorf("Roles { %s } are not present in the master's --roles", role)
		}
	}
	switch f := c.frameworks[info.GetID().GetValue()]; {
	case f == nil:
	case f.removed:
		return errors.New("Framework has been removed")
	case f.info.GetPrincipal() != info.GetPrincipal():
		return errors.New("Changing framework's principal is not allowed.")
	}
	return nil
}

func (c *Cluster) disconnect(f *framework) {
	if f.stream != nil {
		f.stream.End()
		f.stream, f.disconnectedAt = nil, time.Now()
		c.dropOffers(f, false)
	}
}

func (c *Cluster) remove(f *framework) {
	c.disconnect(f)
	f.removed = true
	for _, t := range f.tasks {
		if t.container != nil {
			t.container.Teardown()
		}
	}
}

// handleTimers does a framework's periodic work.
func (c *Cluster) handleTimers(f *framework) {
	switch {
	case f.removed:
	case f.stream == nil:
		if c.leader != NoLeader && time.Since(f.disconnectedAt).Seconds() > f.info.GetFailoverTimeout() {
			c.remove(f)
		}
	default:
		if time.Since(f.lastHeartbeat) >= c.cfg.Heartbeat {
			f.lastHeartbeat = time.Now()
			f.send(&scheduler.Event{Type: scheduler.Event_HEARTBEAT})
		}
		for _, t := range f.tasks {
			if time.Since(t.sent) >= c.cfg.Resend {
				t.forward()
			}
		}
	}
}
