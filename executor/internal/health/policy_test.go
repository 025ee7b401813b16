package health

import (
	"context"
	"testing"
	"time"
)

// play gives a policy one result a second (+ passes, - fails) and returns a
// letter for each: Healthy, failure, Dead, Overdue, or a dot for nothing to report.
func play(p policy, results string) string {
	var past history
	var verdicts []byte
	for i, result := range results {
		if p.outOfAttempts(past) {
			return string(verdicts) + "O"
		}
		var kind Kind
		past, kind = p.record(past, result == '+', time.Duration(i+1)*time.Second)
		if verdicts = append(verdicts, ".HfD"[kind]); kind == Fatal {
			break
		}
	}
	return string(verdicts)
}

func pass(context.Context) error { return nil }

func TestAuroraPolicy(t *testing.T) {
	for _, c := range []struct {
		name                         string
		initial, failures, successes int // the interval is 10
		results, want                string
	}{
		{"defaults, healthy at once", 15, 0, 1, "+++", "H.."},
		{"grace is rounded up to attempts", 15, 0, 1, "---", "..D"},
		{"grace of exactly one interval", 10, 0, 1, "--", ".D"},
		{"no grace", 0, 0, 1, "-", "D"},
		{"healthy at the last attempt", 15, 0, 1, "--+", "..H"},
		{"grace outlasts good health", 30, 0, 1, "+---", "H..D"},
		{"a pass resets the failures", 0, 2, 1, "+--+---", "HffHffD"},
		{"a forgiven failure resets the passes", 30, 0, 2, "+-++", "...H"},
		{"too few attempts left", 0, 1, 4, "+-", ".D"},
		{"enough attempts left", 0, 2, 4, "+-++++", ".f...H"},
		{"one attempt left is not yet fatal", 0, 1, 3, "++-++++", "..f..O"},
		{"flapping runs out of attempts", 20, 1, 2, "+-+-+-+-", "...f.fO"},
		{"no deadline once healthy", 0, 1, 1, "+-+-+-+-", "HfHfHfHf"},
		{"no successes asked for", 0, 0, 0, "+", "H"},
	} {
		cfg, err := Aurora(AuroraSettings{
			InitialInterval: time.Duration(c.initial) * time.Second, Interval: 10 * time.Second, Timeout: time.Second,
			MaxConsecutiveFailures: c.failures, MinConsecutiveSuccesses: c.successes, Command: pass,
		})
		if got := play(cfg.policy, c.results); err != nil || got != c.want {
			t.Errorf("%s: %s gave %s (%v), want %s", c.name, c.results, got, err, c.want)
		}
	}
}

func TestMesosPolicy(t *testing.T) {
	for _, c := range []struct {
		name            string
		grace, failures int
		results, want   string
	}{
		{"grace goes by time", 3, 2, "-----", "...fD"},
		{"grace ends at the first pass", 10, 2, "-+--", ".HfD"},
		{"each return to health is reported", 0, 3, "++--+--+", "H.ffHffH"},
		{"failures before the first pass", 0, 3, "--+", "ffH"},
		{"no deadline", 20, 1, "----------+", "..........H"},
		{"zero failures is one", 0, 0, "+-", "HD"},
	} {
		cfg, err := Mesos(MesosSettings{GracePeriod: time.Duration(c.grace) * time.Second, ConsecutiveFailures: c.failures, Command: pass})
		if got := play(cfg.policy, c.results); err != nil || got != c.want {
			t.Errorf("%s: %s gave %s (%v), want %s", c.name, c.results, got, err, c.want)
		}
	}
}
