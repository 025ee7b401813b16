package observer

import (
	"fmt"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/index"
)

// causeOf says why a task ended. Thermos records no cause, so for a task of
// its that failed this names the process that failed last.
func causeOf(t *index.Task) string {
	if t.Cause != "" || t.State != checkpoint.TaskFailed {
		return t.Cause
	}
	var culprit *checkpoint.Process
	for i := range t.Processes {
		p := &t.Processes[i]
		if p.Last().Failed() && (culprit == nil || p.Last().Stopped.After(culprit.Last().Stopped)) {
			culprit = p
		}
	}
	if culprit == nil || culprit.Last().ReturnCode == nil {
		return ""
	}
	return fmt.Sprintf("Process %.255q failed with exit code %d.", culprit.Name, *culprit.Last().ReturnCode)
}
