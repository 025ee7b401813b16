package health

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/sys/loopback"
)

// Unchecked is Thermos's TASK_RUNNING message for a task without a health check.
const Unchecked = "No health-check defined, task is assumed healthy."

// AuroraSettings is Aurora's health_check_config, with its defaults filled in.
type AuroraSettings struct {
	InitialInterval, Interval, Timeout time.Duration
	MaxConsecutiveFailures             int
	MinConsecutiveSuccesses            int
	// WorkDir is where a file named .healthchecksnooze makes checks pass.
	WorkDir string

	// Command, if set, is the shell check; Cmdline names it in messages.
	Command Command
	Cmdline string

	// Otherwise Endpoint is fetched from Port of localhost. An empty or zero
	// expectation is not checked.
	Port             int
	Endpoint         string
	ExpectedResponse string
	ExpectedCode     int
}

// Aurora returns the check that Thermos would run.
func Aurora(s AuroraSettings) (Config, error) {
	if s.Interval <= 0 || s.Timeout <= 0 {
		return Config{}, fmt.Errorf("the health check's interval_secs (%g) and timeout_secs (%g) must be above zero",
			s.Interval.Seconds(), s.Timeout.Seconds())
	}
	cfg := Config{
		policy: policy{
			minPasses:     s.MinConsecutiveSuccesses,
			maxFailures:   s.MaxConsecutiveFailures,
			graceAttempts: int(math.Ceil(float64(max(s.InitialInterval, 0)) / float64(s.Interval))),
			limitAttempts: true,
		},
		interval:       s.Interval,
		timeout:        s.Timeout,
		healthyMessage: "Task is healthy.",
		failurePrefix:  "Health check failure: ",
		fatalPrefix:    "Failed health check! ",
	}
	if s.WorkDir != "" {
		cfg.snoozeFile = filepath.Join(s.WorkDir, ".healthchecksnooze")
	}
	if s.Command != nil {
		cfg.probe, cfg.timeoutReason = s.runShell, "Health check timed out."
		return cfg, nil
	}
	url, err := newURL("http", loopback.Localhost, s.Port, s.Endpoint)
	if err != nil {
		return Config{}, err
	}
	cfg.timeout = 0 // loopback.Thermos applies it to each read instead
	cfg.probe = func(ctx context.Context) string {
		response, err := loopback.Thermos(ctx, http.MethodGet, url, s.Timeout)
		switch {
		case os.IsTimeout(err):
			return fmt.Sprintf("Failed to signal %s: Error within timeout", url)
		case err != nil:
			return fmt.Sprintf("Failed to signal %s: %.200v", url, err)
		}
		reason := s.compare(response)
		if reason != "" && response.Unfollowed != "" {
			reason += ". " + response.Unfollowed
		}
		return reason
	}
	return cfg, nil
}

func (s AuroraSettings) runShell(ctx context.Context) string {
	err := s.Command(ctx)
	if errors.Is(err, ErrNoRoom) {
		return noRoom
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return fmt.Sprintf("Command '%s' returned non-zero exit status %d with output '%s'", s.Cmdline, exit.Code, exit.Output)
	}
	if err != nil {
		return fmt.Sprintf("Command '%s' failed: %v", s.Cmdline, err)
	}
	return ""
}

// compare checks a response as Thermos does. A status other than 2xx is no
// failure in itself, but such a response has no body.
func (s AuroraSettings) compare(response loopback.Response) string {
	got := strings.ToLower(response.Body)
	if s.ExpectedResponse != "" && (got != strings.ToLower(s.ExpectedResponse) || response.Truncated) {
		return fmt.Sprintf("Response differs from expected response (expected %q, got %q)", shorten(s.ExpectedResponse), shorten(got))
	}
	if s.ExpectedCode != 0 && response.Status != s.ExpectedCode {
		return fmt.Sprintf("Response code differs from expected response (expected %d, got %d)", s.ExpectedCode, response.Status)
	}
	return ""
}

func shorten(text string) string {
	if len(text) < 10 {
		return text
	}
	return text[:7] + "..."
}
