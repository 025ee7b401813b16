package master

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

// A peer is a framework on mesos-go's own client, which was written against Mesos.
type peer struct {
	t      *testing.T
	caller calls.Caller
	events mesos.Response
	id     string
}

func start(t *testing.T, cfg Config) *Cluster {
	cfg.WorkDir = t.TempDir()
	cfg.Agents = append(cfg.Agents, Agent{Resources: []mesos.Resource{Scalar("cpus", 2), Scalar("mem", 512), Scalar("disk", 512), Ports(31000, 31001)}})
	c, err := Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func join(t *testing.T, c *Cluster, info mesos.FrameworkInfo) *peer {
	p := &peer{t: t, caller: httpsched.NewCaller(httpcli.New(httpcli.Endpoint("http://" + c.Address(0) + "/api/v1/scheduler")))}
	var err error
	if p.events, err = p.caller.Call(t.Context(), calls.Subscribe(&info)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.events.Close() })
	return p
}

func (p *peer) await(of scheduler.Event_Type) (event scheduler.Event) {
	p.t.Helper()
	for event.Type != of {
		event = scheduler.Event{}
		if err := p.events.Decode(&event); err != nil {
			p.t.Fatalf("no %v: %v", of, err)
		}
		if event.Subscribed != nil {
			p.id = event.Subscribed.FrameworkID.Value
		}
	}
	return event
}

func (p *peer) call(call *scheduler.Call) error {
	return calls.CallNoData(p.t.Context(), p.caller, call.With(calls.Framework(p.id)))
}

func (p *peer) launch(change func(*mesos.TaskInfo, *mesos.ExecutorInfo)) mesos.TaskStatus {
	offer := p.await(scheduler.Event_OFFERS).Offers.Offers[0]
	task := mesos.TaskInfo{TaskID: mesos.TaskID{Value: "t"}, AgentID: offer.AgentID, Resources: []mesos.Resource{Scalar("cpus", 1), Ports(31000, 31000)}}
	executor := mesos.ExecutorInfo{
		Type: mesos.ExecutorInfo_CUSTOM, ExecutorID: mesos.ExecutorID{Value: "e"}, FrameworkID: &offer.FrameworkID,
		Command:   &mesos.CommandInfo{Value: new("exit 1")},
		Resources: []mesos.Resource{Scalar("cpus", 1), Scalar("mem", 32), Scalar("disk", 1)},
	}
	change(&task, &executor)
	if err := p.call(calls.Accept(calls.OfferOperations{calls.OpLaunchGroup(executor, task)}.WithOffers(offer.ID)).With(calls.RefuseSeconds(0))); err != nil {
		p.t.Fatal(err)
	}
	return p.await(scheduler.Event_UPDATE).Update.Status
}

func TestInvalidLaunchesAreRefused(t *testing.T) {
	type (
		task     = *mesos.TaskInfo
		executor = *mesos.ExecutorInfo
	)
	c := start(t, Config{})
	p := join(t, c, mesos.FrameworkInfo{})
	cases := map[string]func(task, executor){
		"cpus:2.001":                  func(t task, _ executor) { t.Resources[0].Scalar.Value = 1.001 },
		"cpus(reservations":           func(t task, _ executor) { t.Resources[0] = Scalar("cpus", 1, "other") },
		"more than available":         func(_ task, e executor) { e.Resources = append(e.Resources, Ports(31000, 31000)) },
		"allocated to 'other'":        func(t task, _ executor) { t.Resources[0].Allocate("other") },
		"must be an unsigned integer": func(t task, _ executor) { t.Resources[0] = Scalar("gpus", 0.5) },
		"uses no resources":           func(t task, _ executor) { t.Resources = nil },
		"invalid agent":               func(t task, _ executor) { t.AgentID.Value = "other" },
		"ID 'a/b'":                    func(t task, _ executor) { t.TaskID.Value = "a/b" },
		"framework_id' must be set":   func(_ task, e executor) { e.FrameworkID = nil },
		"uses less memory":            func(_ task, e executor) { e.Resources[1].Scalar.Value = 31 },
		"uses no disk":                func(_ task, e executor) { e.Resources = e.Resources[:2] },
	}
	for want, change := range cases {
		if status := p.launch(change); status.GetState() != mesos.TASK_ERROR || !strings.Contains(status.GetMessage(), want) {
			t.Errorf("got %v %q, want %q", status.GetState(), status.GetMessage(), want)
		}
	}
	if got := c.Violations(); len(got) != len(cases) {
		t.Errorf("violations: %q", got)
	}
}

func TestAnUpdateIsResentUntilItIsAcknowledged(t *testing.T) {
	p := join(t, start(t, Config{Resend: tick}), mesos.FrameworkInfo{})
	first := p.launch(func(*mesos.TaskInfo, *mesos.ExecutorInfo) {})
	if again := p.await(scheduler.Event_UPDATE).Update.Status; first.GetState() != mesos.TASK_FAILED || !bytes.Equal(first.UUID, again.UUID) {
		t.Fatalf("got %v, then %v", first, again)
	}
	for _, call := range []*scheduler.Call{
		calls.Acknowledge(first.AgentID.Value, "t", first.UUID),
		calls.Reconcile(calls.ReconcileTasks(map[string]string{"t": first.AgentID.Value})),
	} {
		if err := p.call(call); err != nil {
			t.Fatal(err)
		}
	}
	for status := first; status.GetState() != mesos.TASK_LOST; status = p.await(scheduler.Event_UPDATE).Update.Status {
		if status.UUID == nil {
			t.Fatalf("the task is still known: %v", status)
		}
	}
}

func TestOffersHeedFiltersAndTheGPUCapability(t *testing.T) {
	c := start(t, Config{Heartbeat: 3 * tick, Agents: []Agent{{Resources: []mesos.Resource{Scalar("cpus", 1), Scalar("gpus", 1)}}}})
	p := join(t, c, mesos.FrameworkInfo{})
	offers := p.await(scheduler.Event_OFFERS).Offers.Offers
	if len(offers) != 1 || poolOf(offers[0].Resources).sum("gpus") > 0 {
		t.Fatalf("got %v", offers)
	}
	if err := p.call(calls.Decline(offers[0].ID).With(calls.RefuseSeconds(time.Hour))); err != nil {
		t.Fatal(err)
	}
	c.mu.Lock()
	c.allocate()
	outstanding := len(c.offers)
	c.mu.Unlock()
	if err := p.call(calls.Revive()); outstanding > 0 || err != nil {
		t.Fatalf("%d offers in spite of the filter (%v)", outstanding, err)
	}
	p.await(scheduler.Event_OFFERS)

	multi := []mesos.FrameworkInfo_Capability{{Type: mesos.FrameworkInfo_Capability_MULTI_ROLE}}
	if got := join(t, c, mesos.FrameworkInfo{Role: new("a"), Capabilities: multi}).await(scheduler.Event_ERROR); !strings.Contains(got.Error.Message, "MULTI_ROLE") {
		t.Error(got)
	}
}

func TestInvalidRequestsAreRefused(t *testing.T) {
	c := start(t, Config{Masters: 2, Frameworks: Realm{"alice": "made up"}})
	subscribe := calls.Subscribe(&mesos.FrameworkInfo{})
	post := func(master int, call *scheduler.Call, header, value string) *http.Response {
		body, _ := call.Marshal()
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.Address(master)+"/api/v1/scheduler", bytes.NewReader(body))
		r.SetBasicAuth("alice", "made up")
		r.Header.Set("Content-Type", protobuf)
		r.Header.Set("Accept", protobuf)
		r.Header.Set(header, value)
		response, err := http.DefaultTransport.RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { response.Body.Close() })
		return response
	}
	post(0, calls.Subscribe(&mesos.FrameworkInfo{ID: &mesos.FrameworkID{Value: "f"}}), "X", "")
	suppress := calls.Suppress().With(calls.Framework("f"))
	for want, response := range map[string]*http.Response{
		"307":                       post(1, subscribe, "X", ""),
		"401":                       post(0, subscribe, "Authorization", ""),
		"415":                       post(0, subscribe, "Content-Type", protobuf+"; charset=utf-8"),
		"406":                       post(0, subscribe, "Accept", "*/*"),
		"should not include":        post(0, subscribe, "Mesos-Stream-Id", "x"),
		"does not match principal":  post(0, calls.Subscribe(&mesos.FrameworkInfo{Principal: new("bob")}), "X", ""),
		"should include":            post(0, suppress, "X", ""),
		"didn't match the stream":   post(0, suppress, "Mesos-Stream-Id", "x"),
		"Expecting 'framework_id'":  post(0, calls.Suppress(), "Mesos-Stream-Id", "x"),
		"Framework cannot be found": post(0, calls.Suppress().With(calls.Framework("g")), "Mesos-Stream-Id", "x"),
		"Not a valid UUID":          post(0, calls.Acknowledge("a", "t", []byte{}).With(calls.Framework("f")), "Mesos-Stream-Id", "x"),
	} {
		if response.StatusCode == http.StatusOK {
			t.Errorf("got 200, want %q", want)
		} else if body, _ := io.ReadAll(response.Body); !strings.Contains(response.Status+string(body), want) {
			t.Errorf("got %s %s, want %q", response.Status, body, want)
		}
	}
}

// This is why package submit has a client of its own.
func TestHTTPSchedForgetsARedirect(t *testing.T) {
	c := start(t, Config{Masters: 2})
	c.Elect(1)
	p := join(t, c, mesos.FrameworkInfo{})
	p.await(scheduler.Event_SUBSCRIBED)
	if err := p.call(calls.Suppress()); err == nil || !strings.Contains(err.Error(), "redirect") {
		t.Errorf("a call after a redirected SUBSCRIBE gives %v", err)
	}
}
