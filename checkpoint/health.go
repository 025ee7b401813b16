package checkpoint

import (
	"slices"
	"time"

	"github.com/dewar/dewar/proto/thermos"
)

// Health is a verdict of a health check. There is one for each failure that counts
// against the task, and one each time that it becomes healthy.
type Health struct {
	// Process is empty, unless the check is that of one member of a group.
	Process string
	Healthy bool
	Time    time.Time
	// Failures is how many checks in a row have failed.
	Failures int
	Message  string
}

// LastHealth returns the newest verdict on a member's process, or on the task if
// process is empty. It is nil if there is none.
func (s *State) LastHealth(process string) *Health {
	for _, h := range slices.Backward(s.Health) {
		if h.Process == process {
			return &h
		}
	}
	return nil
}

func (s *State) applyHealth(v *thermos.HealthVerdict) {
	if v == nil {
		return
	}
	h := Health{v.GetProcess(), v.GetHealthy(), fromMillis(v.GetTimestampMs()), int(max(0, v.GetFailures())), v.GetMessage()}
	if s.KeepRuns > 0 && len(s.Health) >= s.KeepRuns {
		oldest, count := 0, 0
		for i := range slices.Backward(s.Health) {
			if s.Health[i].Process == h.Process {
				oldest, count = i, count+1
			}
		}
		if count >= s.KeepRuns {
			s.Health = slices.Delete(s.Health, oldest, oldest+1)
		}
	}
	s.Health = append(s.Health, h)
}
