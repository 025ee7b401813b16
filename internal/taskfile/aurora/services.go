package aurora

import (
	"errors"
	"time"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
	"github.com/dewar/dewar/runner/task"
)

// readServices sets the health check, the lifecycle and the announcement.
func (j *Job) readServices(config *schema.Value) error {
	r := settingsReader{bindings: j.Bindings(j.Role)}
	health := config.Get("health_check_config")
	j.HealthCheck = r.healthCheck(health)
	j.Lifecycle = r.lifecycle(config.Get("lifecycle").Get("http"))
	if announce := config.Get("announce"); announce != nil {
		seconds := health.Get("initial_interval_secs").Float() +
			health.Get("max_consecutive_failures").Float()*health.Get("interval_secs").Float()
		const year = 365 * 24 * 60 * 60 // as good as for ever, and cannot overflow
		j.Announce = &Announce{
			PrimaryPort: r.text(announce.Get("primary_port")),
			ZKPath:      r.text(announce.Get("zk_path")),
			Timeout:     time.Duration(min(max(seconds, 0), year) * float64(time.Second)),
		}
	}
	return r.err
}

// settingsReader reads resolved values and keeps the first mistake in them.
type settingsReader struct {
	bindings task.Bindings
	err      error
}

func (r *settingsReader) fail(v *schema.Value, format string, args ...any) {
	if r.err == nil {
		r.err = v.Problem(format, args...)
	}
}

// text returns v with its last templates filled in.
func (r *settingsReader) text(v *schema.Value) string {
	text, err := r.bindings.Expand(v.Text())
	if p, ok := errors.AsType[*document.Problem](err); ok {
		r.fail(v, "%s", p.Message)
	}
	return text
}

// amount returns v, which must not be negative.
func (r *settingsReader) amount(v *schema.Value) *schema.Value {
	if v.Float() < 0 {
		r.fail(v, "found %s; write 0 or more", v.Text())
	}
	return v
}

// period returns v, which must be above zero.
func (r *settingsReader) period(v *schema.Value) time.Duration {
	if v.Duration() <= 0 {
		r.fail(v, "found %s; write more than 0", v.Text())
	}
	return v.Duration()
}

func (r *settingsReader) healthCheck(config *schema.Value) *HealthCheck {
	checker := config.Get("health_checker")
	check := &HealthCheck{}
	if command := checker.Get("shell").Get("shell_command"); command != nil {
		r.text(command) // the executor binds it, but a mistake is best found now
		check.ShellCommand = command.Text()
	} else if port, ok := r.bindings.Ports["health"]; ok {
		check.HTTP = r.httpCheck(port, checker.Get("http"))
	} else {
		return nil
	}
	check.InitialInterval = r.amount(config.Get("initial_interval_secs")).Duration()
	check.Interval = r.period(config.Get("interval_secs"))
	check.Timeout = r.period(config.Get("timeout_secs"))
	check.MaxConsecutiveFailures = r.amount(config.Get("max_consecutive_failures")).Int()
	check.MinConsecutiveSuccesses = r.amount(config.Get("min_consecutive_successes")).Int()
	return check
}

func (r *settingsReader) httpCheck(port int, http *schema.Value) *HTTPCheck {
	return &HTTPCheck{
		Port:             port,
		Endpoint:         r.text(http.Get("endpoint")),
		ExpectedResponse: r.text(http.Get("expected_response")),
		ExpectedCode:     r.amount(http.Get("expected_response_code")).Int(),
	}
}

func (r *settingsReader) lifecycle(http *schema.Value) *Lifecycle {
	port, ok := r.bindings.Ports[r.text(http.Get("port"))]
	if http == nil || !ok {
		return nil
	}
	return &Lifecycle{
		Port:                     port,
		GracefulShutdownEndpoint: r.text(http.Get("graceful_shutdown_endpoint")),
		GracefulShutdownWait:     r.amount(http.Get("graceful_shutdown_wait_secs")).Duration(),
		ShutdownEndpoint:         r.text(http.Get("shutdown_endpoint")),
		ShutdownWait:             r.amount(http.Get("shutdown_wait_secs")).Duration(),
	}
}
