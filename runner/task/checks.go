package task

import (
	"cmp"
	"time"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Ready is a process's readiness check. It is tried from the start of each run
// until it passes. Start from [NewReady].
type Ready struct {
	Probe
	// Interval is the pause between attempts.
	Interval time.Duration
	// Timeout stops and fails a run that is not ready by then. Zero is no limit.
	Timeout time.Duration
}

// NewReady returns a readiness check with the default times.
func NewReady(probe Probe) *Ready {
	return &Ready{Probe: probe, Interval: 250 * time.Millisecond, Timeout: time.Minute}
}

// HealthCheck is a task's health check. Its fields are those of Mesos's
// HealthCheck. Start from [NewHealthCheck].
type HealthCheck struct {
	Probe
	// Delay is the time before the first check, and Interval that between checks.
	Delay, Interval time.Duration
	// Timeout bounds one check. Zero is no limit.
	Timeout time.Duration
	// GracePeriod is the time in which failures do not count, until the first pass.
	GracePeriod time.Duration
	// ConsecutiveFailures is how many failures in a row kill the task.
	ConsecutiveFailures int
}

// NewHealthCheck returns a health check with Mesos's defaults.
func NewHealthCheck(probe Probe) *HealthCheck {
	return &HealthCheck{
		Probe: probe, ConsecutiveFailures: 3,
		Delay: 15 * time.Second, Interval: 10 * time.Second, Timeout: 20 * time.Second, GracePeriod: 10 * time.Second,
	}
}

type (
	readyJSON struct {
		Probe
		Interval float64 `json:"interval"`
		Timeout  float64 `json:"timeout"`
	}
	healthCheckJSON struct {
		Probe
		Delay               float64 `json:"delay"`
		Interval            float64 `json:"interval"`
		Timeout             float64 `json:"timeout"`
		GracePeriod         float64 `json:"grace_period"`
		ConsecutiveFailures int     `json:"consecutive_failures"`
	}
)

func (r *Ready) json() *readyJSON {
	if r == nil {
		return nil
	}
	return &readyJSON{r.Probe, r.Interval.Seconds(), r.Timeout.Seconds()}
}

func (h *HealthCheck) json() *healthCheckJSON {
	if h == nil {
		return nil
	}
	return &healthCheckJSON{h.Probe, h.Delay.Seconds(), h.Interval.Seconds(), h.Timeout.Seconds(), h.GracePeriod.Seconds(), h.ConsecutiveFailures}
}

func readyFrom(v *schema.Value) *Ready {
	if v == nil {
		return nil
	}
	return &Ready{Probe: probeFrom(v), Interval: v.Get("interval").Duration(), Timeout: v.Get("timeout").Duration()}
}

func healthCheckFrom(v *schema.Value) *HealthCheck {
	if v == nil {
		return nil
	}
	h := NewHealthCheck(probeFrom(v))
	h.ConsecutiveFailures = v.Get("consecutive_failures").Int()
	for name, field := range map[string]*time.Duration{"delay": &h.Delay, "interval": &h.Interval, "timeout": &h.Timeout, "grace_period": &h.GracePeriod} {
		if given := cmp.Or(v.Get(name), v.Get(name+"_seconds")); given != nil {
			*field = given.Duration()
		}
	}
	return h
}

func (r *Ready) checkValues() *document.Problem {
	if r == nil {
		return nil
	}
	return cmp.Or(r.Probe.checkValues("ready"), checkInterval("ready.interval", r.Interval), checkTime("ready.timeout", r.Timeout, "for no limit"))
}

func (h *HealthCheck) checkValues() *document.Problem {
	if h == nil {
		return nil
	}
	if h.ConsecutiveFailures < 1 {
		return problem("health_check.consecutive_failures", "found %d; write how many failures in a row kill the task, 1 or more", h.ConsecutiveFailures)
	}
	return cmp.Or(
		h.Probe.checkValues("health_check"),
		checkTime("health_check.delay", h.Delay, "to check at once"),
		checkInterval("health_check.interval", h.Interval),
		checkTime("health_check.timeout", h.Timeout, "for no limit"),
		checkTime("health_check.grace_period", h.GracePeriod, "for none"),
	)
}

func checkInterval(field string, interval time.Duration) *document.Problem {
	if interval <= 0 {
		return problem(field, "found %v; write a time above zero, such as 1s", interval.Seconds())
	}
	return checkTime(field, interval, "")
}

func (r *Ready) checkText() *document.Problem {
	if r == nil {
		return nil
	}
	return r.Probe.checkText("ready")
}

func (h *HealthCheck) checkText() *document.Problem {
	if h == nil {
		return nil
	}
	return h.Probe.checkText("health_check")
}
