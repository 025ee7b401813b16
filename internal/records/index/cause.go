package index

import (
	"fmt"

	"github.com/dewar/dewar/checkpoint"
)

// inferredCause stands in for the cause of a failure where none is recorded, as
// under Thermos. It names the process that failed last, if any did.
func inferredCause(processes []checkpoint.Process) string {
	var failed *checkpoint.Process
	for i := range processes {
		p := &processes[i]
		if p.Last().Failed() && (failed == nil || p.Last().Stopped.After(failed.Last().Stopped)) {
			failed = p
		}
	}
	if failed == nil || failed.Last().ReturnCode == nil {
		return ""
	}
	return fmt.Sprintf("Process %.255q failed with exit code %d.", failed.Name, *failed.Last().ReturnCode)
}

// abandonedCause says what is known of a task whose writer is gone.
func (r *readState) abandonedCause() string {
	if r.runner.err != nil {
		return "The task has no runner, and how it ended is unknown: its checkpoint cannot be read to the end."
	}
	return "The task has no runner, and recorded no end: its container was destroyed, or the machine restarted."
}
