package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/dewar/dewar/executor/internal/loopback"
)

// zeroInterval replaces an interval of zero, which Mesos allows and would spin.
const zeroInterval = 100 * time.Millisecond

// MesosSettings is Mesos's HealthCheck, with its defaults filled in.
type MesosSettings struct {
	// A Timeout of zero is none.
	Delay, Interval, Timeout, GracePeriod time.Duration
	ConsecutiveFailures                   int

	// Command, if set, is the check.
	Command Command
	// Otherwise the check is of Port on loopback: a connection if TCP is set,
	// else a GET of Path by Scheme, which is http (also if empty) or https.
	TCP          bool
	Port         int
	IPv6         bool
	Scheme, Path string
}

// Mesos returns the check that Mesos's own executors would run.
func Mesos(s MesosSettings) (Config, error) {
	if min(s.Delay, s.Interval, s.Timeout, s.GracePeriod) < 0 {
		return Config{}, errors.New("the health check's delay, interval, timeout and grace period must not be negative")
	}
	cfg := Config{
		policy:   policy{passes: 1, tolerated: s.ConsecutiveFailures - 1, grace: s.GracePeriod},
		delay:    s.Delay,
		interval: cmp.Or(s.Interval, zeroInterval),
		timeout:  s.Timeout,
		timedOut: fmt.Sprintf("timed out after %v", s.Timeout),
	}
	host := "127.0.0.1"
	if s.IPv6 {
		host = "::1"
	}
	var name string
	var err error
	switch {
	case s.Command != nil:
		name, cfg.probe = "COMMAND", s.runCommand
	case s.TCP:
		name, cfg.probe, err = "TCP", connect(net.JoinHostPort(host, strconv.Itoa(s.Port))), checkPort(s.Port)
	default:
		name = "HTTP"
		cfg.probe, err = s.fetch(host)
	}
	cfg.healthy = name + " health check passed"
	cfg.failed = name + " health check failed: "
	cfg.fatal = cfg.failed
	if s.ConsecutiveFailures > 1 {
		cfg.fatal = fmt.Sprintf("%s health check failed %d times consecutively: ", name, s.ConsecutiveFailures)
	}
	return cfg, err
}

func (s MesosSettings) runCommand(ctx context.Context) string {
	err := s.Command(ctx)
	if err == nil {
		return ""
	}
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Output != "" {
		return fmt.Sprintf("Command %v, with output %q", err, exit.Output)
	}
	return fmt.Sprintf("Command %v", err)
}

func connect(address string) probe {
	return func(ctx context.Context) string {
		conn, err := loopback.Dial(ctx, address)
		if err != nil {
			return err.Error()
		}
		conn.Close()
		return ""
	}
}

func (s MesosSettings) fetch(host string) (probe, error) {
	scheme := cmp.Or(s.Scheme, "http")
	if scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("the health check's scheme is %q, but must be http or https", scheme)
	}
	target, err := newEndpoint(scheme, host, s.Port, s.Path)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) string {
		status, _, err := target.get(ctx)
		if err != nil {
			return fmt.Sprintf("%s: %.200v", target.request.URL, err)
		}
		if status < http.StatusOK || status >= http.StatusBadRequest {
			return fmt.Sprintf("Unexpected HTTP response code: %d %s", status, http.StatusText(status))
		}
		return ""
	}, nil
}
