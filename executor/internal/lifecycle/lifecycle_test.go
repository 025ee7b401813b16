package lifecycle

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// run returns the requests that a task saw, and how long Run took. The handler
// ends the task by calling end.
func run(t *testing.T, cfg Config, handle func(w http.ResponseWriter, r *http.Request, end func())) ([]string, time.Duration) {
	t.Helper()
	ctx, end := context.WithCancel(t.Context())
	defer end()
	defer time.AfterFunc(testenv.Timeout, func() { t.Error("Run is still waiting"); end() }).Stop()
	var mu sync.Mutex
	var requests []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		requests = append(requests, r.Method+" "+r.URL.Path)
		mu.Unlock()
		handle(w, r, end)
	}))
	cfg.Port, cfg.GracefulEndpoint, cfg.ShutdownEndpoint = server.Listener.Addr().(*net.TCPAddr).Port, "/quit", "/abort"
	start := time.Now()
	Run(ctx, cfg)
	took := time.Since(start)
	server.Close()
	return requests, took
}

func TestWaitsAfterAnyResponse(t *testing.T) {
	cfg := Config{GracefulWait: 50 * time.Millisecond, ShutdownWait: 100 * time.Millisecond, Timeout: time.Hour}
	requests, took := run(t, cfg, func(w http.ResponseWriter, r *http.Request, _ func()) { http.NotFound(w, r) })
	if !slices.Equal(requests, []string{"POST /quit", "POST /abort"}) || took < cfg.GracefulWait+cfg.ShutdownWait {
		t.Errorf("got %v in %v", requests, took)
	}
}

func TestWaitsAfterBareReply(t *testing.T) {
	cfg := Config{GracefulWait: 50 * time.Millisecond, ShutdownWait: 100 * time.Millisecond, Timeout: time.Hour}
	requests, took := run(t, cfg, func(w http.ResponseWriter, _ *http.Request, _ func()) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "bye\n")
	})
	if len(requests) != 2 || took < cfg.GracefulWait+cfg.ShutdownWait {
		t.Errorf("got %v in %v", requests, took)
	}
}

func TestNoWaitWithoutResponse(t *testing.T) {
	cfg := Config{GracefulWait: time.Hour, ShutdownWait: time.Hour, Timeout: time.Hour}
	requests, _ := run(t, cfg, func(http.ResponseWriter, *http.Request, func()) { panic(http.ErrAbortHandler) })
	if len(requests) != 2 {
		t.Errorf("got %v", requests)
	}
	cfg.Timeout = 20 * time.Millisecond
	run(t, cfg, func(_ http.ResponseWriter, r *http.Request, _ func()) { <-r.Context().Done() })
}

func TestReturnsWhenTaskEnds(t *testing.T) {
	cfg := Config{GracefulWait: time.Hour, ShutdownWait: time.Hour, Timeout: time.Hour}
	requests, _ := run(t, cfg, func(_ http.ResponseWriter, _ *http.Request, end func()) { time.AfterFunc(20*time.Millisecond, end) })
	if !slices.Equal(requests, []string{"POST /quit"}) {
		t.Errorf("got %v", requests)
	}
}
