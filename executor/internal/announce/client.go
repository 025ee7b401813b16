package announce

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dewar/dewar/internal/sys/zookeeper"
)

// leaveTimeout bounds the requests that are made, or still open, at the end.
const leaveTimeout = 2 * time.Second

// client is a ZooKeeper connection that the library re-establishes as needed.
//
// It is replaced after a long outage, because the library alone would never
// recover from servers that lost their data: they refuse a client which has
// seen newer transactions than they have.
type client struct {
	*zk.Conn
	// ctx ends when the announcer stops or the client is cancelled.
	ctx    context.Context
	cancel context.CancelFunc
	// sessions has a value after each new connection.
	sessions chan struct{}
	// close ends the session, and fails every request that is still open.
	close func()

	authenticated int // identities sent; the library repeats them on reconnecting
}

// connect starts connecting, and calls connected each time that a server
// answers. size is that of the largest request, apart from the auth file.
func connect(ctx context.Context, cfg Config, size int, connected func()) (*client, error) {
	c := &client{sessions: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(ctx)

	maxOutage := 3 * cfg.sessionTimeout
	outage := time.AfterFunc(maxOutage, c.cancel)
	up := false // session events all come from one goroutine
	onEvent := func(event zk.Event) {
		switch {
		case event.Type != zk.EventSession:
		case event.State == zk.StateHasSession:
			up = true
			outage.Stop()
			connected()
			select {
			case c.sessions <- struct{}{}:
			default:
			}
		case event.State == zk.StateDisconnected && up:
			up = false
			outage.Reset(maxOutage)
		}
	}

	conn, disconnect, err := zookeeper.Connect(c.ctx, zookeeper.Config{
		Servers: cfg.Ensemble.servers, SessionTimeout: cfg.sessionTimeout, MaxRequestBytes: size + 2*maxAuthFile,
		OnEvent: onEvent, Warn: func(text string) { cfg.Log.Warn("ZooKeeper: " + text) }, Resolve: cfg.resolve,
	})
	if err != nil {
		outage.Stop()
		c.cancel()
		return nil, err
	}
	c.Conn, c.close = conn, sync.OnceFunc(func() {
		c.cancel()
		disconnect()
		outage.Stop()
	})
	// Requests take no context, and only closing interrupts them.
	context.AfterFunc(c.ctx, func() { time.AfterFunc(leaveTimeout, c.close) })
	return c, nil
}

// awaitSession waits for a session, and reports false once c.ctx has ended.
func (c *client) awaitSession() bool {
	for c.ctx.Err() == nil && c.State() != zk.StateHasSession {
		select {
		case <-c.sessions:
		case <-c.ctx.Done():
		}
	}
	return c.ctx.Err() == nil
}

func (c *client) authenticate(identities []identity) error {
	for _, id := range identities[c.authenticated:] {
		if err := c.AddAuth(id.Scheme, []byte(*id.Credential)); err != nil {
			return fmt.Errorf("authenticate by scheme %q: %w", id.Scheme, err)
		}
		c.authenticated++
	}
	return nil
}
