package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dewar/dewar/internal/mesos/agent"
)

func TestAuroraWithoutCheck(t *testing.T) {
	t.Parallel()
	p := auroraJob{cmdline: "true"}.place(t, "")
	p.finishes()
	if got := p.Statuses()[1].GetMessage(); got != "No health-check defined, task is assumed healthy." {
		t.Errorf("TASK_RUNNING says %q", got)
	}
}

func TestAuroraHTTPCheck(t *testing.T) {
	t.Parallel()
	// Each check waits for the test to give its answer.
	answers := make(chan string)
	port := taskPort(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ready" {
			http.NotFound(w, r)
			return
		}
		select {
		case answer := <-answers:
			_, _ = io.WriteString(w, answer)
		case <-r.Context().Done():
		}
	})))
	// The proxy is the test's own, and must hear nothing.
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s went to the proxy", r.URL) }))
	defer proxy.Close()
	p := auroraJob{cmdline: untilTerm, ports: map[string]int32{"health": int32(port)}, config: func() jsonObject {
		config := quickCheck(jsonObject{"http": jsonObject{"endpoint": "/ready", "expected_response": "fine"}},
			jsonObject{"initial_interval_secs": 0.05, "min_consecutive_successes": 2, "max_consecutive_failures": 1})
		config["lifecycle"] = jsonObject{"http": jsonObject{"graceful_shutdown_wait_secs": 0, "shutdown_wait_secs": 0}}
		return config
	}()}.placeWith(t, placement{env: []string{"HTTP_PROXY=" + proxy.URL, "http_proxy=" + proxy.URL}})
	answer := func(bodies ...string) {
		for _, body := range bodies {
			select {
			case answers <- body:
			case <-p.Done():
				t.Fatalf("the task ended with %s", p.states())
			}
		}
	}

	// Three attempts are forgiven, and a failure among them resets the passes.
	p.awaitTrace("up")
	answer("no", "fine", "no", "fine")
	p.awaitStates("STARTING")
	if p.states() != "STARTING" {
		t.Errorf("got %s before two passes in a row", p.states())
	}
	answer(" FINE\n")
	p.awaitStates("STARTING RUNNING")
	answer("no", "fine", "no", "sick")
	p.ends("STARTING RUNNING FAILED", `Failed health check! Response differs from expected response (expected "fine", got "sick")`)
	p.wantReason("health")
	p.wantLines("trace", "up", "term")
	if got := p.Statuses()[1].GetMessage(); got != "Task is healthy." {
		t.Errorf("TASK_RUNNING says %q", got)
	}
}

// The server is like `echo ok | nc -l`: it sends no status line, and reads nothing.
func TestAuroraShellStyleServer(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var checks atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "ok\n")
			conn.Close()
			checks.Add(1)
		}
	}()
	config := quickCheck(jsonObject{"http": jsonObject{"endpoint": "/100%"}},
		jsonObject{"initial_interval_secs": 0, "interval_secs": 0.001, "max_consecutive_failures": 0})
	ports := map[string]int32{"health": int32(listener.Addr().(*net.TCPAddr).Port)}
	p := auroraJob{cmdline: untilDone, config: config, ports: ports}.place(t, "")
	p.until("200 checks", func() bool { return checks.Load() >= 200 })
	p.Files.Touch("done")
	p.finishes()
}

func TestAuroraNeverHealthy(t *testing.T) {
	t.Parallel()
	config := quickCheck(shellCheck("echo port {{thermos.ports[probe]}} of {{mesos.instance}}; exit 4"), jsonObject{"initial_interval_secs": 0.1})
	auroraJob{cmdline: untilDone, config: config, ports: map[string]int32{"probe": 31000}}.place(t, "").ends("STARTING FAILED",
		"Failed health check! Command 'echo port 31000 of 3; exit 4' returned non-zero exit status 4 with output 'port 31000 of 3")
}

func TestAuroraSnooze(t *testing.T) {
	t.Parallel()
	// The check would fail once "sick" exists. It runs in the Mesos sandbox.
	config := quickCheck(shellCheck("[ ! -e sandbox/sick ] || [ ! -e sandbox/.healthchecksnooze ] || echo ran >>sandbox/while-snoozed; exit 1"), nil)
	p := auroraJob{cmdline: "echo up >trace; " + untilDone, config: config}.place(t, "")
	p.awaitTrace("up")
	p.Files.Touch(".healthchecksnooze")
	p.awaitStates("STARTING RUNNING") // no check has ever passed
	p.Files.Touch("sick")
	p.Files.Touch("done")
	p.finishes()
	p.wantLines("while-snoozed")
}

func TestAuroraHangingCheck(t *testing.T) {
	t.Parallel()
	config := quickCheck(shellCheck("sleep 1000 & echo $! >>sandbox/children; wait"), jsonObject{"timeout_secs": 0.3})
	p := auroraJob{cmdline: untilDone, config: config}.place(t, "")
	p.until("a third check", func() bool { return len(p.Files.Lines("children")) >= 3 })
	for _, child := range p.Files.Lines("children")[:2] {
		p.until("the child of an earlier check was gone", func() bool {
			return !slices.ContainsFunc(p.Processes(), func(process agent.Process) bool { return strconv.Itoa(process.PID) == child })
		})
	}
	p.Files.Touch("done")
	p.ends("STARTING FINISHED", "Task finished.") // and the last check is no leftover

	config = quickCheck(shellCheck("sleep 1000"), jsonObject{"timeout_secs": 0.1, "initial_interval_secs": 0})
	auroraJob{cmdline: untilDone, config: config}.place(t, "").ends("STARTING FAILED", "Failed health check! Health check timed out.")
}

// lifecyclePort adds each POST to the trace of the task that p will point to.
func lifecyclePort(t *testing.T, p *atomic.Pointer[placed], then func(path string)) map[string]int32 {
	port := taskPort(t, httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		trace, err := os.OpenFile(p.Load().Files.File("trace"), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Error(err)
			return
		}
		fmt.Fprintln(trace, r.Method, r.URL.Path)
		trace.Close()
		then(r.URL.Path)
	})))
	return map[string]int32{"admin": int32(port)}
}

func lifecycleWaits(secs int) jsonObject {
	return jsonObject{"lifecycle": jsonObject{"http": jsonObject{"port": "admin", "graceful_shutdown_wait_secs": secs, "shutdown_wait_secs": secs}}}
}

func TestAuroraLifecycle(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cmdline, flags string
		wait           int
		trace          string
	}{
		"before signals":         {untilTerm, "", 0, "up,POST /quitquitquit,POST /abortabortabort,term"},
		"cut short by the task":  {"echo up >>trace; until grep -q quit trace; do sleep 0.02; done", "", 3600, "up,POST /quitquitquit"},
		"cut short by a timeout": {"echo up >>trace; exec sleep 1000", "--stop_timeout_in_secs 3", 3600, "up,POST /quitquitquit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var task atomic.Pointer[placed]
			job := auroraJob{cmdline: c.cmdline, config: lifecycleWaits(c.wait), ports: lifecyclePort(t, &task, func(string) {})}
			p := job.placeWith(t, placement{flags: c.flags, env: []string{"AURORA_HTTP_SIGNALER_TIMEOUT_SECS=60"}})
			task.Store(p)
			p.awaitTrace("up")
			p.awaitStates("STARTING RUNNING")
			p.kill(nil)
			p.ends("STARTING RUNNING KILLED", "Instructed to kill task.")
			p.wantLines("trace", strings.Split(c.trace, ",")...)
		})
	}
}
