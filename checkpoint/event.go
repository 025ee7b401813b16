package checkpoint

import (
	"time"

	"github.com/dewar/dewar/proto/thermos"
)

// Interruption is the runner's decision to stop a run.
type Interruption struct {
	Kind InterruptionKind
	Time time.Time
	// Monotonic is the machine's monotonic clock at that time.
	Monotonic time.Duration
	// Detail is what a readiness check last failed with, or empty.
	Detail string
}

// InterruptionKind says why a run was stopped. It is stored as it is spelt here.
type InterruptionKind string

// The kinds.
const (
	// InterruptedTimeout: the run outlasted its process's timeout.
	InterruptedTimeout InterruptionKind = "timeout"
	// InterruptedNotReady: the run did not pass its readiness check in time.
	InterruptedNotReady InterruptionKind = "not_ready"
	// InterruptedRestart: someone asked for a new run.
	InterruptedRestart InterruptionKind = "restart"
	// InterruptedStop: the task is ending. It is recorded only for a process with
	// a readiness check or a stop policy.
	InterruptedStop InterruptionKind = "stop"
)

// Overdue reports whether the run was stopped for missing a time limit, which fails it.
func (r *Run) Overdue() bool {
	return r.Interruption != nil && (r.Interruption.Kind == InterruptedTimeout || r.Interruption.Kind == InterruptedNotReady)
}

// applyRunEvent ignores an unknown kind, and a run whose records have been dropped.
func (s *State) applyRunEvent(e *thermos.RunEvent) {
	if e == nil {
		return
	}
	p := s.byName[e.GetProcess()]
	if p == nil || int64(p.Last().Number) != e.GetRun() {
		return
	}
	run, at := p.Last(), fromMillis(e.GetTimestampMs())
	interruption := &Interruption{InterruptionKind(e.GetKind()), at, time.Duration(e.GetMonotonicNs()), e.GetDetail()}
	switch interruption.Kind {
	case "ready":
		run.Ready, p.WasReady = at, true
		return
	case InterruptedRestart:
		if !run.Restarted {
			run.Restarted = true
			p.Restarts++
		}
		// A run that has succeeded may have left a server to stop.
		if run.State.Terminal() && run.State != RunSuccess {
			return
		}
	case InterruptedNotReady:
		// A command that puts its server in the background exits before the check is decided.
		if run.State == RunSuccess && run.Interruption == nil {
			run.State = RunFailed
			p.Failures++
		}
	case InterruptedTimeout:
		if run.State.Terminal() {
			return
		}
	case InterruptedStop:
	default:
		return
	}
	if run.Interruption == nil {
		run.Interruption = interruption
	}
}
