package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dewar/dewar/cmd/dewar/internal/files"
	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
)

// A report is all that an agent shows to viewers. Nothing changes it.
type report struct {
	rows   []*tasks.Task
	status tasks.AgentStatus
	// left is set if it is no longer in the cluster, and only its past is known.
	left bool
}

func (r *report) isEmpty() bool { return r.left && len(r.rows) == 0 }

// agentFacts are what every row says of its agent.
type agentFacts struct {
	info    *tasks.Agent
	workDir string
	// unreachable is when it went out of reach, or zero, and why says how.
	unreachable time.Time
	why         string
	// statisticsErr is why it gives no statistics.
	statisticsErr string
	// left is set if it has left the cluster, and taken its sandboxes with it.
	left bool
}

func (a *agent) publish() {
	status := tasks.AgentStatus{Agent: a.info, Capacity: a.listing.capacity, Reserved: a.listing.reserved, LastContact: a.client.Contact().Answered}
	status.State, status.Unreachable, status.Err = a.reach()
	r := &report{left: a.listing.standing == unnamed && !a.hasContainer((*container).active)}
	facts := agentFacts{
		info: a.info, workDir: a.workDir, unreachable: status.Unreachable,
		why: text(status.Err), statisticsErr: text(a.statisticsErr), left: r.left,
	}
	for c := range a.containers {
		r.rows = append(r.rows, c.currentRows(facts)...)
	}
	status.Err = cmp.Or(status.Err, a.refusal())
	r.status = status
	a.report.Store(r)
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// reach decides, for every view, whether the agent is out of reach: of the master, or of us.
func (a *agent) reach() (state tasks.AgentState, since time.Time, why error) {
	contact := a.client.Contact()
	since = a.missingSince
	if contact.Outage != nil && (since.IsZero() || contact.Since.Before(since)) {
		since = contact.Since
	}
	switch standing := a.listing.standing; {
	case standing == recovering:
		return tasks.AgentRecovering, since, a.outage("has not registered with the new leading master, so its tasks may be missing or out of date")
	case standing == unreachable:
		return tasks.AgentUnreachable, since, a.outage("is out of the master's reach, and its tasks may still be running; if it will not return, call MARK_AGENT_GONE for " + a.id)
	case standing == unnamed:
		return tasks.AgentUnreachable, since, a.outage("is not registered with the master")
	case contact.Outage != nil:
		return tasks.AgentUnreachable, since, contact.Outage
	}
	return tasks.AgentActive, time.Time{}, nil
}

func (a *agent) outage(why string) error { return files.Outage{Err: a.client.Errorf("%s", why)} }

// refusal returns the worst that an agent within reach withholds, or nil. It is the same
// from one report to the next, whatever the order of the containers.
func (a *agent) refusal() (worst error) {
	for c := range a.containers {
		if c.readErr != nil && (worst == nil || c.readErr.Error() < worst.Error()) {
			worst = c.readErr
		}
	}
	if worst == nil && a.listErr != nil && a.cluster.cfg.Mode != Live {
		return fmt.Errorf("%w, so its past tasks may be missing", a.listErr)
	}
	if worst == nil && errors.Is(a.statisticsErr, errNoStatistics) && a.hasContainer((*container).needsStatistics) {
		return a.statisticsErr
	}
	return worst
}

// currentRows returns the container's tasks as viewers get them.
func (c *container) currentRows(facts agentFacts) []*tasks.Task {
	if !c.changed && facts == c.shown {
		return *c.rows.Load()
	}
	var rows []*tasks.Task
	listings := c.listings()
	if r := c.recordedRow(listings, facts); r != nil {
		rows = append(rows, r)
		listings = slices.DeleteFunc(listings, func(l *tasks.Listing) bool { return l.ID == r.ID || r.Member(l.ID) != nil })
	}
	var running []*tasks.Listing
	for _, l := range listings {
		if l.Update == nil && c.removed.IsZero() {
			running = append(running, l)
		} else {
			rows = append(rows, c.unrecorded(l.Task(c.noticed, c.removed), l, facts))
		}
	}
	if len(running) > 0 {
		rows = append(rows, c.unrecorded(tasks.GroupOf(running, c.noticed), running[0], facts))
	}
	for _, row := range rows {
		c.complete(row, facts)
	}
	c.shown, c.changed = facts, false
	c.rows.Store(&rows)
	return rows
}

// recordedRow returns the task as its records have it, or nil if they are of no use.
func (c *container) recordedRow(listings []*tasks.Listing, facts agentFacts) *tasks.Task {
	switch r := c.recorded; {
	case r == nil:
		return nil
	case c.active() || !r.Active():
		return new(*r)
	case c.hasMoreToRead(facts):
		return nil // until the end has been read, Mesos's word on it is the newer
	default:
		return r.EndedAs(listings, c.removed)
	}
}

// hasMoreToRead reports whether its records could still add to its rows.
func (c *container) hasMoreToRead(facts agentFacts) bool { return !c.final && !facts.left }

// unrecorded adds what the lack of records says of a row.
func (c *container) unrecorded(row *tasks.Task, l *tasks.Listing, facts agentFacts) *tasks.Task {
	row.Header.Hostname, row.Final = c.agent.info.Hostname, !c.hasMoreToRead(facts) && !row.Active()
	switch {
	case c.hasMoreToRead(facts):
		row.Executor = tasks.UnknownExecutor
	case c.foreign, l.AgentsExecutor, l.ExecutorWithoutRecords() == tasks.NoExecutor:
		row.Executor = l.ExecutorWithoutRecords()
	}
	return row
}

// complete gives a row its place, the agent's figures and what went wrong.
func (c *container) complete(row *tasks.Task, facts agentFacts) {
	row.Agent, row.FrameworkID, row.ExecutorID = facts.info, c.executor.framework, c.executor.id
	// The rows of a large cluster are made again and again, so they share the path.
	row.Sandbox = c.sandbox()
	if last := c.rows.Load(); last != nil && (*last)[0].Sandbox == row.Sandbox {
		row.Sandbox = (*last)[0].Sandbox
	}
	o := &origin{agent: c.agent, container: c, id: row.ID, superseded: c.superseded, expected: row.Active() && c.started(), shared: len(c.tasks) > 1}
	if c.agent.workDir != "" && c.id != "" {
		o.sandbox = row.Sandbox
	}
	row.Origin = o

	var outage, statisticsErr error
	if facts.why != "" {
		outage = files.Outage{Err: errors.New(facts.why)}
	}
	if row.Active() {
		row.Unreachable = facts.unreachable
		c.addStatistics(row)
		if c.lacksSamples() && c.needsStatistics() {
			statisticsErr = c.agent.statisticsErr
		}
	}
	if row.Active() || c.hasMoreToRead(facts) {
		row.Err = cmp.Or(outage, c.readErr, statisticsErr, row.Err)
	}
}
