package runner

import (
	"time"

	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/internal/journal"
	"github.com/dewar/dewar/runner/internal/wire"
	"github.com/dewar/dewar/runner/task"
)

// Member is a plain command that is a task of its own to a scheduler. It runs once,
// and it is stopped and ends, with all that it has started, apart from the others.
type Member struct {
	Command Command
	// Env is its whole environment.
	Env []string
	// These are only recorded.
	TaskID, Job string
	Labels      map[string]string
	Resources   task.Resources
}

// StopMember is Stop for the member with that index. The others go on.
func (r *Runner) StopMember(member int, outcome Outcome, grace time.Duration) {
	now := journal.Now()
	r.memberStops.Add(wire.MemberStop{Member: member, Stop: wire.Stop{Outcome: wire.Outcome(outcome), Asked: now, Deadline: now + clamp(grace)}})
}

func (c *Config) memberRecords() (records []*thermos.Member) {
	for i, m := range c.Members {
		records = append(records, &thermos.Member{
			TaskID: &m.TaskID, Process: &c.Task.Processes[i].Name, Job: optional(m.Job), Labels: m.Labels,
			Cpus: &m.Resources.CPU, MemBytes: &m.Resources.RAMBytes, DiskBytes: &m.Resources.DiskBytes, Gpus: new(int32(m.Resources.GPU)),
		})
	}
	return records
}

// memberState is what the supervisor keeps of a member, across runner processes.
type memberState struct {
	stop  *wire.MemberStop
	ended bool
}

func (s *supervisor) stopMembers() {
	for _, stop := range s.api.memberStops.Take() {
		m := &s.members[stop.Member]
		if m.stop != nil {
			stop.Stop.Outcome, stop.Stop.Deadline = m.stop.Stop.Outcome, min(stop.Stop.Deadline, m.stop.Stop.Deadline)
		}
		m.stop = &stop
		s.process.send(wire.Order{StopMember: m.stop})
	}
}

// resendMemberStops must come before the exits that the stops may have caused.
func (s *supervisor) resendMemberStops() {
	for _, m := range s.members {
		if m.stop != nil {
			s.process.send(wire.Order{StopMember: m.stop})
		}
	}
}

// reportMemberEnd drops what a successor repeats.
func (s *supervisor) reportMemberEnd(end wire.MemberEnd) {
	if m := &s.members[end.Member]; !m.ended {
		m.ended = true
		s.reportStage(Started)
		s.api.events <- Event{Stage: MemberEnded, Member: end.Member, Outcome: Outcome(end.Outcome)}
	}
}
