package submit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/dewar/dewar/internal/text/units"
)

const (
	// refuseFor keeps a declined offer away, unless the agent comes to have more.
	refuseFor = 5 * time.Second
	// A wait is explained after firstExplanation. The cluster is then looked at
	// again at intervals that double up to the last, and a change is told.
	firstExplanation, lastExplanation = 3 * time.Second, time.Minute
)

// A search is the wait for an offer that fits.
type search struct {
	began, due time.Time
	interval   time.Duration
	// declined holds each agent's newest offer.
	declined map[string]mesos.Offer
	said     string
}

func (s *search) resume() {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	s.declined, s.interval, s.due = map[string]mesos.Offer{}, firstExplanation, time.Now().Add(firstExplanation)
}

// consider answers every offer at once: one that we held would be kept from others.
func (f *framework) consider(ctx context.Context, offers []mesos.Offer) error {
	// Of those that fit, take an agent that is not due for maintenance.
	for _, inMaintenance := range []bool{false, true} {
		for i := 0; i < len(offers) && f.placed == nil && !f.unwanted(); i++ {
			if (offers[i].Unavailability != nil) != inMaintenance {
				continue
			}
			if info, fits := f.plan.match(offers[i]); fits {
				if err := f.launch(ctx, offers[i], info); err != nil {
					return err
				}
				offers = slices.Delete(offers, i, i+1)
			}
		}
	}
	var ids []mesos.OfferID
	for _, offer := range offers {
		ids, f.search.declined[offer.AgentID.Value] = append(ids, offer.ID), offer
	}
	if len(ids) == 0 {
		return nil
	}
	return f.call(ctx, calls.Decline(ids...).With(calls.RefuseSeconds(refuseFor)))
}

func (f *framework) launch(ctx context.Context, offer mesos.Offer, info mesos.TaskInfo) error {
	if err := f.call(ctx, calls.Suppress()); err != nil {
		return err
	}
	operation := calls.OpLaunch(info)
	if f.plan.cfg.Task.Group() {
		executor := *info.Executor
		info.Executor = nil
		operation = calls.OpLaunchGroup(executor, info)
	}
	// From here on the task may be running, even if the call fails.
	f.placed = newPlacement(offer, f.plan.executor.ExecutorID)
	f.view.launched(*f.placed, info)
	return f.call(ctx, calls.Accept(calls.OfferOperations{operation}.WithOffers(offer.ID)))
}

// explainWait says why there is no task yet, and fails once that has taken too long.
func (f *framework) explainWait() error {
	s, timeout := &f.search, f.plan.cfg.OfferTimeout
	expired := timeout > 0 && time.Since(s.began) >= timeout
	if !expired && time.Now().Before(s.due) {
		return nil
	}
	d := f.plan.demand()
	offers := slices.Collect(maps.Values(s.declined))
	reasons := diagnose(d, f.survey(f.stopping), offers)
	text := fmt.Sprintf("no offer fits: the task and its executor need %v\n- %s", d, strings.Join(reasons, "\n- "))
	switch {
	case f.unwanted():
		return nil
	case text != s.said:
		f.view.note("%s", text)
		if s.said == "" && !expired {
			f.view.note("still waiting; interrupt to give up")
		}
	case s.interval == lastExplanation:
		f.view.note("still waiting for an offer, for the same reasons")
	}
	if expired {
		return fatal{errors.New("no offer fitted within " + units.Duration(timeout))}
	}
	s.said, s.interval = text, min(2*s.interval, lastExplanation)
	s.due = time.Now().Add(s.interval)
	return nil
}
