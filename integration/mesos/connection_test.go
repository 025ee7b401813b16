//go:build mesos && linux

package mesos

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// executorEnv is a command that writes the executor's environment to the trace.
const executorEnv = "env >trace"

// tokenFlags make an agent give each executor a token, and ask for it.
func tokenFlags(t *testing.T, more ...string) []string {
	t.Helper()
	key := harness.New(t).Write("key", rand.Text())
	testenv.Must(t, os.Chmod(key, 0o600))
	return append([]string{"--authenticate_http_executors", "--http_authenticators=jwt", "--jwt_secret_key=" + key}, more...)
}

func TestToken(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, ownAgent(t, tokenFlags(t, isolation)...))
	stock, task := s.launch(s.stockCommand(executorEnv)), s.launch(s.command(executorEnv, "--preserve-env"))
	stock.awaitEnd()
	task.finishes()
	const token = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN="
	if !strings.Contains(stock.Read("../trace"), token) {
		t.Error("the agent gives executors no token")
	}
	if env := task.Read("trace"); strings.Contains(env, token) || !strings.Contains(env, "MESOS_EXECUTOR_ID=") {
		t.Errorf("the task's environment is\n%s", env)
	}
}

func TestDomainSocket(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, socketAgent(t))
	p := s.command("true")
	// A network namespace of its own leaves the executor no other way to the agent.
	p.executor.Command.Value = new(testenv.Program(t, "unshare"))
	p.executor.Command.Arguments = []string{"unshare", "--net", s.Binary, "executor"}
	s.launch(p).finishes()
}

// The agent names its socket, but mounts it in no image.
func TestDomainSocketIsAbsentFromAnImage(t *testing.T) {
	t.Parallel()
	s := newScheduler(t, socketAgent(t))
	task := s.launch(s.inImage(s.command(`[ -e "$MESOS_DOMAIN_SOCKET" ] || echo "${MESOS_DOMAIN_SOCKET:+absent}" >trace`, "--preserve-env"), newImage(t)))
	task.finishes()
	task.wantLines("trace", "absent")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs := newCertificates(t)
	m := ownMaster(t, certs)
	s := newScheduler(t, m.ownAgent(t, isolation, "--http_executor_domain_sockets", certs.executorFlag(t)))

	t.Log("from an image, which lacks the agent's socket")
	p := s.inImage(s.command(executorEnv, "--preserve-env"), newImage(t))
	p.executor.Container.Volumes = append(p.executor.Container.Volumes, readOnly(certs.dir, certs.dir))
	task := s.launch(p)
	task.finishes()
	if env := task.Read("trace"); strings.Contains(env, certs.keyFile) || !strings.Contains(env, "MESOS_EXECUTOR_ID=") {
		t.Errorf("the task's environment is\n%s", env)
	}

	// With TLS on, an agent's socket serves no executor, so this agent has none.
	t.Log("from submit, to a master and an agent with Mesos's default ciphers")
	m = ownMaster(t, certs)
	m.ownAgent(t, isolation, certs.executorFlag(t))
	s.Env = append(s.Env, "SSL_CERT_FILE="+certs.certFile)
	r := s.Dewar("submit", "--tls", "--master", m.address, "--executor-path", s.Binary, "--user", "root", "--", "echo", "hello").Expect(0)
	if r.Stdout != "hello\n" {
		t.Error(r)
	}
}
