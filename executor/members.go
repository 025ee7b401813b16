package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner"
)

// member is the state of one task of a group of several. Only the loop changes it.
type member struct {
	*job
	index int
	// ctx is cancelled when the member starts to stop, which ends its checks.
	ctx    context.Context
	cancel context.CancelFunc

	cause  *terminalStatus // the first reason to stop it
	killBy time.Time       // set with cause
	// result and summary are set when nothing is left of it.
	result   *terminalStatus
	summary  *usage.Summary
	reported bool // its terminal update is sent
}

func newMembers(ctx context.Context, j *job) (members []*member) {
	for i, own := range j.members {
		m := &member{job: own, index: i}
		m.ctx, m.cancel = context.WithCancel(ctx)
		members = append(members, m)
	}
	return members
}

// member returns nil unless the task is a group of several, and has that member.
func (t *taskState) member(id string) *member {
	if i := slices.IndexFunc(t.members, func(m *member) bool { return m.id == id }); i >= 0 {
		return t.members[i]
	}
	return nil
}

// groupTimeouts leave each member its own time.
func (t *taskState) groupTimeouts() stopTimeouts {
	var longest time.Duration
	for _, m := range t.members {
		longest = max(longest, graceOf(m.job, nil), time.Until(m.killBy))
	}
	return stopTimeouts{grace: longest, total: longest}
}

// startMembers reports that the members run, and starts their checks.
func (e *executor) startMembers() {
	t := e.task
	for _, m := range t.members {
		if m.cause != nil {
			continue
		}
		e.update(m.id, mesos.TASK_RUNNING, "")
		te := t.env.members[m.index]
		if te.health != nil {
			t.hookWork.Go(func() { e.checkMemberHealth(m, *te.health) })
		}
		if m.info.Check != nil {
			t.hookWork.Go(func() { e.runCheck(m.ctx, m.info, te) })
		}
	}
}

func (e *executor) checkMemberHealth(m *member, cfg health.Config) {
	health.Run(m.ctx, cfg, func(verdict health.Verdict) {
		e.post(func() {
			if m.ctx.Err() != nil {
				return
			}
			e.recordHealth(e.task.job.task.Processes[m.index].Name, verdict)
			e.reportHealth(m.id, verdict.Kind == health.Healthy, verdict.Message)
			if verdict.Kind == health.Fatal {
				e.stopMember(m, killedUnhealthy(verdict.Message), graceOf(m.job, nil))
			}
		})
	})
}

// stopMember ends one member. As under Mesos's default executor, the others go on
// until it has ended. The first cause is the one reported; a later call can only
// bring the deadline forward.
func (e *executor) stopMember(m *member, why terminalStatus, grace time.Duration) {
	if e.phase == preparing {
		e.stop(why, stopTimeouts{})
	}
	if e.phase == stopping && m.result != nil && !m.reported {
		e.stop(why, stopTimeouts{grace: grace, total: grace}) // its update waits for a stalled console
	}
	if e.phase == exiting || m.result != nil {
		return
	}
	if m.cause == nil {
		e.log.Info("stopping a member", zap.String("task", m.id), zap.String("cause", why.message))
		m.cancel()
		if m.cause = &why; why.state == mesos.TASK_KILLED {
			e.reportKilling(m.id, why.message)
		}
	}
	m.killBy = earlier(m.killBy, time.Now().Add(grace))
	e.task.runner.StopMember(m.index, m.cause.outcome(), grace)
	// A runner that is stuck is dealt with by the stop of the whole group.
	go forward(e, time.After(grace+hungAfter), func(time.Time) {
		if m.result == nil {
			e.stop(*m.cause, e.defaultTimeouts())
		}
	})
}

// stopMembers stops those that are not stopping yet, each in its own time.
func (e *executor) stopMembers(why terminalStatus) {
	for _, m := range e.task.members {
		if m.cause == nil {
			e.stopMember(m, why, graceOf(m.job, nil))
		}
	}
}

// handleMemberEnd reports a member's end, and stops the rest unless it finished well.
func (e *executor) handleMemberEnd(m *member, outcome runner.Outcome) {
	t, why := e.task, statusOf(outcome)
	// A stop that comes while the member's last daemons are being ended still counts.
	if m.cause != nil && (m.cause.outcome() == outcome || why.state == mesos.TASK_FINISHED) {
		why = *m.cause
	}
	m.cancel()
	m.result, m.summary = &why, t.memberSummary(m)
	if why.reason == checkpoint.ReasonMemory {
		m.summary.MemOomKills = new(uint64(1))
	}
	// The last one waits for the last measurements, and for the group's end to be recorded.
	if slices.ContainsFunc(t.members, func(other *member) bool { return other.result == nil }) {
		m.reported = true
		e.sendTerminal(m.id, why, m.summary)
	}
	if why.state == mesos.TASK_FINISHED || e.phase != running {
		return
	}
	rest := killed(fmt.Sprintf("Killed with its group, since task %q ended as %v.", m.id, why.state))
	rest.unhealthy = why.unhealthy
	e.stopMembers(rest)
	whole := why
	whole.message = fmt.Sprintf("Member %q ended the group. %s", t.job.task.Processes[m.index].Name, why.message)
	e.stop(whole, t.groupTimeouts())
}

func (t *taskState) memberSummary(m *member) *usage.Summary {
	reserved := m.reserved
	return t.monitor.MemberSummary(m.index, monitor.Reservation{CPUs: reserved.CPU, MemBytes: reserved.RAMBytes, DiskBytes: reserved.DiskBytes, GPUs: reserved.GPU})
}

// endMembers sends the terminal updates that are missing when the group has ended.
func (e *executor) endMembers(group terminalStatus) {
	t := e.task
	for _, m := range t.members {
		if m.reported {
			continue
		}
		why := *cmp.Or(m.result, m.cause, &group)
		if why.state == mesos.TASK_FINISHED && group.reason == checkpoint.ReasonDisk {
			why = group // the last disk sample was over the reservation
		}
		if m.summary == nil && t.runner != nil {
			m.summary = t.memberSummary(m)
		}
		e.sendTerminal(m.id, why, m.summary)
	}
}
