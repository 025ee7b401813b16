package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/dewar/dewar/internal/sys/loopback"
)

// zeroInterval replaces an interval of zero, which Mesos allows but which would
// be a busy loop.
const zeroInterval = 100 * time.Millisecond

// MesosSettings is Mesos's HealthCheck, with its defaults filled in.
type MesosSettings struct {
	// A Timeout of zero means no timeout.
	Delay, Interval, Timeout, GracePeriod time.Duration
	ConsecutiveFailures                   int

	// Command, if set, is the check.
	Command Command
	// Otherwise Port is checked on loopback: by connecting if TCP is set, else
	// by a GET of Path. Scheme is http, which is the default, or https.
	TCP          bool
	Port         int
	IPv6         bool
	Scheme, Path string
}

// Mesos returns the check that Mesos's own executors would run.
func Mesos(s MesosSettings) (Config, error) {
	if min(s.Delay, s.Interval, s.Timeout, s.GracePeriod) < 0 {
		return Config{}, errors.New("the check's delay, interval, timeout and grace period must not be negative")
	}
	cfg := Config{
		policy:        policy{minPasses: 1, maxFailures: s.ConsecutiveFailures - 1, gracePeriod: s.GracePeriod},
		delay:         s.Delay,
		interval:      cmp.Or(s.Interval, zeroInterval),
		timeout:       s.Timeout,
		timeoutReason: fmt.Sprintf("timed out after %v", s.Timeout),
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
		name, cfg.probe, err = "TCP", tcpProbe(net.JoinHostPort(host, strconv.Itoa(s.Port))), checkPort(s.Port)
	default:
		name = "HTTP"
		cfg.probe, err = s.httpProbe(host)
	}
	cfg.healthyMessage = name + " health check passed"
	cfg.failurePrefix = name + " health check failed: "
	cfg.fatalPrefix = cfg.failurePrefix
	if s.ConsecutiveFailures > 1 {
		cfg.fatalPrefix = fmt.Sprintf("%s health check failed %d times consecutively: ", name, s.ConsecutiveFailures)
	}
	return cfg, err
}

func (s MesosSettings) runCommand(ctx context.Context) string {
	err := s.Command(ctx)
	if errors.Is(err, ErrNoRoom) {
		return noRoom
	}
	if err == nil {
		return ""
	}
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Output != "" {
		return fmt.Sprintf("Command %v, with output %q", err, exit.Output)
	}
	return fmt.Sprintf("Command %v", err)
}

func tcpProbe(address string) probe {
	return func(ctx context.Context) string { return reasonOf(loopback.CheckTCP(ctx, address)) }
}

func (s MesosSettings) httpProbe(host string) (probe, error) {
	scheme := cmp.Or(s.Scheme, "http")
	if scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("the health check's scheme is %q, but must be http or https", scheme)
	}
	url, err := newURL(scheme, host, s.Port, s.Path)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) string { return reasonOf(loopback.CheckHTTP(ctx, url)) }, nil
}

func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
