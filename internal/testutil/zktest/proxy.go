package zktest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between a client and a Server, as a network that can fail.
type Proxy struct {
	// Addr is the HOST:PORT for the client.
	Addr string

	mu          sync.Mutex
	cut         bool
	conns       []net.Conn
	loseReplyTo []byte
}

// Proxy starts a proxy, and stops it when t ends.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, s.Addr)
		}
	}()
	return p
}

// Cut closes every connection, and each new one until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}

// Restore lets connections through again.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
}

// LoseReply passes on the next request that contains text, but closes the
// connection in place of the answer.
func (p *Proxy) LoseReply(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loseReplyTo = []byte(text)
}

func (p *Proxy) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	cut := p.cut
	p.conns = append(p.conns, client)
	p.mu.Unlock()
	if cut {
		return
	}
	var dropReplies atomic.Bool
	go relay(client, server, func([]byte) bool { return !dropReplies.Load() })
	relay(server, client, func(request []byte) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.loseReplyTo != nil && bytes.Contains(request, p.loseReplyTo) {
			p.loseReplyTo = nil
			dropReplies.Store(true)
		}
		return true
	})
}

func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
