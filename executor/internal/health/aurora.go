package health

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/dewar/dewar/executor/internal/loopback"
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
	target, err := newEndpoint("http", loopback.Localhost, s.Port, s.Endpoint)
	if err != nil {
		return Config{}, err
	}
	errorPrefix := fmt.Sprintf("Failed to signal %s: ", target.request.URL)
	cfg.timeoutReason = errorPrefix + "Error within timeout"
	cfg.probe = func(ctx context.Context) string {
		status, body, err := target.get(ctx)
		if err != nil {
			return fmt.Sprintf("%s%.200v", errorPrefix, err)
		}
		return s.compare(status, body)
	}
	return cfg, nil
}

func (s AuroraSettings) runShell(ctx context.Context) string {
	err := s.Command(ctx)
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return fmt.Sprintf("Command '%s' returned non-zero exit status %d with output '%s'", s.Cmdline, exit.Code, exit.Output)
	}
	if err != nil {
		return fmt.Sprintf("Command '%s' failed: %v", s.Cmdline, err)
	}
	return ""
}

// compare checks a response as Thermos does. A status other than 2xx is no
// failure in itself, but the body of such a response counts as empty.
func (s AuroraSettings) compare(status int, body []byte) string {
	if status >= http.StatusMultipleChoices {
		body = nil
	}
	got := strings.ToLower(strings.Trim(string(body), " \t\n\v\f\r"))
	if s.ExpectedResponse != "" && (got != strings.ToLower(s.ExpectedResponse) || len(body) > maxBody) {
		return fmt.Sprintf("Response differs from expected response (expected %q, got %q)", shorten(s.ExpectedResponse), shorten(got))
	}
	if s.ExpectedCode != 0 && status != s.ExpectedCode {
		return fmt.Sprintf("Response code differs from expected response (expected %d, got %d)", s.ExpectedCode, status)
	}
	return ""
}

func shorten(text string) string {
	if len(text) < 10 {
		return text
	}
	return text[:7] + "..."
}
