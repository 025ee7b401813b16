package submit

import (
	"context"
	"errors"
	"fmt"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/dewar/dewar/internal/mesos/transport"
)

const (
	tickInterval = 200 * time.Millisecond
	// repeatInterval is the time between repeats of KILL and of RECONCILE, either
	// of which Mesos may leave unanswered.
	repeatInterval = 3 * time.Second
)

// A framework is the scheduler's state. One goroutine uses it.
type framework struct {
	plan   *Plan
	client *transport.Client
	view   *viewer
	// stopping is done once the task should be killed.
	stopping context.Context

	info   mesos.FrameworkInfo
	leader string
	// sub is nil while we are disconnected.
	sub     *subscription
	leaving bool

	search search
	// placed is nil until an offer has been accepted, and final until the task has ended.
	placed     *placement
	final      *mesos.TaskStatus
	relaunches int
}

// run returns nil once the task has ended.
func (f *framework) run(ctx context.Context) error {
	f.view.note("connecting to %v", f.plan.masters)
	for {
		err := f.connect(f.whileNeeded(ctx))
		if err != nil {
			return f.unlessStopped(err)
		}
		began := time.Now()
		err = f.serve(ctx)
		if err == nil || ctx.Err() != nil || errors.As(err, new(fatal)) || f.unwanted() {
			return f.unlessStopped(err)
		}
		f.disconnect()
		f.view.warn("lost the master at %s (%v); reconnecting", f.leader, err)
		// A master that takes us and then fails every call must not be flooded.
		pause(f.whileNeeded(ctx), time.Second-time.Since(began))
	}
}

// whileNeeded returns the context for work that is moot once the user wants to
// stop, unless there is a task to kill.
func (f *framework) whileNeeded(ctx context.Context) context.Context {
	if f.placed == nil {
		return f.stopping
	}
	return ctx
}

func (f *framework) unwanted() bool { return f.placed == nil && f.stopping.Err() != nil }

func (f *framework) unlessStopped(err error) error {
	if f.unwanted() {
		f.view.note("stopped before the task was launched")
		return nil
	}
	return err
}

// serve uses one subscription until the task has ended, or something fails.
func (f *framework) serve(ctx context.Context) error {
	if f.placed == nil {
		f.view.note("framework %s, in the role %s at %s, is waiting for an offer", f.info.ID.Value, f.plan.cfg.Role, f.leader)
		f.search.resume()
	} else {
		f.view.note("connected to %s; asking it about the task", f.leader)
		f.placed.unsure, f.placed.asked, f.placed.killed = true, time.Time{}, time.Time{}
	}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for stop := f.stopping.Done(); ; {
		if err := f.tend(ctx); err != nil || f.final != nil || f.unwanted() {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-stop:
			stop = nil
		case <-ticker.C:
		case event, open := <-f.sub.events:
			if !open {
				return f.sub.cause
			}
			if err := f.handle(ctx, event); err != nil || f.final != nil {
				return err
			}
		}
	}
}

// handle ignores the events that it does not know.
func (f *framework) handle(ctx context.Context, event *scheduler.Event) error {
	switch {
	case event.Error != nil:
		return fatal{fmt.Errorf("the master has ended the framework: %s", event.Error.Message)}
	case event.Offers != nil:
		return f.consider(ctx, event.Offers.Offers)
	case event.Update != nil:
		return f.update(ctx, event.Update.Status)
	case event.Message != nil:
		f.view.report(event.Message.Data)
	}
	return nil
}

// tend does what has fallen due.
func (f *framework) tend(ctx context.Context) error {
	t, id := f.placed, f.plan.cfg.Task.ID
	switch {
	case f.unwanted():
	case t == nil:
		return f.explainWait()
	case t.ended != nil:
		if time.Since(t.heardOfEnd) > lastUpdatePatience {
			f.final = t.ended
		}
	case t.unsure && time.Since(t.asked) > repeatInterval:
		t.asked = time.Now()
		return f.call(ctx, calls.Reconcile(calls.ReconcileTasks(map[string]string{id: t.agent.Value})))
	case f.stopping.Err() != nil && !t.killing && time.Since(t.killed) > repeatInterval:
		t.killed = time.Now()
		return f.call(ctx, calls.Kill(id, t.agent.Value))
	case !t.began && time.Since(t.launched) > t.patience:
		t.patience *= 2
		f.view.note("still waiting for the executor to start on %s", t.host)
	}
	return nil
}
