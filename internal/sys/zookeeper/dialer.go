// Package zookeeper connects to ZooKeeper. It replaces the library's dialer,
// which resolves every name once, at the start, and gives up if any one fails.
package zookeeper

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

	"github.com/go-zookeeper/zk"
)

// maxReplyBytes is enough to list 20,000 sequential nodes.
const maxReplyBytes = 512 << 10

// Config describes a connection.
type Config struct {
	// Servers are each HOST:PORT.
	Servers        []string
	SessionTimeout time.Duration
	// MaxRequestBytes is the size of the buffer for requests.
	MaxRequestBytes int

	// The rest is optional. OnEvent must not block, and Warn gets only the first
	// few errors of each outage. Resolve replaces DNS.
	OnEvent func(zk.Event)
	Warn    func(string)
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Connect starts to connect, and reconnects as needed until ctx ends. The caller
// must call disconnect, which ends the session and fails any open requests.
func Connect(ctx context.Context, cfg Config) (conn *zk.Conn, disconnect func(), err error) {
	if cfg.Resolve == nil {
		cfg.Resolve = net.DefaultResolver.LookupNetIP
	}
	d := &dialer{Config: cfg, ctx: ctx}
	conn, _, err = zk.Connect(cfg.Servers, cfg.SessionTimeout, zk.WithHostProvider(d), zk.WithDialer(d.dial),
		zk.WithEventCallback(cfg.OnEvent), zk.WithLogger(d), zk.WithLogInfo(false),
		zk.WithMaxBufferSize(maxReplyBytes), zk.WithMaxConnBufferSize(cfg.MaxRequestBytes))
	return conn, func() { conn.Close(); d.closeConn() }, err
}

// A dialer is the library's HostProvider, Dialer and Logger.
type dialer struct {
	Config
	ctx context.Context

	mu        sync.Mutex
	attempts  int // in all
	failures  int // since the last session
	warnings  int // since the last session
	conn      net.Conn
	handshake *time.Timer // closes conn unless the server grants a session
}

func (d *dialer) Init(shuffled []string) error {
	d.Servers = shuffled
	return nil
}

func (d *dialer) Len() int { return len(d.Servers) }

// Next also reports whether all have been tried, which makes the library pause.
func (d *dialer) Next() (server string, pause bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	server, pause = d.Servers[d.attempts%d.Len()], d.failures > 0 && d.failures%d.Len() == 0
	d.attempts++
	d.failures++
	return server, pause
}

func (d *dialer) Connected() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handshake.Stop()
	d.failures, d.warnings = 0, 0
}

func (d *dialer) Printf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.warnings++; d.Warn != nil && d.warnings <= d.Len()+1 && d.ctx.Err() == nil {
		d.Warn(fmt.Sprintf(format, args...))
	}
}

func (d *dialer) dial(network, server string, _ time.Duration) (net.Conn, error) {
	// Each server gets its share of the time before the session expires.
	timeout := max(d.SessionTimeout/time.Duration(d.Len()), 2*time.Second)
	ctx, cancel := context.WithTimeout(d.ctx, timeout)
	defer cancel()
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	addresses, err := d.Resolve(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	// One name may stand for the whole ensemble.
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	err = errors.New("the name has no address")
	for _, address := range addresses {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address.Unmap().String(), port)); err == nil {
			d.closeConn()
			d.mu.Lock()
			defer d.mu.Unlock()
			// The library would wait a minute for a server that accepts and hangs.
			d.conn, d.handshake = conn, time.AfterFunc(timeout, func() { conn.Close() })
			return &checkedConn{Conn: conn}, nil
		}
	}
	return nil, err
}

// closeConn closes the last connection, which the library does not always do.
func (d *dialer) closeConn() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn != nil {
		d.handshake.Stop()
		d.conn.Close()
	}
}

// checkedConn checks the length that the first reply claims. The library would
// allocate that much, and a web server's "HTTP" reads as over a gigabyte.
type checkedConn struct {
	net.Conn
	checked bool
}

func (c *checkedConn) Read(p []byte) (int, error) {
	if c.checked || len(p) < 4 {
		return c.Conn.Read(p)
	}
	c.checked = true
	n, err := io.ReadFull(c.Conn, p[:4])
	if err == nil && binary.BigEndian.Uint32(p) > 1<<10 {
		return 0, errors.New("the server does not speak ZooKeeper's protocol")
	}
	return n, err
}
