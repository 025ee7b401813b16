package zookeeper

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// accept starts a request to a listener, and returns the server's end of the connection.
func accept(t *testing.T, warn func(string)) (server net.Conn, result <-chan error, disconnect func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	conn, disconnect, err := Connect(t.Context(), Config{Servers: []string{listener.Addr().String()}, SessionTimeout: time.Hour, MaxRequestBytes: 1024, Warn: warn})
	testenv.Must(t, err)
	t.Cleanup(disconnect)
	done := make(chan error, 1)
	go func() {
		_, _, err := conn.Children("/")
		done <- err
	}()
	server, err = listener.Accept()
	testenv.Must(t, err)
	t.Cleanup(func() { server.Close() })
	testenv.Must(t, server.SetDeadline(time.Now().Add(time.Minute)))
	_, err = server.Read(make([]byte, 1))
	testenv.Must(t, err)
	return server, done, disconnect
}

func TestDisconnectFromASilentServer(t *testing.T) {
	server, result, disconnect := accept(t, nil)
	disconnect()
	if err := <-result; !errors.Is(err, zk.ErrConnectionClosed) {
		t.Errorf("the open request gave %v", err)
	}
	if _, err := io.ReadAll(server); err != nil {
		t.Errorf("the connection was not closed: %v", err)
	}
}

func TestAWebServerIsRefused(t *testing.T) {
	warnings := make(chan string, 2)
	server, _, _ := accept(t, func(text string) { warnings <- text })
	_, err := io.WriteString(server, "HTTP/1.1 400 Bad Request\r\n\r\n")
	testenv.Must(t, err)
	if got := <-warnings; !strings.Contains(got, "does not speak ZooKeeper's protocol") {
		t.Errorf("the warning is %q", got)
	}
}
