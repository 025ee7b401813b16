package announce

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
)

// dialer chooses and dials servers for the library, whose own way resolves
// every name once, at the start, and gives up if a single one fails.
type dialer struct {
	ctx     context.Context
	resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// patience is one server's share of the time before the session expires.
	patience time.Duration
	log      *zap.Logger

	mu       sync.Mutex
	servers  []string
	attempts int // in all
	failures int // since the last session
	logged   int // lines since the last session
	conn     net.Conn
	greeting *time.Timer // closes conn unless the server grants a session
}

func newDialer(ctx context.Context, cfg Config) *dialer {
	share := cfg.sessionTimeout / time.Duration(max(len(cfg.Ensemble.servers), 1))
	return &dialer{ctx: ctx, resolve: cfg.resolve, patience: max(share, 2*time.Second), log: cfg.Log}
}

// Init, Len, Next and Connected make a zk.HostProvider.
func (d *dialer) Init(servers []string) error {
	d.servers = servers // already shuffled
	return nil
}

func (d *dialer) Len() int { return len(d.servers) }

// Next also reports whether all have been tried, which makes the library pause.
func (d *dialer) Next() (server string, pause bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	server, pause = d.servers[d.attempts%len(d.servers)], d.failures > 0 && d.failures%len(d.servers) == 0
	d.attempts++
	d.failures++
	return server, pause
}

func (d *dialer) Connected() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.greeting.Stop()
	d.failures, d.logged = 0, 0
}

// Printf logs the library's complaints, but only the first few of an outage.
func (d *dialer) Printf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logged++; d.logged <= len(d.servers)+1 && d.ctx.Err() == nil {
		d.log.Warn("ZooKeeper: " + fmt.Sprintf(format, args...))
	}
}

func (d *dialer) dial(network, server string, _ time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(d.ctx, d.patience)
	defer cancel()
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	addresses, err := d.resolve(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	// One name may stand for the whole ensemble.
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	err = errors.New("the name has no address")
	for _, address := range addresses {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address.Unmap().String(), port)); err == nil {
			d.hangUp()
			d.mu.Lock()
			defer d.mu.Unlock()
			// The library would wait a minute for a server that accepts and hangs.
			d.conn, d.greeting = conn, time.AfterFunc(d.patience, func() { conn.Close() })
			return &vettedConn{Conn: conn}, nil
		}
	}
	return nil, err
}

// hangUp closes the last connection, which the library does not always do.
func (d *dialer) hangUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn != nil {
		d.greeting.Stop()
		d.conn.Close()
	}
}

// vettedConn checks the length that the first reply claims. The library would
// allocate it unseen, and a web server's "HTTP" reads as over a gigabyte.
type vettedConn struct {
	net.Conn
	vetted bool
}

func (c *vettedConn) Read(p []byte) (int, error) {
	if c.vetted || len(p) < 4 {
		return c.Conn.Read(p)
	}
	c.vetted = true
	n, err := io.ReadFull(c.Conn, p[:4])
	if err == nil && binary.BigEndian.Uint32(p) > 1<<10 {
		return 0, errors.New("the server does not speak ZooKeeper's protocol")
	}
	return n, err
}
