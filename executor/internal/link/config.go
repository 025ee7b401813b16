package link

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

const tokenVariable = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN"

// Config is what an agent tells its executor through the environment. Only
// FromEnv makes a complete one. Printing it does not reveal the token.
type Config struct {
	FrameworkID, ExecutorID string
	// Sandbox is the sandbox as the executor sees it, and Directory its path
	// on the host. They differ only inside an image.
	Sandbox, Directory string
	// ShutdownGrace is the time between SHUTDOWN and SIGKILL.
	ShutdownGrace time.Duration
	// Docker is set if the agent's Docker containerizer has started the executor.
	Docker bool

	endpoint string // ip:port
	agentPID string // slave(1)@ip:port
	path     string
	socket   string
	token    *string // a pointer, which fmt does not print
	tls      *tlsSettings
	// socketErr is why the socket that the agent named is not used.
	socketErr error

	checkpoint bool
	// recoveryTimeout is how long to wait for the agent, and reregisterTimeout
	// how long a restarted agent waits for us.
	recoveryTimeout, reregisterTimeout time.Duration

	// callTimeout bounds a call, and a subscription until its first event.
	callTimeout time.Duration
	// ackTimeout is the first wait for an acknowledgement. It then doubles.
	ackTimeout time.Duration
	heartbeat  time.Duration
	// In Docker, probeTimeout is how long a launch is delayed if the agent cannot
	// reach the executor's port, and replyTimeout bounds each later step of registering.
	probeTimeout, replyTimeout time.Duration
}

// Secret reports whether an environment variable is one of the executor's
// credentials, which must reach neither a task nor a log.
func Secret(name string) bool {
	return name == tokenVariable || name == sslPrefix+"KEY_FILE"
}

// Private reports whether a variable serves only the connection to the agent.
func (c *Config) Private(name string) bool {
	switch name {
	case tokenVariable, "MESOS_DOMAIN_SOCKET", "MESOS_SLAVE_PID", "MESOS_CHECKPOINT", "MESOS_RECOVERY_TIMEOUT",
		"MESOS_SUBSCRIPTION_BACKOFF_MAX", "MESOS_HTTP_COMMAND_EXECUTOR":
		return true
	}
	// Otherwise a name such as SSL_CERT_FILE is OpenSSL's.
	return strings.HasPrefix(name, sslPrefix) || c.tls != nil && c.tls.olderPrefix && strings.HasPrefix(name, "SSL_")
}

// FromEnv reads the agent's variables. It opens no file, but checks that the
// domain socket exists.
func FromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		FrameworkID: getenv("MESOS_FRAMEWORK_ID"),
		ExecutorID:  getenv("MESOS_EXECUTOR_ID"),
		Sandbox:     cmp.Or(getenv("MESOS_SANDBOX"), getenv("MESOS_DIRECTORY")),
		Directory:   cmp.Or(getenv("MESOS_DIRECTORY"), getenv("MESOS_SANDBOX")),
		socket:      getenv("MESOS_DOMAIN_SOCKET"),
		token:       new(getenv(tokenVariable)),
		callTimeout: 20 * time.Second,
		ackTimeout:  time.Second,
		heartbeat:   30 * time.Minute,

		Docker:       getenv("MESOS_CONTAINER_NAME") != "",
		agentPID:     getenv("MESOS_SLAVE_PID"),
		probeTimeout: 3 * time.Second,
		replyTimeout: 10 * time.Second,
	}
	process, address, _ := strings.Cut(cfg.agentPID, "@")
	cfg.endpoint = cmp.Or(getenv("MESOS_AGENT_ENDPOINT"), address)
	if cfg.FrameworkID+cfg.ExecutorID+cfg.endpoint == "" {
		return Config{}, errors.New("MESOS_AGENT_ENDPOINT and the agent's other variables are not set: " +
			"a Mesos agent starts this command; to run a task on this machine, use `dewar run`")
	}
	for _, required := range [][2]string{
		{"MESOS_FRAMEWORK_ID", cfg.FrameworkID},
		{"MESOS_EXECUTOR_ID", cfg.ExecutorID},
		{"MESOS_AGENT_ENDPOINT", cfg.endpoint},
		{"MESOS_SANDBOX", cfg.Sandbox},
	} {
		if required[1] == "" {
			return Config{}, fmt.Errorf("%s is not set: the agent sets it, and whatever starts the executor must pass it on", required[0])
		}
	}
	if u, err := url.Parse("http://" + cfg.endpoint); err != nil || u.Host != cfg.endpoint || u.Hostname() == "" || u.Port() == "" {
		return Config{}, fmt.Errorf("MESOS_AGENT_ENDPOINT is %q: it must be IP:PORT", cfg.endpoint)
	}

	// The socket serves only the path that names the agent's process.
	cfg.path = "/api/v1/executor"
	if address != "" {
		cfg.path = "/" + process + cfg.path
	} else if cfg.socket != "" {
		return Config{}, fmt.Errorf("MESOS_SLAVE_PID is %q: with MESOS_DOMAIN_SOCKET it must be like slave(1)@IP:PORT", process)
	}
	if strings.ContainsFunc(*cfg.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Config{}, fmt.Errorf("%s holds a character that no token has", tokenVariable)
	}

	env := environment{getenv: getenv}
	cfg.checkpoint = env.boolean("MESOS_CHECKPOINT")
	cfg.ShutdownGrace = env.duration("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", 5*time.Second)
	cfg.recoveryTimeout = env.duration("MESOS_RECOVERY_TIMEOUT", 15*time.Minute)
	cfg.reregisterTimeout = env.duration("MESOS_SUBSCRIPTION_BACKOFF_MAX", 2*time.Second)
	if cfg.socket != "" {
		// Mesos gives the host's path, and does not mount it in an image.
		if _, cfg.socketErr = os.Stat(cfg.socket); cfg.socketErr != nil {
			cfg.socket = ""
		}
	}
	if cfg.socket == "" {
		cfg.tls = env.tlsSettings()
	}
	if env.err != nil {
		return Config{}, env.err
	}
	return cfg, nil
}

// environment reads typed variables, and keeps the first error.
type environment struct {
	getenv func(string) string
	err    error
}

func (e *environment) fail(name string, err error) {
	e.err = cmp.Or(e.err, fmt.Errorf("%s: %w", name, err))
}

func (e *environment) boolean(name string) bool {
	switch text := e.getenv(name); text {
	case "1", "true":
		return true
	case "", "0", "false":
	default:
		e.fail(name, fmt.Errorf("%q is not one of 1, true, 0 and false", text))
	}
	return false
}

func (e *environment) duration(name string, fallback time.Duration) time.Duration {
	text := e.getenv(name)
	if text == "" {
		return fallback
	}
	d, err := protocol.ParseDuration(text)
	if err != nil {
		e.fail(name, err)
	}
	return d
}
