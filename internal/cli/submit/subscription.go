package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/internal/mesos/transport"
)

const (
	schedulerPath = "/api/v1/scheduler"
	operatorPath  = "/api/v1"
	maxRedirects  = 5
	// missedHeartbeats in a row end a subscription, as Mesos advises.
	missedHeartbeats = 5
)

// passing marks a failure that an election explains, and so time may cure.
type passing struct{ error }

// fatal marks a failure that another try would only repeat.
type fatal struct{ error }

// A subscription is a stream of events from the leading master.
type subscription struct {
	address, streamID string
	framework         mesos.FrameworkID
	// region is the master's, or empty.
	region string
	// events is closed when the stream has ended; cause then says why.
	events chan *scheduler.Event
	cause  error
	end    context.CancelCauseFunc
}

// subscribeToLeader follows redirects to the leader. The subscription outlives ctx.
func subscribeToLeader(ctx context.Context, c *transport.Client, address string, call *scheduler.Call) (*subscription, error) {
	for redirects := 0; ; redirects++ {
		s, err := subscribeAt(ctx, c, address, call)
		refused, _ := errors.AsType[*transport.StatusError](err)
		switch code := transport.StatusCode(err); {
		case err == nil || errors.As(err, new(fatal)):
			return s, err
		case code == http.StatusTemporaryRedirect && redirects < maxRedirects:
			// Mesos writes //HOST:PORT/PATH. The scheme stays ours, whatever this says.
			to, err := url.Parse(refused.Location)
			if err != nil || to.Host == "" {
				return nil, fatal{fmt.Errorf("%s redirects to %q, which is no master's address", address, refused.Location)}
			}
			address = to.Host
		case code == http.StatusUnauthorized:
			return nil, fatal{fmt.Errorf("the master at %s %s", address, describeDenial(c))}
		case code == http.StatusNotFound:
			// A master that is starting answers so too.
			return nil, fmt.Errorf("%s has no scheduler API (404); is it a Mesos master?", address)
		case code >= 400 && code < 500 && code != http.StatusTooManyRequests:
			return nil, fatal{fmt.Errorf("the master at %s refuses the framework: %w", address, err)}
		case code != 0 || redirects > 0:
			return nil, passing{fmt.Errorf("the master at %s: %w", address, err)}
		case errors.Is(err, io.EOF) && c.Scheme == "http":
			return nil, fmt.Errorf("the master at %s hung up; if it wants TLS, give --tls", address)
		default:
			return nil, fmt.Errorf("cannot reach the master at %s: %w", address, err)
		}
	}
}

func subscribeAt(ctx context.Context, c *transport.Client, address string, call *scheduler.Call) (s *subscription, err error) {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { end(ctx.Err()) })()
	defer time.AfterFunc(c.Timeout, func() { end(transport.ErrTimeout) }).Stop()
	defer func() {
		if err != nil {
			end(err)
		}
	}()
	records, streamID, err := c.Subscribe(life, transport.Request{Address: address, Path: schedulerPath, Call: call}, transport.MaxResponseBytes)
	if err != nil {
		return nil, err
	}
	s = &subscription{address: address, streamID: streamID, events: make(chan *scheduler.Event), end: end}
	if s.streamID == "" {
		return nil, fatal{fmt.Errorf("%s answers without a %s; is it a Mesos master?", address, transport.StreamHeader)}
	}
	for {
		event, err := readEvent(records)
		switch {
		case err != nil:
			return nil, err
		case event.Error != nil:
			return nil, fatal{fmt.Errorf("the master at %s refuses the framework: %s", address, event.Error.Message)}
		case event.Subscribed.GetFrameworkID() != nil:
			s.framework, s.region = *event.Subscribed.FrameworkID, regionOf(event.Subscribed.MasterInfo.GetDomain())
			interval := cmp.Or(event.Subscribed.GetHeartbeatIntervalSeconds(), 15)
			go s.listen(life, records, time.Duration(missedHeartbeats*interval*float64(time.Second)))
			return s, nil
		}
	}
}

func (s *subscription) listen(life context.Context, records *transport.Reader, patience time.Duration) {
	defer close(s.events)
	for life.Err() == nil {
		silence := time.AfterFunc(patience, func() { s.end(fmt.Errorf("no heartbeat for %v", patience)) })
		event, err := readEvent(records)
		silence.Stop()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("it closed the connection")
		}
		if err != nil {
			s.end(err)
			break
		}
		select {
		case s.events <- event:
		case <-life.Done():
		}
	}
	s.cause = context.Cause(life)
}

func readEvent(records *transport.Reader) (*scheduler.Event, error) {
	record, err := records.Next()
	if bad, ok := errors.AsType[*transport.RecordError](err); ok {
		return nil, fatal{fmt.Errorf("the master's events are not RecordIO records of up to %d MiB: one begins %.24q", transport.MaxResponseBytes/megabyte, bad.Header)}
	} else if err != nil {
		return nil, err
	}
	event := new(scheduler.Event)
	if err := transport.Unmarshal(record, event); err != nil {
		return nil, fatal{fmt.Errorf("the master sent an event that cannot be decoded: %w", err)}
	}
	return event, nil
}
