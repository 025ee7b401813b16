package link

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestTokenSocketAndTLS(t *testing.T) {
	for name, cfg := range map[string]agent.Config{
		"token":  {Authenticate: true},
		"socket": {DomainSocket: true},
		"TLS":    {TLS: true},
		"all":    {Authenticate: true, DomainSocket: true, TLS: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, setup{agent: cfg})
			if cfg.DomainSocket {
				// Only the socket can work now.
				r.env["MESOS_AGENT_ENDPOINT"] = stoppedAgent(t)
			}
			r.launched()
			r.update(running)
			r.delivered(running)
			r.agent.Stop()
			r.update(finished)
			testenv.Must(t, r.agent.Resume(0))
			r.delivered(running, finished)
		})
	}
}

// Inside an image the variable holds the host's path, which nothing mounts.
func TestAbsentSocketFallsBackToTCP(t *testing.T) {
	for name, cfg := range map[string]agent.Config{"plain": {}, "TLS": {TLS: true, Authenticate: true}} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, setup{agent: cfg})
			socket := filepath.Join(t.TempDir(), "agent.sock")
			r.env["MESOS_DOMAIN_SOCKET"] = socket
			r.launched()
			r.agent.Stop()
			r.update(finished)
			testenv.Must(t, r.agent.Resume(0))
			r.delivered(finished)
			if logged := r.logs.FilterMessageSnippet("using TCP").All(); len(logged) != 1 || !strings.Contains(fmt.Sprint(logged[0].ContextMap()), socket) {
				t.Errorf("want one line that names the socket, got %v", logged)
			}
		})
	}
}

// stoppedAgent returns an address that refuses connections.
func stoppedAgent(t *testing.T) string {
	r := newFixture(t, setup{})
	r.agent.Stop()
	return r.agent.Address()
}

func TestMissingToken(t *testing.T) {
	r := newFixture(t, setup{agent: agent.Config{Authenticate: true}})
	delete(r.env, tokenVariable)
	r.dial().expectLost(tokenVariable)
}

func TestTokenStaysOutOfLogsAndErrors(t *testing.T) {
	statuses := make(chan int, 2)
	statuses <- http.StatusServiceUnavailable
	statuses <- http.StatusUnauthorized
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "I was sent "+r.Header.Get("Authorization"), <-statuses)
	}))
	defer server.Close()
	r := &fixture{t: t, env: agentEnv("MESOS_AGENT_ENDPOINT="+server.Listener.Addr().String(), tokenVariable+"=sesame")}
	r.dial().expectLost("Bearer [token]")
	logged := ""
	for _, entry := range r.logs.All() {
		logged += fmt.Sprintln(entry.Message, entry.ContextMap())
	}
	if strings.Contains(logged, "sesame") || !strings.Contains(logged, "[token]") {
		t.Errorf("the log is %s", logged)
	}
}

func TestTLSSettings(t *testing.T) {
	otherCA := newFixture(t, setup{agent: agent.Config{TLS: true}}).env[sslPrefix+"CA_FILE"]
	for _, c := range []struct {
		name   string
		change func(env map[string]string)
		lost   string
	}{
		{"another authority", func(env map[string]string) { env[sslPrefix+"CA_FILE"] = otherCA }, "check LIBPROCESS_SSL_CA_FILE"},
		{"another authority, unverified", func(env map[string]string) {
			env[sslPrefix+"CA_FILE"], env[sslPrefix+"VERIFY_SERVER_CERT"] = otherCA, "0"
		}, ""},
		{"REQUIRE_CERT implies verification", func(env map[string]string) {
			env[sslPrefix+"CA_FILE"], env[sslPrefix+"VERIFY_SERVER_CERT"], env[sslPrefix+"REQUIRE_CERT"] = otherCA, "0", "1"
		}, "unknown authority"},
		{"a directory of authorities", func(env map[string]string) {
			env[sslPrefix+"CA_DIR"], env[sslPrefix+"CA_FILE"] = filepath.Dir(env[sslPrefix+"CA_FILE"]), ""
		}, ""},
		{"by name", func(env map[string]string) { env[sslPrefix+"VERIFY_IPADD"] = "0" }, ""},
		{"the old prefix", func(env map[string]string) {
			for _, setting := range []string{"ENABLED", "CERT_FILE", "KEY_FILE", "CA_FILE"} {
				env["SSL_"+setting], env[sslPrefix+setting] = env[sslPrefix+setting], ""
			}
		}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newFixture(t, setup{agent: agent.Config{TLS: true}})
			c.change(r.env)
			if c.lost == "" {
				r.launched()
			} else {
				r.dial().expectLost(c.lost)
			}
		})
	}
}

func TestCertificateForAnotherAddress(t *testing.T) {
	env := newFixture(t, setup{agent: agent.Config{TLS: true}}).env
	env[sslPrefix+"HOSTNAME_VALIDATION_SCHEME"] = "openssl"
	cfg, err := FromEnv(lookup(env))
	testenv.Must(t, err)
	pair, err := tls.LoadX509KeyPair(cfg.tls.certFile, cfg.tls.keyFile)
	testenv.Must(t, err)
	config, err := cfg.tls.load("127.0.0.2")
	testenv.Must(t, err)
	testenv.WantError(t, config.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{pair.Leaf}}), "not issued for")
}

func TestUnreadableTLSFilesAreNamed(t *testing.T) {
	for _, setting := range []string{"KEY_FILE", "CA_FILE", "CA_DIR"} {
		cfg, err := FromEnv(lookup(agentEnv(sslPrefix+"ENABLED=1", sslPrefix+"VERIFY_CERT=1", sslPrefix+setting+"="+filepath.Join(t.TempDir(), "missing"))))
		testenv.Must(t, err)
		_, err = Dial(cfg, zap.NewNop())
		testenv.WantError(t, err, sslPrefix+setting)
	}
}

func TestDowngradeToAnAgentWithoutTLS(t *testing.T) {
	r := newFixture(t, setup{agent: agent.Config{Env: []string{sslPrefix + "ENABLED=1", sslPrefix + "SUPPORT_DOWNGRADE=1"}}})
	r.launched()
}

func TestAgentWithTheDefaultCiphersOfLibprocess(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeEvent(w, &executor.Event{Type: executor.Event_SHUTDOWN})
	}))
	server.TLS = &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}}
	server.StartTLS()
	defer server.Close()
	r := &fixture{t: t, env: agentEnv("MESOS_AGENT_ENDPOINT="+server.Listener.Addr().String(), sslPrefix+"ENABLED=1")}
	r.dial().expect(executor.Event_SHUTDOWN)
}

func TestNoKeepAliveProbes(t *testing.T) {
	r := newFixture(t, setup{}).launched()
	conn, err := r.Link.dial(t.Context(), "tcp", r.agent.Address())
	testenv.Must(t, err)
	defer conn.Close()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	testenv.Must(t, err)
	testenv.Must(t, raw.Control(func(fd uintptr) {
		if on, err := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE); on != 0 || err != nil {
			t.Errorf("SO_KEEPALIVE is %d (%v)", on, err)
		}
	}))
}

// runAndKill takes an executor in a process of its own through its life.
func runAndKill(t *testing.T, r *fixture) {
	t.Helper()
	<-r.container.Updates()
	testenv.Must(t, r.container.Kill(taskID, nil))
	if exit := r.container.Wait(); exit.Status != 0 {
		t.Errorf("the executor %v", exit)
	}
	r.schedulerSaw(running, mesos.TASK_KILLED)
}

func TestLongSocketPathFromTheSandbox(t *testing.T) {
	runAndKill(t, newFixture(t, setup{agent: agent.Config{DomainSocket: true}, command: ownBinary(t)}))
}

func TestProxyIsBypassed(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a call went to the proxy")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	// Go never uses a proxy for a loopback address, but does for 0.0.0.0,
	// which leads to the same place.
	command := ownBinary(t)
	command.Shell = nil
	command.Value = new(fmt.Sprintf(`MESOS_AGENT_ENDPOINT=0.0.0.0:${MESOS_AGENT_ENDPOINT#*:} exec %q`, *command.Value))
	runAndKill(t, newFixture(t, setup{agent: agent.Config{Env: []string{"HTTP_PROXY=" + proxy.URL, "http_proxy=" + proxy.URL}}, command: command}))
}
