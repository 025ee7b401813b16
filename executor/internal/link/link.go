// Package link is an executor's connection to its Mesos agent. It subscribes,
// resubscribes after the agent restarts, and keeps status updates until they
// are acknowledged, so that its user sees only events and a final loss.
//
// subscribeLoop holds the subscription, sendLoop makes all other calls one at a
// time, and deliverLoop hands events to the user. An idle link wakes only for a
// heartbeat, every 30 minutes.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/mesos/transport"
)

// Framework messages that wait, in either direction, are dropped beyond these.
// One message alone may be larger.
const (
	maxWaitingMessages     = 64
	maxWaitingMessageBytes = 1 << 20
)

var errClosed = errors.New("the link to the agent is closed")

// Link is a connection to the agent. It is safe for concurrent use.
type Link struct {
	cfg    Config
	log    *zap.Logger
	client transport.Client
	tls    *tls.Config

	// ctx ends with Close.
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	inbox    *async.Queue[*executor.Event]
	events   chan *executor.Event
	lost     chan error
	lostOnce sync.Once

	mu    sync.Mutex
	state state
	// cancelStream ends the current subscription.
	cancelStream context.CancelCauseFunc
	// cause is why the state is sendOnly or closed.
	cause    error
	outbox   outbox
	messages [][]byte
	// heldLaunch is the task that came on registering, until SUBSCRIBED has been passed on.
	heldLaunch *executor.Event
	// network goes into every update, if it is not nil.
	network *mesos.NetworkInfo
	// outgoing and incoming count the messages that wait.
	outgoing, incoming messageBudget
	// dropped is the error of the first update that was dropped.
	dropped error
	// progress is closed and replaced whenever sendLoop and Flush should look again.
	progress chan struct{}
}

type state int

const (
	// Without a subscription, calls wait.
	connecting state = iota
	subscribed
	// There will be no more subscriptions, and so no acknowledgements. An update
	// counts as delivered once the agent has accepted the call.
	sendOnly
	closed
)

// Dial starts to connect, and returns without waiting for the agent. It fails
// only on a bad configuration. The caller must Close the link.
func Dial(cfg Config, log *zap.Logger) (*Link, error) {
	if cfg.endpoint == "" {
		return nil, errors.New("the link's configuration must come from FromEnv")
	}
	if cfg.socketErr != nil {
		log.Info("the agent's domain socket is not available; using TCP", zap.Error(cfg.socketErr))
	}
	l := &Link{
		cfg:      cfg,
		log:      log,
		inbox:    async.NewQueue[*executor.Event](),
		events:   make(chan *executor.Event),
		lost:     make(chan error, 1),
		progress: make(chan struct{}),
	}
	if err := l.initClient(); err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.work.Go(l.subscribeLoop)
	l.work.Go(l.sendLoop)
	l.work.Go(l.deliverLoop)
	return l, nil
}

// Events returns, in order, SUBSCRIBED (on every subscription), LAUNCH,
// LAUNCH_GROUP, KILL, SHUTDOWN and MESSAGE, each with its body. They share
// memory with the link and must not be changed. The link keeps working if they
// are not read. The channel is never closed.
func (l *Link) Events() <-chan *executor.Event { return l.events }

// Lost yields one error, when the executor should stop its task and exit: the
// agent is gone for good or refuses us, or an event was too large or damaged.
// Updates are still sent if the agent can take them, so call Flush as usual.
// If the bad event was a launch, the link has failed that task itself.
func (l *Link) Lost() <-chan error { return l.lost }

// Subscribed reports whether there is a subscription now.
func (l *Link) Subscribed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == subscribed
}

// Update queues a status update, and never blocks. It fills in the uuid, the
// source, the executor's id, a missing timestamp and a Docker container's own
// address. What the status points to must not be changed afterwards.
func (l *Link) Update(status mesos.TaskStatus) {
	id := uuid.New()
	status.UUID, status.Source = id[:], mesos.SOURCE_EXECUTOR.Enum()
	status.ExecutorID = &mesos.ExecutorID{Value: l.cfg.ExecutorID}
	if status.Timestamp == nil {
		status.Timestamp = new(float64(time.Now().UnixMicro()) / 1e6)
	}
	// One update that cannot be encoded would break every later subscription.
	_, err := status.Marshal()

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.recordDropped(&status, err)
		return
	}
	if l.network != nil {
		status.ContainerStatus = &mesos.ContainerStatus{NetworkInfos: []mesos.NetworkInfo{*l.network}}
	}
	l.outbox.updates = append(l.outbox.updates, &update{status: status})
	l.notify()
}

// Message queues a copy of a framework message, and never blocks. It gets one
// try, after any updates; it is dropped if there is no subscription, or if 64
// messages or 1 MiB are waiting.
func (l *Link) Message(data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == subscribed && l.outgoing.acquire(len(data)) {
		l.messages = append(l.messages, append([]byte{}, data...))
		l.notify()
	}
}

// Flush waits until no update is left to deliver and no message to try. It
// fails if the agent is gone first, ctx ends, or an update was ever refused.
// The agent may never acknowledge, so ctx must have a deadline.
func (l *Link) Flush(ctx context.Context) error {
	for {
		l.mu.Lock()
		waiting, messages := len(l.outbox.updates), l.outgoing.count
		state, cause, dropped, progress := l.state, l.cause, l.dropped, l.progress
		l.mu.Unlock()
		switch {
		case waiting == 0 && (messages == 0 || state != subscribed || ctx.Err() != nil):
			return dropped
		case state == closed:
			return fmt.Errorf("%d status updates were not delivered: %w", waiting, cause)
		case ctx.Err() != nil:
			return fmt.Errorf("%d status updates were not acknowledged: %w", waiting, ctx.Err())
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// Close drops the connection, and whatever has not been delivered.
func (l *Link) Close() {
	l.cancel()
	l.setState(closed, errClosed)
	l.work.Wait()
	l.client.Transport.CloseIdleConnections()
}

// notify wakes sendLoop and Flush. The caller holds l.mu.
func (l *Link) notify() {
	close(l.progress)
	l.progress = make(chan struct{})
}

// setState changes the state. There is no way back from sendOnly or closed.
func (l *Link) setState(next state, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state < sendOnly || next > l.state {
		l.state, l.cause = next, cause
		l.notify()
	}
}

// reportLost tells the user, the first time, that the executor cannot go on.
func (l *Link) reportLost(cause error) {
	if l.ctx.Err() == nil {
		l.lostOnce.Do(func() { l.lost <- cause })
	}
}

// deliverLoop passes events on, so that subscribeLoop never waits for their reader.
func (l *Link) deliverLoop() {
	for {
		event, ok := l.inbox.Next(l.ctx.Done())
		if !ok {
			return
		}
		select {
		case l.events <- event:
		case <-l.ctx.Done():
			return
		}
		if event.Type == executor.Event_MESSAGE {
			l.mu.Lock()
			l.incoming.release(len(event.Message.Data))
			l.mu.Unlock()
		}
	}
}

// A messageBudget bounds the framework messages that wait in one direction.
type messageBudget struct{ count, bytes int }

func (a *messageBudget) acquire(size int) bool {
	if a.count >= maxWaitingMessages || a.bytes >= maxWaitingMessageBytes {
		return false
	}
	a.count++
	a.bytes += size
	return true
}

func (a *messageBudget) release(size int) {
	a.count--
	a.bytes -= size
}
