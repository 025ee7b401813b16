package task

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Stop says how a run is asked to end: when the task ends, when the run is out of
// time, and when it is restarted.
type Stop struct {
	// Signal is a name such as INT or SIGQUIT. Empty is TERM.
	Signal string
	// Group sends the signal to all of the run's processes, and waits for them all.
	Group bool
	// Timeout is the time from the signal to SIGKILL. Zero is the task's
	// FinalizationWait. It never extends the time that an ending task has.
	Timeout time.Duration
}

// SignalName returns the signal's name in full, such as SIGTERM. s may be nil.
func (s *Stop) SignalName() string {
	if s == nil || s.Signal == "" {
		return "SIGTERM"
	}
	return "SIG" + strings.TrimPrefix(strings.ToUpper(s.Signal), "SIG")
}

type stopJSON struct {
	Signal  string  `json:"signal,omitempty"`
	Group   bool    `json:"group"`
	Timeout float64 `json:"timeout,omitempty"`
}

func (s *Stop) json() *stopJSON {
	if s == nil {
		return nil
	}
	return &stopJSON{s.Signal, s.Group, s.Timeout.Seconds()}
}

func stopFrom(v *schema.Value) *Stop {
	if v == nil {
		return nil
	}
	return &Stop{Signal: v.Get("signal").Text(), Group: v.Get("group").Bool(), Timeout: v.Get("timeout").Duration()}
}

func (s *Stop) checkValues() *document.Problem {
	if s == nil {
		return nil
	}
	var unknown *document.Problem
	signals := []string{"TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "ABRT", "ALRM", "KILL"}
	if !slices.Contains(signals, strings.TrimPrefix(s.SignalName(), "SIG")) {
		unknown = problem("stop.signal", "found %s; write one of %s", document.Quote(s.Signal), strings.Join(signals, ", "))
	}
	return cmp.Or(unknown, checkTime("stop.timeout", s.Timeout, "for the task's finalization_wait"))
}
