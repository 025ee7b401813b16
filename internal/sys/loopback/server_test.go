package loopback

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// script is what a test server does. testdata/README.md describes the fields.
type script struct {
	Name     string   `json:"name"`
	Endpoint string   `json:"endpoint,omitempty"`
	Replies  []string `json:"replies"`
	Repeat   int      `json:"repeat,omitempty"`
	End      string   `json:"end,omitempty"`
}

var repetition = regexp.MustCompile(`\{(\d+)\*([^}]*)\}`)

// reply returns the bytes for connection n, counted from 0.
func (s script) reply(n, port int) string {
	text := s.Replies[min(max(n-max(s.Repeat-1, 0), 0), len(s.Replies)-1)]
	text = strings.NewReplacer("{port}", strconv.Itoa(port), "{n}", strconv.Itoa(n)).Replace(text)
	return repetition.ReplaceAllStringFunc(text, func(match string) string {
		parts := repetition.FindStringSubmatch(match)
		count, _ := strconv.Atoi(parts[1])
		return strings.Repeat(parts[2], count)
	})
}

// play serves the script while client runs, and returns the requests it got.
func (s script) play(t *testing.T, client func(port int)) (requests []string) {
	var mu sync.Mutex
	port, stop := serve(t, func(conn *net.TCPConn) {
		request := textproto.NewReader(bufio.NewReader(conn))
		line, err := request.ReadLine()
		if err != nil {
			return
		}
		_, _ = request.ReadMIMEHeader()
		mu.Lock()
		reply := s.reply(len(requests), conn.LocalAddr().(*net.TCPAddr).Port)
		requests = append(requests, strings.TrimPrefix(strings.TrimSuffix(line, " HTTP/1.1"), http.MethodGet+" "))
		mu.Unlock()
		_, _ = io.WriteString(conn, reply)
		switch s.End {
		case "reset":
			_ = conn.SetLinger(0)
			return
		case "":
			_ = conn.CloseWrite()
		}
		_, _ = io.Copy(io.Discard, conn)
	})
	client(port)
	stop()
	return requests
}

// serve closes each connection once it is handled. stop waits for the handlers.
func serve(t *testing.T, handle func(*net.TCPConn)) (port int, stop func()) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() { handle(conn); conn.Close() })
		}
	})
	stop = func() { listener.Close(); running.Wait() }
	t.Cleanup(stop)
	return listener.Addr().(*net.TCPAddr).Port, stop
}
