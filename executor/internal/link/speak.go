package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
	"go.uber.org/zap"
)

// maxAckTimeout is the longest wait before an update is sent again.
const maxAckTimeout = 30 * time.Second

// speak makes every call but SUBSCRIBE: updates first, then messages.
func (l *Link) speak() {
	heartbeat := time.NewTicker(l.cfg.heartbeat)
	defer heartbeat.Stop()
	var (
		pauses     = l.newPauses()
		failing    bool
		ackTimeout = l.cfg.ackTimeout
		// overdue is set while an update waits for its acknowledgement.
		overdue <-chan time.Time
	)
	for l.ctx.Err() == nil {
		u, message, waiting := l.nextCall()
		if u != nil {
			err := l.sendUpdate(u)
			if err == nil {
				pauses, failing, overdue = l.newPauses(), false, nil
				continue
			}
			if !failing && l.ctx.Err() == nil {
				failing = true
				l.log.Warn("the agent did not take an update; retrying", zap.Stringer("state", u.status.State), zap.Error(err))
			}
			select {
			case <-time.After(pauses.next()):
			case <-l.ctx.Done():
			}
			continue
		}
		if message != nil {
			l.sendMessage(message)
			continue
		}

		if !waiting {
			ackTimeout, overdue = l.cfg.ackTimeout, nil
		} else if overdue == nil {
			overdue = time.After(ackTimeout)
		}
		select {
		case <-l.wake:
		case <-l.ctx.Done():
		case <-overdue:
			ackTimeout, overdue = min(2*ackTimeout, maxAckTimeout), nil
			l.mu.Lock()
			l.outbox.repeat()
			l.mu.Unlock()
		case <-heartbeat.C:
			// It only keeps what lies between us from closing the connection.
			if err := l.caller.call(l.ctx, calls.Heartbeat()); err != nil {
				l.log.Debug("the agent did not take a heartbeat", zap.Error(err))
			}
		}
	}
}

// nextCall returns an update or a message to send. If there is neither, it
// reports whether an acknowledgement is due.
func (l *Link) nextCall() (u *update, message []byte, waiting bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != subscribed {
		for _, message := range l.messages {
			l.outgoing.give(len(message))
		}
		l.messages = nil
	}
	if l.state == connecting || l.state == gone {
		return nil, nil, false
	}
	if l.state == deaf {
		l.outbox.repeat()
	}
	if u := l.outbox.next(); u != nil {
		return u, nil, false
	}
	if len(l.messages) > 0 {
		message, l.messages[0], l.messages = l.messages[0], nil, l.messages[1:]
	}
	return nil, message, len(l.outbox.updates) > 0
}

// sendUpdate makes one attempt, and returns an error if another should follow.
func (l *Link) sendUpdate(u *update) error {
	l.mu.Lock()
	hangUp := l.hangUp
	l.mu.Unlock()
	err := l.caller.call(l.ctx, calls.Update(u.status))
	return l.settle(u, err, hangUp)
}

// settle acts on the agent's answer to an update. hangUp ends the subscription
// under which it was sent.
func (l *Link) settle(u *update, err error, hangUp context.CancelCauseFunc) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.changed()
	refused := permanentError(err)
	switch {
	case l.state == gone:
	case err == nil && l.state == deaf:
		l.outbox.acknowledge(u.status.UUID)
	case err == nil:
		u.accepted = true
	case l.state == deaf && (refused != nil || !l.cfg.checkpoint):
		l.state, l.cause = gone, fmt.Errorf("%w; then %w", l.cause, err)
	case refused == nil:
		return err
	case refused.Code == http.StatusForbidden && l.cfg.checkpoint:
		// The agent has restarted and wants a SUBSCRIBE. If the cause is
		// another, that is refused too.
		hangUp(errors.New("the agent no longer counts us as subscribed"))
		return err
	case refused.Code == http.StatusBadRequest && !strings.Contains(refused.Body, "cannot be found"):
		// The fault is this update's alone, and must not hold up the rest.
		l.outbox.remove(u)
		l.noteDropped(&u.status, err)
	default:
		l.state, l.cause = gone, fmt.Errorf("cannot send %v: %w", u.status.GetState(), err)
		l.lose(l.cause)
	}
	return nil
}

// noteDropped records an update that will never arrive. The caller holds l.mu.
func (l *Link) noteDropped(status *mesos.TaskStatus, err error) {
	err = fmt.Errorf("dropped an invalid status update for task %q: %w", status.TaskID.Value, err)
	l.log.Error("a status update is lost", zap.Error(err))
	l.dropped = cmp.Or(l.dropped, err)
}

func (l *Link) sendMessage(data []byte) {
	if err := l.caller.call(l.ctx, calls.Message(data)); err != nil {
		l.log.Debug("the agent did not take a message", zap.Error(err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outgoing.give(len(data))
	l.changed()
}
