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

	"github.com/dewar/dewar/internal/mesos/protocol"
)

// maxAckTimeout is the longest wait before an update is sent again.
const maxAckTimeout = 30 * time.Second

// sendLoop makes every call but SUBSCRIBE: updates first, then messages, but
// a terminal update after the messages that wait.
func (l *Link) sendLoop() {
	heartbeat := time.NewTicker(l.cfg.heartbeat)
	defer heartbeat.Stop()
	var (
		backoff    = l.newBackoff()
		failing    bool
		ackTimeout = l.cfg.ackTimeout
		// ackTimer is set while an update waits for its acknowledgement.
		ackTimer <-chan time.Time
	)
	for l.ctx.Err() == nil {
		l.mu.Lock()
		u, message, waiting := l.nextCall()
		progress, cancelStream := l.progress, l.cancelStream
		l.mu.Unlock()
		if u != nil {
			err := l.sendUpdate(u, cancelStream)
			if err == nil {
				backoff, failing, ackTimer = l.newBackoff(), false, nil
				continue
			}
			if !failing && l.ctx.Err() == nil {
				failing = true
				l.log.Warn("the agent did not take an update; retrying", zap.Stringer("state", u.status.State), zap.Error(err))
			}
			select {
			case <-time.After(backoff.next()):
			case <-l.ctx.Done():
			}
			continue
		}
		if message != nil {
			l.sendMessage(message)
			continue
		}

		if !waiting {
			ackTimeout, ackTimer = l.cfg.ackTimeout, nil
		} else if ackTimer == nil {
			ackTimer = time.After(ackTimeout)
		}
		select {
		case <-progress:
		case <-l.ctx.Done():
		case <-ackTimer:
			ackTimeout, ackTimer = min(2*ackTimeout, maxAckTimeout), nil
			l.mu.Lock()
			l.outbox.markForResend()
			l.mu.Unlock()
		case <-heartbeat.C:
			// This only keeps a firewall from closing an idle connection.
			if err := l.call(calls.Heartbeat()); err != nil {
				l.log.Debug("the agent did not take a heartbeat", zap.Error(err))
			}
		}
	}
}

// nextCall returns an update or a message to send. If there is neither, it
// reports whether an acknowledgement is due. The caller holds l.mu.
func (l *Link) nextCall() (u *update, message []byte, waiting bool) {
	if l.state != subscribed {
		for _, message := range l.messages {
			l.outgoing.release(len(message))
		}
		l.messages = nil
	}
	if l.state == connecting || l.state == closed {
		return nil, nil, false
	}
	if l.state == sendOnly {
		l.outbox.markForResend()
	}
	// The agent may destroy the container as soon as it has a terminal update.
	if u := l.outbox.next(); u != nil && (len(l.messages) == 0 || !protocol.Terminal(u.status.GetState())) {
		return u, nil, false
	}
	if len(l.messages) > 0 {
		message, l.messages[0], l.messages = l.messages[0], nil, l.messages[1:]
	}
	return nil, message, len(l.outbox.updates) > 0
}

// sendUpdate makes one attempt, and returns an error if another should follow.
// cancelStream ends the subscription under which it is sent.
func (l *Link) sendUpdate(u *update, cancelStream context.CancelCauseFunc) error {
	err := l.call(calls.Update(u.status))
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notify()
	refused := permanentError(err)
	switch {
	case l.state == closed:
	case err == nil && l.state == sendOnly:
		l.outbox.acknowledge(u.status.UUID)
	case err == nil:
		u.accepted = true
	case l.state == sendOnly && (refused != nil || !l.cfg.checkpoint):
		l.state, l.cause = closed, fmt.Errorf("%w; then %w", l.cause, err)
	case refused == nil:
		return err
	case refused.Code == http.StatusForbidden && l.cfg.checkpoint:
		// The agent has restarted and wants a SUBSCRIBE. If the cause is
		// another, that is refused too.
		cancelStream(errors.New("the agent no longer counts us as subscribed"))
		return err
	case refused.Code == http.StatusBadRequest && !strings.Contains(refused.Body, "cannot be found"):
		// Only this update is invalid, and it must not block the rest.
		l.outbox.remove(u)
		l.recordDropped(&u.status, err)
	default:
		l.state, l.cause = closed, fmt.Errorf("cannot send %v: %w", u.status.GetState(), err)
		l.reportLost(l.cause)
	}
	return nil
}

// recordDropped records an update that will never arrive. The caller holds l.mu.
func (l *Link) recordDropped(status *mesos.TaskStatus, err error) {
	err = fmt.Errorf("dropped an invalid status update for task %q: %w", status.TaskID.Value, err)
	l.log.Error("a status update is lost", zap.Error(err))
	l.dropped = cmp.Or(l.dropped, err)
}

func (l *Link) sendMessage(data []byte) {
	if err := l.call(calls.Message(data)); err != nil {
		l.log.Debug("the agent did not take a message", zap.Error(err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outgoing.release(len(data))
	l.notify()
}
