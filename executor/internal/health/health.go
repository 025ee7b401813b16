// Package health checks a task's health. One engine serves Aurora's settings
// and Mesos's: each becomes a Config, which Run carries out.
package health

import (
	"context"
	"fmt"
	"os"
	"time"
)

// Kind is what a Verdict says about the task.
type Kind int

const (
	// Healthy is the task's first good health, or its return after a Failure.
	Healthy Kind = iota + 1
	// Failure is a failed check that counts against the task.
	Failure
	// Fatal means that the task must be stopped. It is the last verdict.
	Fatal
)

// Verdict is news of the task's health.
type Verdict struct {
	Kind Kind
	// Message is fit for a status update, in the words of Thermos or of Mesos.
	Message string
}

// Command runs a check's command once. When ctx ends it kills the command's
// process group and returns. It reports an exit other than 0 as an *ExitError.
type Command = func(ctx context.Context) error

// ExitError is a command that ran, and failed.
type ExitError struct {
	// Code is the exit code, or minus the signal that ended the command.
	Code int
	// Output is as much of what the command printed as the caller kept.
	Output string
}

func (e *ExitError) Error() string {
	if e.Code < 0 {
		return fmt.Sprintf("terminated with signal %d", -e.Code)
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}

// Config is a health check, as made by Aurora or Mesos.
type Config struct {
	probe                    probe
	policy                   policy
	delay, interval, timeout time.Duration // a timeout of 0 is none
	snoozeFile               string

	// The dialect's words: a message, two prefixes of a reason, and a reason.
	healthy, failed, fatal, timedOut string
}

// probe checks once, and returns "" or the reason for the failure.
type probe func(ctx context.Context) (reason string)

// Run checks until ctx ends or it has reported Fatal. The interval begins when
// a check and its report have returned, so checks never overlap.
func Run(ctx context.Context, cfg Config, report func(Verdict)) {
	start := time.Now()
	var seen history
	for pause := cfg.delay; sleep(ctx, pause); pause = cfg.interval {
		if cfg.policy.overdue(seen) {
			report(Verdict{Fatal, cfg.fatal + "Not enough successful health checks in time."})
			return
		}
		reason := cfg.check(ctx)
		if ctx.Err() != nil {
			return
		}
		var kind Kind
		switch seen, kind = cfg.policy.judge(seen, reason == "", time.Since(start)); kind {
		case Healthy:
			report(Verdict{Healthy, cfg.healthy})
		case Failure:
			report(Verdict{Failure, cfg.failed + reason})
		case Fatal:
			report(Verdict{Fatal, cfg.fatal + reason})
			return
		}
	}
}

func (cfg *Config) check(ctx context.Context) string {
	if cfg.snoozeFile != "" {
		// The name is the task's to choose, so it is never opened or followed.
		if info, err := os.Lstat(cfg.snoozeFile); err == nil && !info.IsDir() {
			return ""
		}
	}
	if cfg.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cfg.timeout)
		defer cancel()
	}
	reason := cfg.probe(ctx)
	if reason != "" && ctx.Err() != nil {
		return cfg.timedOut
	}
	return reason
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
