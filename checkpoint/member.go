package checkpoint

import (
	"math"

	"github.com/dewar/dewar/proto/thermos"
)

// Member is one task of a Mesos task group. A group of several is recorded as one
// task, under its executor's id, with a process for each member.
type Member struct {
	TaskID  string
	Process string
	// Job and Labels are as in Header.
	Job    string
	Labels map[string]string

	// Its part of the reservation.
	CPUs      float64
	MemBytes  int64
	DiskBytes int64
	GPUs      int
}

// Stop says why a member was asked to stop.
type Stop struct {
	// State is terminal.
	State  TaskState
	Cause  string
	Reason Reason
}

func membersOf(h *thermos.RunnerHeader) (members []Member) {
	for _, m := range h.Members {
		member := Member{
			TaskID: m.GetTaskID(), Process: m.GetProcess(), Job: m.GetJob(), Labels: m.Labels,
			MemBytes: max(0, m.GetMemBytes()), DiskBytes: max(0, m.GetDiskBytes()), GPUs: max(0, int(m.GetGpus())),
		}
		if cpus := m.GetCpus(); cpus > 0 && cpus <= math.MaxInt32 {
			member.CPUs = cpus
		}
		members = append(members, member)
	}
	return members
}

func stopOf(u *thermos.ProcessStatus) *Stop {
	if state := TaskState(u.GetStopOutcome()); state.Terminal() {
		return &Stop{State: state, Cause: u.GetStopCause(), Reason: ParseReason(u.GetStopReason())}
	}
	return nil
}

// MemberEnd returns the terminal state and the reason of a member whose run this is,
// once the run has ended.
func (r *Run) MemberEnd() (TaskState, Reason) {
	switch {
	case r.Stop != nil:
		return r.Stop.State, r.Stop.Reason
	case r.State == RunSuccess:
		return TaskSuccess, ReasonFinished
	case r.OutOfMemory:
		return TaskFailed, ReasonMemory
	case r.State == RunLost:
		return TaskFailed, ReasonLost
	}
	return TaskFailed, ReasonExit
}
