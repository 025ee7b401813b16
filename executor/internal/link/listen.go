package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"
)

// A session is what came of one attempt to subscribe.
type session struct {
	subscribed bool
	// shutdown is set if SHUTDOWN came.
	shutdown bool
	// spoiled is set if an event had to be skipped where SUBSCRIBED was due.
	// That one alone would come again with every subscription.
	spoiled error
	// end is why it is over.
	end error
}

// listen holds a subscription for as long as there can be one.
func (l *Link) listen() {
	var (
		everSubscribed bool
		absentSince    time.Time
		reported       string
	)
	pauses := l.newPauses()
	for {
		began := time.Now()
		s := l.subscribe()
		l.enter(connecting, nil)
		if s.subscribed || absentSince.IsZero() {
			absentSince, reported = time.Now(), ""
		}
		// A stream that ends as soon as it starts must not make us spin.
		if s.subscribed && time.Since(began) > time.Second {
			pauses = l.newPauses()
		}
		everSubscribed = everSubscribed || s.subscribed
		if next, cause := l.judge(s, everSubscribed, time.Since(absentSince)); next != connecting {
			l.enter(next, cause)
			// After SHUTDOWN the executor is already on its way out.
			if !s.shutdown || s.subscribed {
				l.lose(cause)
			}
			return
		}
		if text := rootCause(s.end).Error(); text != reported {
			reported = text
			l.log.Warn("no connection to the agent; retrying", zap.Error(s.end))
		}
		select {
		case <-time.After(pauses.next()):
		case <-l.ctx.Done():
			return
		}
	}
}

// judge says what follows a session: connecting again, or an end and why.
func (l *Link) judge(s session, everSubscribed bool, absent time.Duration) (state, error) {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](s.end)
	l.mu.Lock()
	current, cause := l.state, l.cause
	l.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
		return gone, errClosed
	case current == gone:
		return gone, cause
	case s.spoiled != nil || errors.Is(s.end, errFraming):
		return deaf, cmp.Or(s.spoiled, s.end)
	case s.shutdown && !s.subscribed:
		return deaf, errors.New("the agent is shutting the executor down")
	case permanentError(s.end) != nil || untrusted && !everSubscribed:
		return gone, fmt.Errorf("cannot subscribe: %w", s.end)
	case l.cfg.checkpoint && absent >= l.cfg.recoveryTimeout:
		return gone, fmt.Errorf("the agent did not come back within the recovery timeout of %v: %w", l.cfg.recoveryTimeout, s.end)
	case !l.cfg.checkpoint && everSubscribed:
		return deaf, fmt.Errorf("the connection to the agent ended, and the framework does not checkpoint: %w", s.end)
	case !l.cfg.checkpoint && absent >= l.cfg.window:
		return gone, fmt.Errorf("cannot reach the agent at %s: %w", cmp.Or(l.cfg.socket, l.cfg.endpoint), s.end)
	}
	return connecting, nil
}

// rootCause leaves out what differs between attempts, such as the local port.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// subscribe makes one attempt, and reads its stream to the end.
func (l *Link) subscribe() (s session) {
	ctx, hangUp := context.WithCancelCause(l.ctx)
	defer hangUp(nil)
	// The agent answers at once, and may then be silent for any time.
	silence := time.AfterFunc(l.cfg.callTimeout, func() { hangUp(fmt.Errorf("no answer to SUBSCRIBE in %v", l.cfg.callTimeout)) })
	defer silence.Stop()

	l.mu.Lock()
	l.hangUp = hangUp
	call, listed := l.outbox.subscription()
	l.mu.Unlock()
	stream, err := l.caller.subscribe(ctx, call)
	if err != nil {
		return session{end: err}
	}
	for {
		event, err := readEvent(stream)
		silence.Stop()
		if bad, ok := errors.AsType[*badEvent](err); ok {
			if !s.subscribed {
				s.subscribed, s.spoiled = true, err
				l.resume(listed)
			}
			l.skip(bad)
			continue
		} else if err != nil {
			s.end = fmt.Errorf("read the event stream: %w", err)
			return s
		}
		switch event.Type {
		case executor.Event_SUBSCRIBED:
			s.subscribed = true
			l.resume(listed)
			listed = nil
		case executor.Event_SHUTDOWN:
			s.shutdown = true
		}
		l.receive(event)
	}
}

// resume lets calls flow. The updates that SUBSCRIBE listed have been taken.
func (l *Link) resume(listed []*update) {
	l.log.Info("subscribed to the agent", zap.Int("unacknowledged_updates", len(listed)))
	l.mu.Lock()
	for _, u := range listed {
		u.accepted = true
	}
	l.mu.Unlock()
	l.enter(subscribed, nil)
}

// skip gives up on the executor's work, but keeps the stream for the sake of
// its acknowledgements.
func (l *Link) skip(bad *badEvent) {
	l.log.Error("skipped an event", zap.Error(bad))
	if bad.taskID != "" {
		l.Update(mesos.TaskStatus{
			TaskID:  mesos.TaskID{Value: bad.taskID},
			State:   mesos.TASK_FAILED.Enum(),
			Reason:  mesos.REASON_TASK_INVALID.Enum(),
			Message: new("Cannot read the task: " + bad.Error()),
		})
	}
	l.lose(bad)
}

func (l *Link) receive(event *executor.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch event.Type {
	case executor.Event_ACKNOWLEDGED:
		l.outbox.acknowledge(event.Acknowledged.UUID)
		l.changed()
		return
	case executor.Event_LAUNCH:
		l.outbox.tasks = append(l.outbox.tasks, event.Launch.Task)
	case executor.Event_LAUNCH_GROUP:
		l.outbox.tasks = append(l.outbox.tasks, event.LaunchGroup.TaskGroup.Tasks...)
	case executor.Event_MESSAGE:
		if !l.incoming.take(len(event.Message.Data)) {
			return
		}
	case executor.Event_SUBSCRIBED, executor.Event_KILL, executor.Event_SHUTDOWN:
	case executor.Event_ERROR:
		l.log.Warn("the agent reports an error", zap.String("message", event.GetError().GetMessage()))
		return
	default:
		return
	}
	l.inbox.Add(event)
}

// pauses yields the waits between attempts: short at first, and never so long
// that fewer than eight fit in the time for which a restarted agent waits.
type pauses struct{ current, longest time.Duration }

func (l *Link) newPauses() pauses {
	const shortest = 2 * time.Millisecond
	return pauses{shortest, min(max(l.cfg.window/8, shortest), 500*time.Millisecond)}
}

func (p *pauses) next() time.Duration {
	// The jitter spreads out the executors of one agent.
	pause := p.current - rand.N(p.current/4)
	p.current = min(2*p.current, p.longest)
	return pause
}
