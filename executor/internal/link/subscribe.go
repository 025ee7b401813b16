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

// An attempt is the result of one SUBSCRIBE.
type attempt struct {
	subscribed bool
	// shutdown is set if SHUTDOWN came.
	shutdown bool
	// skipErr is set if the first event, SUBSCRIBED, had to be skipped. Every
	// later subscription would fail in the same way.
	skipErr error
	// err is why the stream ended.
	err error
}

// subscribeLoop subscribes, and resubscribes until that cannot succeed.
func (l *Link) subscribeLoop() {
	var (
		everSubscribed bool
		disconnectedAt time.Time
		reported       string
	)
	if l.cfg.Docker && l.cfg.checkpoint {
		if err := l.register(); err != nil && l.ctx.Err() == nil {
			l.log.Warn("this Docker container will not survive a restart of the agent", zap.Error(err))
		}
	}
	backoff := l.newBackoff()
	for {
		began := time.Now()
		s := l.subscribe()
		l.setState(connecting, nil)
		if s.subscribed || disconnectedAt.IsZero() {
			disconnectedAt, reported = time.Now(), ""
		}
		// A stream that ends as soon as it starts must not make us spin.
		if s.subscribed && time.Since(began) > time.Second {
			backoff = l.newBackoff()
		}
		everSubscribed = everSubscribed || s.subscribed
		if next, cause := l.nextState(s, everSubscribed, time.Since(disconnectedAt)); next != connecting {
			l.setState(next, cause)
			// After SHUTDOWN the executor is already stopping.
			if !s.shutdown || s.subscribed {
				l.reportLost(cause)
			}
			return
		}
		if text := rootCause(s.err).Error(); text != reported {
			reported = text
			l.log.Warn("no connection to the agent; retrying", zap.Error(s.err))
		}
		select {
		case <-time.After(backoff.next()):
		case <-l.ctx.Done():
			return
		}
	}
}

// nextState returns connecting to try again, or else a final state and its cause.
func (l *Link) nextState(s attempt, everSubscribed bool, disconnectedFor time.Duration) (state, error) {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](s.err)
	l.mu.Lock()
	current, cause := l.state, l.cause
	l.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
		return closed, errClosed
	case current == closed:
		return closed, cause
	case s.skipErr != nil || errors.Is(s.err, errFraming):
		return sendOnly, cmp.Or(s.skipErr, s.err)
	case s.shutdown && !s.subscribed:
		return sendOnly, errors.New("the agent is shutting the executor down")
	case permanentError(s.err) != nil || untrusted && !everSubscribed:
		return closed, fmt.Errorf("cannot subscribe: %w", s.err)
	case l.cfg.checkpoint && disconnectedFor >= l.cfg.recoveryTimeout:
		return closed, fmt.Errorf("the agent did not come back within the recovery timeout of %v: %w", l.cfg.recoveryTimeout, s.err)
	case !l.cfg.checkpoint && everSubscribed:
		return sendOnly, fmt.Errorf("the connection to the agent ended, and the framework does not checkpoint: %w", s.err)
	case !l.cfg.checkpoint && disconnectedFor >= l.cfg.reregisterTimeout:
		return closed, fmt.Errorf("cannot reach the agent at %s: %w", cmp.Or(l.cfg.socket, l.cfg.endpoint), s.err)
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
func (l *Link) subscribe() (s attempt) {
	ctx, cancelStream := context.WithCancelCause(l.ctx)
	defer cancelStream(nil)
	// The agent answers at once, and may then be silent for any time.
	timeout := time.AfterFunc(l.cfg.callTimeout, func() { cancelStream(fmt.Errorf("no answer to SUBSCRIBE in %v", l.cfg.callTimeout)) })
	defer timeout.Stop()

	l.mu.Lock()
	l.cancelStream = cancelStream
	call, listed := l.outbox.subscription()
	l.mu.Unlock()
	stream, _, err := l.client.Subscribe(ctx, l.request(call), maxEventBytes)
	if err != nil {
		return attempt{err: wrapStatus(err)}
	}
	for {
		event, err := readEvent(stream)
		timeout.Stop()
		if bad, ok := errors.AsType[*badEvent](err); ok {
			if !s.subscribed {
				s.subscribed, s.skipErr = true, err
				l.onSubscribed(listed)
			}
			l.handleBadEvent(bad)
			continue
		} else if err != nil {
			s.err = fmt.Errorf("read the event stream: %w", err)
			return s
		}
		switch event.Type {
		case executor.Event_SUBSCRIBED:
			s.subscribed = true
			l.onSubscribed(listed)
			listed = nil
		case executor.Event_SHUTDOWN:
			s.shutdown = true
		}
		l.handleEvent(event)
	}
}

// onSubscribed lets calls be sent. The agent has accepted the listed updates.
func (l *Link) onSubscribed(listed []*update) {
	l.log.Info("subscribed to the agent", zap.Int("unacknowledged_updates", len(listed)))
	l.mu.Lock()
	for _, u := range listed {
		u.accepted = true
	}
	l.mu.Unlock()
	l.setState(subscribed, nil)
}

// handleBadEvent tells the executor to stop, but keeps the stream open for
// acknowledgements.
func (l *Link) handleBadEvent(bad *badEvent) {
	l.log.Error("skipped an event", zap.Error(bad))
	if bad.taskID != "" {
		l.Update(mesos.TaskStatus{
			TaskID:  mesos.TaskID{Value: bad.taskID},
			State:   mesos.TASK_FAILED.Enum(),
			Reason:  mesos.REASON_TASK_INVALID.Enum(),
			Message: new("Cannot read the task: " + bad.Error()),
		})
	}
	l.reportLost(bad)
}

func (l *Link) handleEvent(event *executor.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch event.Type {
	case executor.Event_ACKNOWLEDGED:
		l.outbox.acknowledge(event.Acknowledged.UUID)
		l.notify()
		return
	case executor.Event_LAUNCH:
		l.outbox.tasks = append(l.outbox.tasks, event.Launch.Task)
	case executor.Event_LAUNCH_GROUP:
		l.outbox.tasks = append(l.outbox.tasks, event.LaunchGroup.TaskGroup.Tasks...)
	case executor.Event_MESSAGE:
		if !l.incoming.acquire(len(event.Message.Data)) {
			return
		}
	case executor.Event_SUBSCRIBED:
		l.network = l.cfg.ownNetwork(event.Subscribed.ExecutorInfo.Container)
		if l.heldLaunch != nil {
			l.inbox.Add(event)
			event, l.heldLaunch = l.heldLaunch, nil
		}
	case executor.Event_KILL, executor.Event_SHUTDOWN:
	case executor.Event_ERROR:
		l.log.Warn("the agent reports an error", zap.String("message", event.GetError().GetMessage()))
		return
	default:
		return
	}
	l.inbox.Add(event)
}

// backoff yields the waits between attempts. They double, but at least eight
// always fit in the time for which a restarted agent waits for us.
type backoff struct{ current, longest time.Duration }

func (l *Link) newBackoff() backoff {
	const shortest = 2 * time.Millisecond
	return backoff{shortest, min(max(l.cfg.reregisterTimeout/8, shortest), 500*time.Millisecond)}
}

func (p *backoff) next() time.Duration {
	// The jitter spreads out the executors of one agent.
	pause := p.current - rand.N(p.current/4)
	p.current = min(2*p.current, p.longest)
	return pause
}
